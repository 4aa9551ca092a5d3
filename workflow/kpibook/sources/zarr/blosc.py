"""Decode part of a Blosc chunk.

Blosc compresses a chunk as independent blocks of up to 1 MiB. Decoding only the blocks that hold
the wanted rows keeps memory flat whatever the chunk's size, and lets a chunk's first and last
timestamps be had from about 2% of its bytes.

Blosc2 does the decoding. It reads Blosc's format, and on Arm it unshuffles several times as fast.
"""

import math
import struct
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate, chain, groupby
from typing import Any

import blosc2
import numpy as np
from numpy.typing import NDArray

_HEADER = struct.Struct("<BBBBIII")
_LENGTH = struct.Struct("<i")
_SHUFFLED, _STORED, _BITSHUFFLED, _RESERVED, _UNSPLIT = 0x01, 0x02, 0x04, 0x08, 0x10
_CODECS = 5
_OPENING_BYTES = 2048
_BATCH_BYTES = 2**22
"""A long read decodes several blocks in one call, since each call has a price."""
_LEAST_SKIPPED_BYTES = 2**15
"""To skip less would not be worth a request."""
_STRINGS_BYTES, _LONGEST_STRING, _LEAST_PERIOD = 2**22, 8, 64

Bytes = NDArray[np.uint8]

blosc2.set_releasegil(True)


class BloscChunk:
    """`fetch(start, stop)` gives compressed bytes, from memory or from the network."""

    def __init__(self, opening: memoryview, fetch: Callable[[int, int], memoryview]) -> None:
        self._fetch = fetch
        *self._format, self._flags, self._itemsize, self.size, self.block, self.stored_size = (
            _HEADER.unpack(opening[: _HEADER.size])
        )
        if not self._is_blosc_1() or not 0 < self.block <= self.size:
            raise ValueError("not a Blosc chunk")
        # Blosc splits no block of wide or of few items, whatever the header says.
        if self._itemsize > 16 or self.block < 128 * self._itemsize:
            self._flags |= _UNSPLIT
        self._last: tuple[int, range, Bytes] | None = None
        if not self._flags & _STORED:
            end = _HEADER.size + 4 * -(-self.size // self.block)
            table = (opening if end <= len(opening) else fetch(0, end))[_HEADER.size : end]
            starts = np.frombuffer(table, "<u4").astype(np.int64)
            # Blocks that were compressed on several threads are stored in any order.
            edges = np.append(np.sort(starts), self.stored_size)
            self._starts = starts.tolist()
            self._stops = edges[np.searchsorted(edges, starts, side="right")].tolist()

    def _is_blosc_1(self) -> bool:
        """Blosc2 gives a meaning to headers that Blosc never writes, and that are damage here."""
        (version, codec_version), shuffles = self._format, _SHUFFLED | _BITSHUFFLED
        is_known = codec_version == 1 and self._flags >> 5 < _CODECS
        if self._flags & _STORED:
            is_known = self.stored_size == _HEADER.size + self.size
        is_extended = self._flags & _RESERVED or self._flags & shuffles == shuffles
        return bool(version == 2 and is_known and not is_extended)

    @classmethod
    def in_memory(cls, data: memoryview) -> "BloscChunk":
        chunk = cls(data, lambda start, stop: data[start:stop])
        if chunk.stored_size != len(data):
            raise ValueError("the chunk is not as long as its header says")
        return chunk

    @classmethod
    def remote(cls, fetch: Callable[[int, int], memoryview | None]) -> "BloscChunk | None":
        """Read a chunk by ranges. None if it does not exist."""
        opening = fetch(0, _OPENING_BYTES)
        if opening is None:
            return None

        def fetch_more(start: int, stop: int) -> memoryview:
            data = opening[start:stop] if stop <= len(opening) else fetch(start, stop)
            if data is None or len(data) != stop - start:
                raise ValueError("the chunk is not as long as its header says")
            return data

        return cls(opening, fetch_more)

    def read(self, start: int, stop: int) -> Bytes:
        """Decoded bytes `[start, stop)`."""
        if self._flags & _STORED:
            return np.frombuffer(self._fetch(_HEADER.size + start, _HEADER.size + stop), np.uint8)
        return self._gather(start, stop, 1, self._decode)

    def read_letters(self, start: int, stop: int) -> Bytes:
        """Letters `[start, stop)` of UTF-32 text, a byte each. Any past 255 becomes 255."""
        is_planar = self._flags & (_STORED | _BITSHUFFLED) == _BITSHUFFLED
        if is_planar and self._itemsize % 4 == self.block % self._itemsize == 0:
            return self._gather(start, stop, 4, self._decode_letters)
        return _narrow(self.read(4 * start, 4 * stop))

    def skim(self, ask_all: Callable[..., object]) -> Iterator[memoryview]:
        """The stored chunk with zeros for the lowest bytes that did not compress, and then whole.

        Shuffled by bytes, a block is one stream for each byte of an item, and the lowest is first.
        It is skipped on the guess that it has its full length, and fetched if that proves wrong.
        """
        data, length = np.zeros(self.stored_size, np.uint8).data, self.block // self._itemsize

        def fetch(span: tuple[int, int]) -> None:
            data[slice(*span)] = self._fetch(*span)

        is_split = self._flags & (_SHUFFLED | _STORED | _BITSHUFFLED | _UNSPLIT) == _SHUFFLED
        whole = (
            range(self.size // self.block) if is_split and length >= _LEAST_SKIPPED_BYTES else ()
        )
        blocks = sorted({(self._starts[n] + _LENGTH.size, self._stops[n]) for n in whole})
        skipped = [(start, start + length) for start, stop in blocks if start + length < stop]
        edges = [0, *chain.from_iterable(skipped), self.stored_size]
        ask_all(fetch, zip(edges[::2], edges[1::2], strict=True))
        guess = _LENGTH.pack(length)
        noise = {span for span in skipped if data[span[0] - len(guess) : span[0]] == guess}
        ask_all(fetch, set(skipped) - noise)
        yield data
        ask_all(fetch, noise)
        yield data

    def _gather(
        self, start: int, stop: int, shrink: int, decode: Callable[[range, Bytes], None]
    ) -> Bytes:
        """Decode whole blocks, keeping the last batch, since reads follow on."""
        step, total, parts = self.block // shrink, self.size // shrink, []
        batch, end = max(_BATCH_BYTES // self.block, 1), -(-min(stop, total) // step)
        while start < min(stop, total):
            if self._last is None or self._last[0] != shrink or start not in self._last[1]:
                blocks = range(start // step, min(start // step + batch, end))
                held = range(blocks.start * step, min(blocks.stop * step, total))
                decode(blocks, out := np.empty(len(held), np.uint8))
                self._last = shrink, held, out
            _, held, out = self._last
            parts.append(out[start - held.start : stop - held.start])
            start = held.stop
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _decode(self, blocks: range, out: Bytes, without: int = 0) -> None:
        bodies = [self._fetch(self._starts[number], self._stops[number]) for number in blocks]
        for number, body in zip(blocks, bodies, strict=True):
            self._check_streams(number, body)
        flags = self._flags & ~without | (_UNSPLIT if len(out) < self.block else 0)
        self._decompress(flags, self._itemsize, min(self.block, len(out)), bodies, out)

    def _check_streams(self, number: int, body: memoryview) -> None:
        """Blosc2 would take a stream of no length for a run of zeros. Here it is damage."""
        # Blosc never splits the short block at a chunk's end into streams.
        is_split = not self._flags & _UNSPLIT and (number + 1) * self.block <= self.size
        offset = 0
        for _ in range(self._itemsize if is_split else 1):
            (length,) = _LENGTH.unpack_from(body, offset)
            if length <= 0:
                raise ValueError("a block is damaged")
            offset += _LENGTH.size + length

    def _decode_letters(self, blocks: range, out: Bytes) -> None:
        """Undoing the bit shuffle is most of a scan's time, and three bytes in four are zero.

        Shuffled, a block is one plane for each bit of an item. So it is enough to check that the
        planes of those three bytes are empty, and to unshuffle the rest.
        """
        wide, width = np.empty(4 * len(out), np.uint8), self._itemsize // 4
        # Blosc leaves a block unshuffled unless it holds a multiple of 8 items.
        if self.block % (8 * self._itemsize) == len(wide) % self.block == 0:
            self._decode(blocks, wide, without=_BITSHUFFLED)
            planes = wide.reshape(len(blocks), width, 4, -1)
            if not planes[:, :, 1:].max():
                # A stream as long as its block is taken to be uncompressed.
                streams = np.empty((len(blocks), _LENGTH.size + self.block // 4), np.uint8)
                streams[:, : _LENGTH.size] = list(_LENGTH.pack(self.block // 4))
                streams[:, _LENGTH.size :].reshape(len(blocks), width, -1)[:] = planes[:, :, 0]
                self._decompress(self._flags | _UNSPLIT, width, self.block // 4, streams, out)
                return
        self._decode(blocks, wide)
        out[:] = _narrow(wide)

    def _decompress(
        self, flags: int, itemsize: int, block: int, bodies: Collection[Any], out: Bytes
    ) -> None:
        """Wrap some blocks as a chunk of their own, and let Blosc decode that."""
        *starts, end = accumulate(map(len, bodies), initial=_HEADER.size + 4 * len(bodies))
        header = _HEADER.pack(*self._format, flags, itemsize, len(out), block, end)
        table = struct.pack(f"<{len(starts)}I", *starts)
        blosc2.decompress2(b"".join([header, table, *bodies]), out, nthreads=1)


def _narrow(wide: Bytes) -> Bytes:
    return np.asarray(np.minimum(wide.view("<u4"), 255), np.uint8)


def unpack_short_strings(chunk: BloscChunk, shape: tuple[int, ...]) -> NDArray[np.bytes_] | None:
    """Decode vlen-utf8 with no Python object for each string. None unless all are short and plain.

    The format is a count, then a 4-byte length and the text of each string.
    """
    (total,) = struct.unpack("<I", chunk.read(0, 4).tobytes())
    if total != math.prod(shape):
        raise ValueError("the chunk is not of the shape that the metadata give")
    bins = math.prod(shape[1:])
    words, period = np.zeros(total, "<u4"), bins * -(-_LEAST_PERIOD // bins)
    offset, done = 4, 0
    while done < total:
        slab = chunk.read(offset, min(offset + _STRINGS_BYTES, chunk.size))
        read = _read_repeating(slab, period, words[done:])
        if read is None:
            starts, lengths = _find_strings(slab)
            if not 0 < len(starts) <= total - done:
                return None
            words = words.astype("<u8", copy=False) if lengths.max() > 4 else words
            letters = words[done : done + len(starts)].view(np.uint8).reshape(len(starts), -1)
            for place in range(int(lengths.max())):
                letters[:, place] = slab.take(starts + (4 + place), mode="clip")
                letters[lengths <= place, place] = 0
            read = int(starts[-1]) + 4 + int(lengths[-1]), len(starts)
        offset, done = offset + read[0], done + read[1]
    return words.view(f"S{words.itemsize}").reshape(shape) if offset == chunk.size else None


def _find_strings(slab: Bytes) -> tuple[NDArray[np.intp], Bytes]:
    """Where each whole string's length lies, and that length. None are found unless all are plain.

    In short printable strings only the lengths have bytes under 32, so every fourth starts one.
    """
    starts = np.flatnonzero(slab < 32)[::4]
    ends = starts + 4 + slab[starts]
    whole = np.searchsorted(ends, len(slab), side="right")
    starts, lengths = starts[:whole], slab[starts[:whole]]
    is_plain = (starts == np.append(0, ends)[:whole]).all() and (lengths <= _LONGEST_STRING).all()
    return (starts, lengths) if is_plain else (starts[:0], slab[:0])


def _read_repeating(
    slab: Bytes, period: int, out: NDArray[np.unsignedinteger]
) -> tuple[int, int] | None:
    """The bytes and the strings that were read, if the lengths repeat after `period` strings.

    They do in a padded array, and each letter then lies at a known place.
    """
    starts, lengths = (
        row[:period] for row in _find_strings(slab[: period * (4 + _LONGEST_STRING)])
    )
    if len(starts) < period or lengths.max() > 4:
        return None
    size = int(starts[-1]) + 4 + int(lengths[-1])
    rows = min((len(slab) - 4) // size, len(out) // period)
    # Every bit of a length must be as in the first row, and so must the top bit of a letter.
    mask = np.full(size, 0x80, np.uint8)
    mask[starts[:, None] + np.arange(4)] = 0xFF
    table = slab[: rows * size].reshape(rows, size)
    varies = np.bitwise_or.reduce(table) ^ np.bitwise_and.reduce(table)
    if rows < 1 or (varies & mask).any():
        return None
    target, first = out[: rows * period].reshape(rows, period), 0
    for length, run in groupby(lengths.tolist()):
        count, start = len(list(run)), int(starts[first]) + 4
        texts = np.ndarray((rows, count), "<u4", slab, start, (size, 4 + length))
        np.bitwise_and(texts, 256**length - 1, out=target[:, first : first + count])
        first += count
    return rows * size, rows * period
