"""The fast paths that bypass zarr's decoding, held to zarr and numcodecs."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numcodecs import Blosc, VLenUTF8

from kpibook.sources.zarr import blosc, flags
from kpibook.sources.zarr.blosc import BloscChunk, unpack_short_strings


@settings(max_examples=150)
@given(
    st.sampled_from(["lz4", "zstd", "blosclz", "zlib"]),
    st.sampled_from([0, 3, 5]),
    st.sampled_from([Blosc.NOSHUFFLE, Blosc.SHUFFLE, Blosc.BITSHUFFLE]),
    st.sampled_from(["u1", "u4", "f8", "U3"]),
    st.sampled_from([0, 256, 4096]),
    st.integers(1, 300_000),
    st.randoms(use_true_random=False),
)
def test_any_part_of_a_blosc_chunk_is_that_part_of_the_whole(
    name, level, shuffle, dtype, block, length, chance
):
    values = (
        np.random.default_rng(length).integers(0, chance.choice([2, 255]), length).astype(dtype)
    )
    data, whole = memoryview(Blosc(name, level, shuffle, block).encode(values)), values.tobytes()
    for chunk in (BloscChunk.in_memory(data), BloscChunk.remote(lambda a, b: data[a:b])):
        for _ in range(3):
            start = chance.randrange(len(whole))
            stop = chance.choice([len(whole), chance.randint(start + 1, len(whole))])
            assert chunk.read(start, stop).tobytes() == whole[start:stop]


@settings(max_examples=150)
@given(
    st.sampled_from(["lz4", "zstd"]),
    st.sampled_from([Blosc.SHUFFLE, Blosc.BITSHUFFLE, Blosc.BITSHUFFLE]),
    st.integers(1, 3),
    st.sampled_from([0, 256, 4096]),
    st.integers(1, 400_000),
    st.randoms(use_true_random=False),
)
def test_letters_are_those_of_the_whole_text(name, shuffle, width, block, length, chance):
    codes = np.random.default_rng(length).choice([0, 49, 52, 110], length * width).astype("<u4")
    codes[chance.randrange(len(codes))] = chance.choice([49, 200, 256 + 49, 2**16 + 52])
    chunk = BloscChunk.in_memory(
        memoryview(Blosc(name, 3, shuffle, block).encode(codes.view(f"<U{width}")))
    )
    middle = chance.randrange(len(codes))
    for start, stop in ((0, middle + 1), (middle, len(codes))):
        assert np.array_equal(chunk.read_letters(start, stop), codes[start:stop].clip(max=255))


@settings(max_examples=300)
@given(
    st.sampled_from([("lz4", Blosc.SHUFFLE), ("zstd", Blosc.BITSHUFFLE)]),
    st.sampled_from([0, 0, 1, 255]),
    st.sampled_from([1, 4, 64, 4096]),
    st.randoms(use_true_random=False),
)
def test_damage_that_numcodecs_refuses_is_refused(codec, byte, length, chance):
    values = 3.9e9 + np.arange(40_000) + np.random.default_rng(0).integers(0, 4, 40_000) / 64
    data = np.frombuffer(Blosc(codec[0], 3, codec[1], 8192).encode(values), "u1").copy()
    starts = data[16:][: 4 * -(-values.nbytes // data[8:12].view("<u4")[0].item())]
    start = chance.choice([*starts.view("<u4").tolist(), chance.randrange(200, len(data))])
    data[start : start + length] = byte
    try:
        whole = Blosc().decode(data)
    except RuntimeError:
        with pytest.raises((RuntimeError, ValueError, struct.error)):
            BloscChunk.in_memory(data.data).read(0, values.nbytes)
    else:
        assert BloscChunk.in_memory(data.data).read(0, values.nbytes).tobytes() == whole


@pytest.mark.parametrize("codec", [("lz4", Blosc.SHUFFLE), ("zstd", Blosc.BITSHUFFLE)])
@pytest.mark.parametrize("place", [0, 1, 2, 3])
def test_no_header_is_read_otherwise_than_by_numcodecs(codec, place):
    values = 3.9e9 + np.arange(4096) / 8
    data = bytearray(sound := Blosc(codec[0], 3, codec[1]).encode(values))
    for data[place] in range(256):
        try:
            found = BloscChunk.in_memory(memoryview(data)).read(0, values.nbytes).tobytes()
        except (RuntimeError, ValueError, struct.error):
            assert data != sound
        else:
            assert found == Blosc().decode(data), data[place]


def test_a_read_decodes_no_more_than_the_mebibytes_that_it_needs():
    data = bytearray(Blosc("zstd", 3, Blosc.BITSHUFFLE, 2**17).encode(np.arange(2**19)))
    (start,) = struct.unpack_from("<I", data, 16 + 4 * 16)  # Of the third mebibyte's first block.
    data[start + 4 : start + 12] = bytes(8)
    chunk = BloscChunk.in_memory(memoryview(data))
    assert chunk.read(8, 2**21).view("i8").tolist() == list(range(1, 2**18))
    with pytest.raises(ValueError, match="decompressing"):
        chunk.read(2**21, 2**21 + 8)


def packed(texts):
    return BloscChunk.in_memory(
        memoryview(Blosc().encode(VLenUTF8().encode(np.array(texts, object))))
    )


@given(
    st.lists(st.sampled_from(["", "1", "11", "41", "nan", "255", "4.0", "12345678"]), min_size=1)
)
def test_short_strings_unpack_across_slabs(texts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blosc, "_STRINGS_BYTES", 23)
        assert unpack_short_strings(packed(texts), (len(texts),)).astype(str).tolist() == texts


@given(
    st.lists(st.sampled_from(["", "11", "41", "nan", "1234"]), min_size=1, max_size=9),
    st.lists(
        st.tuples(st.integers(0, 9999), st.sampled_from(["", "4", "19", "é", "123456"])), max_size=3
    ),
)
def test_rows_of_a_padded_array_unpack_whichever_of_them_differ(row, exceptions):
    texts = row * 400
    for place, text in exceptions:
        texts[place % len(texts)] = text
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blosc, "_STRINGS_BYTES", 1500)
        found = unpack_short_strings(packed(texts), (400, len(row)))
    assert [text.decode() for text in found.ravel()] == texts


@given(st.lists(st.text(max_size=40), min_size=1))
def test_other_strings_are_unpacked_rightly_or_left_to_zarr(texts):
    found = unpack_short_strings(packed(texts), (len(texts),))
    assert found is None or [text.decode().rstrip("\0") for text in found] == [
        text.rstrip("\0") for text in texts
    ]


def test_no_other_byte_or_letter_passes_for_a_flag():
    numbers = flags.result_digits(np.arange(256, dtype="u1"))
    assert flags.count_flags_between(numbers, np.array([0, 256])).tolist() == [[1, 1, 1, 1, 1, 251]]
    letters = flags.executed_digits(np.array([chr(code) for code in range(1, 2000)]), 1)[0]
    assert flags.count_flags_between(letters, np.array([0, 1999])).tolist() == [
        [1, 1, 1, 1, 1, 1994]
    ]
