"""Decode part of a Blosc chunk.

Blosc compresses a chunk as independent blocks of up to 1 MiB. Decoding only the blocks that hold
the wanted rows keeps memory flat whatever the chunk's size, and lets a chunk's first and last
timestamps be had from about 2% of its bytes.
"""

import struct
from collections.abc import Callable

import numpy as np
from numcodecs import blosc
from numpy.typing import NDArray

_HEADER = struct.Struct("<BBBBIII")
_STORED, _UNSPLIT = 0x02, 0x10
_OPENING_BYTES = 2048


class BloscChunk:
    """`fetch(start, stop)` gives compressed bytes, from memory or from the network."""

    def __init__(self, opening: memoryview, fetch: Callable[[int, int], memoryview]) -> None:
        self._fetch = fetch
        *self._format, self._flags, self._itemsize, self.size, self.block, self.stored_size = (
            _HEADER.unpack(opening[: _HEADER.size])
        )
        if self._format[0] != 2 or not 0 < self.block <= self.size:
            raise ValueError("not a Blosc chunk")
        self._last: tuple[int, NDArray[np.uint8]] | None = None
        if not self._flags & _STORED:
            end = _HEADER.size + 4 * -(-self.size // self.block)
            table = (opening if end <= len(opening) else fetch(0, end))[_HEADER.size : end]
            self._starts = np.frombuffer(table, "<u4")
            # Blocks that were compressed on several threads are stored in any order.
            self._edges = np.append(np.sort(self._starts), self.stored_size)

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

    def read(self, start: int, stop: int) -> NDArray[np.uint8]:
        """Decoded bytes `[start, stop)`."""
        if self._flags & _STORED:
            return np.frombuffer(self._fetch(_HEADER.size + start, _HEADER.size + stop), np.uint8)
        first, last = start // self.block, (stop - 1) // self.block
        offset = first * self.block
        out = np.empty(min((last + 1) * self.block, self.size) - offset, np.uint8)
        for number in range(first, last + 1):
            place = out[(number - first) * self.block : (number - first + 1) * self.block]
            if self._last and self._last[0] == number:  # Reads follow on, and share a block.
                place[:] = self._last[1]
            else:
                self._decode(number, place)
        self._last = last, place.copy()
        return out[start - offset : stop - offset]

    def _decode(self, number: int, out: NDArray[np.uint8]) -> None:
        """Wrap one block as a chunk of its own, and let Blosc decode that."""
        start = int(self._starts[number])
        stop = int(self._edges[np.searchsorted(self._edges, start, side="right")])
        body = self._fetch(start, stop)
        # Blosc never splits the short block at a chunk's end into streams.
        flags = self._flags | (_UNSPLIT if len(out) < self.block else 0)
        opening = _HEADER.size + 4
        header = _HEADER.pack(
            *self._format, flags, self._itemsize, len(out), len(out), opening + len(body)
        )
        blosc.decompress(b"".join([header, struct.pack("<I", opening), body]), out)
