"""Read rows of a zarr array, holding at most one of its chunks."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import StorePath

from kpibook.sources.blosc import BloscChunk
from kpibook.sources.objects import Objects, StoreError, ZarrView

MAX_CHUNK_BYTES = 8 * 2**30
_STRING_BYTES = 100
"""What zarr needs for each variable-length string while it decodes a chunk."""
_PACKED_STRING_BYTES = 9
_SLAB_BYTES = 2**21


class Column:
    """An array whose first axis is time.

    Chunks as OOI writes them (Blosc, C order, whole rows) are decoded block by block. Any other
    layout is decoded by zarr, a whole chunk at a time.
    """

    def __init__(self, objects: Objects, name: str, metadata: Any) -> None:
        self.objects, self.name, self.metadata = objects, name, metadata
        self.array: Any = zarr.Array(zarr.AsyncArray(metadata, StorePath(ZarrView(objects), name)))
        self.shape: tuple[int, ...] = self.array.shape
        self.rows: int = self.array.chunks[0]
        self.bins = math.prod(self.shape[1:])
        self.dtype: np.dtype[Any] = self.array.dtype
        self.is_varying = self.dtype.kind in "OT"
        self.is_blosc = self._has_plain_blosc_chunks()
        # Flags are digits, so a byte for each letter holds all that they say.
        self.is_narrowed = self.is_blosc and "_qartod_" in name and self.dtype.str[:2] == "<U"
        if self.is_narrowed:
            self.dtype = np.dtype(f"S{self.dtype.itemsize // 4}")
        self.missing_chunks = False
        self._held: tuple[int, Any] | None = None

    @property
    def working_bytes(self) -> int:
        """About how much memory a read of this array takes."""
        items = self.rows * math.prod(map(max, self.array.chunks[1:], self.shape[1:]))
        if self.is_varying:
            return items * (_PACKED_STRING_BYTES if self.is_blosc else _STRING_BYTES)
        return _SLAB_BYTES if self.is_blosc else 2 * items * self.dtype.itemsize

    def read(self, start: int, stop: int) -> NDArray[Any]:
        parts = []
        for number in range(start // self.rows, (stop - 1) // self.rows + 1):
            offset = number * self.rows
            with self._decoding(number):
                if self._held is None or self._held[0] != number:
                    self._held = None
                    self._held = number, self._load(number)
                rows = max(start - offset, 0), min(stop - offset, self.rows)
                parts.append(self._take(self._held[1], *rows))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def read_ends(self, number: int, length: int) -> list[NDArray[Any]]:
        """The first and last blocks among a chunk's first `length` rows, or all of those rows."""
        if not self.is_blosc:
            return [self.read(number * self.rows, number * self.rows + length)]
        with self._decoding(number):
            chunk = BloscChunk.remote(partial(self.objects.get_range, self._key(number)))
            if chunk is None:
                self.missing_chunks = True
                return []
            self._check_size(chunk)
            block = max(chunk.block // self.dtype.itemsize, 1)
            last = (length - 1) // block * block
            spans = [(0, length)] if last <= block else [(0, block), (last, length)]
            return [self._take(chunk, *span) for span in spans]

    def has_chunk(self, number: int) -> bool:
        """Whether a chunk that has been read exists. Without it, the rows were fill."""
        return self.objects.versions.get(self._key(number), "") is not None

    def _key(self, number: int) -> str:
        place = (number, *[0] * (len(self.shape) - 1))
        return f"{self.name}/{self.metadata.encode_chunk_key(place)}"

    def _has_plain_blosc_chunks(self) -> bool:
        whole_rows = all(map(int.__ge__, self.array.chunks[1:], self.shape[1:]))
        spec = self.metadata.to_dict()
        if self.metadata.zarr_format == 2:
            codecs = [
                codec["id"] for codec in [*(spec["filters"] or ()), spec["compressor"]] if codec
            ]
            plain = spec["order"] == "C" or len(self.shape) == 1
        else:
            codecs = [codec["name"] for codec in spec["codecs"] if codec["name"] != "bytes"]
            plain = spec["codecs"][0].get("configuration", {}).get("endian") != "big"
        expected = ["vlen-utf8", "blosc"] if self.is_varying else ["blosc"]
        return whole_rows and plain and codecs == expected

    @contextmanager
    def _decoding(self, number: int) -> Iterator[None]:
        try:
            yield
        except (StoreError, MemoryError):
            raise
        except Exception as error:  # Each codec has its own exception for bad bytes.
            raise StoreError(f"chunk {self._key(number)} is corrupt") from error

    def _check_size(self, chunk: BloscChunk) -> None:
        if chunk.size != math.prod(self.array.chunks) * self.array.dtype.itemsize:
            raise ValueError("the chunk is not of the shape that the metadata give")

    def _load(self, number: int) -> BloscChunk | NDArray[Any] | None:
        chunk: BloscChunk | NDArray[Any] | None = None
        if self.is_blosc and (data := self.objects.get(self._key(number))) is not None:
            chunk = BloscChunk.in_memory(data)
            if self.is_varying:
                chunk = unpack_short_strings(chunk, self.array.chunks)
            else:
                self._check_size(chunk)
        if chunk is None and (not self.is_blosc or self.has_chunk(number)):
            chunk = self.array[number * self.rows : (number + 1) * self.rows]
        self.missing_chunks |= not self.has_chunk(number)
        return chunk

    def _take(self, chunk: BloscChunk | NDArray[Any] | None, start: int, stop: int) -> NDArray[Any]:
        if chunk is None:
            blank = np.zeros(
                (stop - start, *self.shape[1:]), "S4" if self.is_varying else self.dtype
            )
            if self.array.fill_value is not None:
                blank[...] = self.array.fill_value
            return blank
        if isinstance(chunk, BloscChunk):
            width = math.prod(self.array.chunks[1:]) * self.dtype.itemsize
            read = chunk.read_letters if self.is_narrowed else chunk.read
            flat = read(start * width, stop * width).view(self.dtype)
            rows = flat.reshape(-1, *self.array.chunks[1:])
        else:
            rows = chunk[start:stop]
        return rows[(slice(None), *map(slice, self.shape[1:]))]


def unpack_short_strings(chunk: BloscChunk, shape: tuple[int, ...]) -> NDArray[np.bytes_] | None:
    """Decode vlen-utf8 with no Python object for each string. None unless all are short and plain.

    The format is a count, then a 4-byte length and the text of each string. In short printable
    strings the length bytes are the only ones under 32, so every fourth of those starts a string.
    """
    (total,) = struct.unpack("<I", chunk.read(0, 4).tobytes())
    if total != math.prod(shape):
        raise ValueError("the chunk is not of the shape that the metadata give")
    letters = np.zeros((total, 8), np.uint8)
    offset, done = 4, 0
    while done < total:
        slab = chunk.read(offset, min(offset + _SLAB_BYTES, chunk.size))
        starts = np.flatnonzero(slab < 32)[::4]
        lengths = slab[starts]
        whole = int(np.searchsorted(starts + 4 + lengths, len(slab), side="right"))
        starts, lengths = starts[:whole], lengths[:whole]
        ends = starts + 4 + lengths
        if not whole or starts[0] or lengths.max() > 8 or (starts[1:] != ends[:-1]).any():
            return None
        for place in range(int(lengths.max())):
            letter = slab.take(starts + (4 + place), mode="clip")
            letters[done : done + whole, place] = letter * (lengths > place)
        offset, done = offset + int(ends[-1]), done + whole
    return letters.view("S8").reshape(shape) if offset == chunk.size else None
