"""Read rows of a zarr array, holding at most one of its chunks."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpibook.sources.faults import Remedy
from kpibook.sources.zarr.blosc import BloscChunk, unpack_short_strings
from kpibook.sources.zarr.flags import FLAGS
from kpibook.sources.zarr.metadata import Array
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import NoRanges, StoreError

MAX_CHUNK_BYTES = 8 * 2**30
WHOLE_CHUNK_BYTES = 128 * 2**20
_STRING_BYTES = 100
"""What zarr needs for each variable-length string while it decodes a chunk."""
_PACKED_STRING_BYTES = 9
_SLAB_BYTES = 2**21
_SHARD_ITEMS = 12_000_000
"""A shard that holds more is read in equal parts, each of which stands for a chunk here."""
_CHUNKS_AHEAD = 16
_PACKING = ("scale_factor", "add_offset", "_Unsigned")
_FILLS = ("_FillValue", "missing_value")
ENCODING_KEYS = (*_PACKING, *_FILLS)


class Column:
    """An array whose first axis is time.

    Chunks as OOI writes them (Blosc, C order, whole rows) are decoded block by block. Any other
    layout is decoded by zarr, a whole chunk at a time. Timestamps and flags come with the values
    that xarray would give them, unless they are asked for `as_stored`.
    """

    def __init__(self, objects: Objects, array: Array, *, as_stored: bool = False) -> None:
        self.objects, self.name, self._described = objects, array.name, array
        self.array: Any = array.open(objects)
        self.shape: tuple[int, ...] = array.shape or ()
        self._file_shape: tuple[int, ...] = self.array.shards or self.array.chunks
        if 0 in (*self._file_shape, *self.array.chunks):
            raise array.refuse(f"the chunks of {array.name} have no length")
        self.rows = self._count_rows()
        self._stored: np.dtype[Any] = self.array.dtype
        self.is_varying = self._stored.kind in "OT"
        self.is_blosc = self._has_plain_blosc_chunks() and not (as_stored and self.is_varying)
        # Flags are digits, so a byte for each letter holds all that they say.
        self.is_narrowed = self.is_blosc and not as_stored and self._stored.str[:2] == "<U"
        if self.is_narrowed:
            self._stored = np.dtype(f"S{self._stored.itemsize // 4}")
        self._encoding = {} if as_stored else self._find_encoding(array)
        self.dtype = self._decode(np.zeros((0, *self.array.shape[1:]), self._stored)).dtype
        self.absent: set[int] = set()
        """The chunks that were asked for and are not there. Their rows read as fill."""
        # Unlike flags, measurements hardly compress.
        size = math.prod(self.array.chunks) * self._stored.itemsize
        self._is_read_in_parts = as_stored and size > WHOLE_CHUNK_BYTES
        self._held: tuple[int, Any] | None = None
        self._ahead: dict[str, memoryview | None] = {}
        self._skimming: Iterator[memoryview] | None = None
        if self.working_bytes > MAX_CHUNK_BYTES:
            raise array.refuse(f"a chunk needs more than the limit of {MAX_CHUNK_BYTES >> 30} GiB")

    @property
    def has_one_letter(self) -> bool:
        return self.dtype.str[1:] in ("U1", "S1")

    @property
    def working_bytes(self) -> int:
        """About how much memory a read of this array takes."""
        items = self.rows * math.prod(map(max, self.array.chunks[1:], self.array.shape[1:]))
        if self.is_varying:
            return items * (_PACKED_STRING_BYTES if self.is_blosc else _STRING_BYTES)
        if not self.is_blosc:
            return 2 * items * self._stored.itemsize
        return self.rows * 8 if self.name == "time" else _SLAB_BYTES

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
        return self._decode(parts[0] if len(parts) == 1 else np.concatenate(parts))

    def read_ends(self, number: int, length: int) -> list[NDArray[Any]]:
        """The first and last blocks among a chunk's first `length` rows, or all of those rows."""
        if not self.is_blosc:
            return [self.read(number * self.rows, number * self.rows + length)]
        with self._decoding(number):
            chunk = BloscChunk.remote(partial(self.objects.probe, self.keys(number)[0]))
            if chunk is None:
                self.absent.add(number)
                return []
            self._check_size(chunk)
            block = max(chunk.block // self._stored.itemsize, 1)
            last = (length - 1) // block * block
            spans = [(0, length)] if last <= block else [(0, block), (last, length)]
            return [self._decode(self._take(chunk, *span)) for span in spans]

    def keys(self, number: int) -> list[str]:
        """The objects that hold a chunk's rows: one, unless the bins are split too."""
        across = zip(self.array.shape[1:], self._file_shape[1:], strict=True)
        first = number * self.rows // self._file_shape[0]
        places = itertools.product([first], *(range(-(-size // step)) for size, step in across))
        return [f"{self.name}/{self.array.metadata.encode_chunk_key(place)}" for place in places]

    def count_unwritten(self, time_rows: int) -> int:
        """How many leading chunks are absent, if they are as long as time's, as late ones are."""
        if self.rows != time_rows or any(self.objects.find_versions(self.keys(0))):
            return 0
        numbers = range(1, -(-self.shape[0] // self.rows))
        places = {key: number for number in reversed(numbers) for key in self.keys(number)}
        versions = self.objects.list_versions(self.name, list(places))
        return min(itertools.compress(places.values(), versions), default=0)

    def fetch_ahead(self, start: int, stop: int) -> None:
        """Fetch the first chunks of these rows now, so that decoding them need not wait."""
        numbers = range(start // self.rows, (stop - 1) // self.rows + 1)[:_CHUNKS_AHEAD]
        keys = [self.keys(number)[0] for number in numbers]
        if self._skimming:  # Only the bytes that were skipped are still to come.
            with self._decoding(numbers[0]):
                self._held, self._ahead = None, {keys[0]: next(self._skimming)}
        elif self.is_blosc:
            chunks = self.objects.origin.pacer.ask_all(self.objects.get, keys)
            self._ahead = dict(zip(keys, chunks, strict=True))

    def skim_ahead(self, number: int, size: int) -> bool:
        """Skim a chunk of `size` stored bytes for the next read, if it has plain 64-bit floats."""
        key, objects = self.keys(number)[0], self.objects  # A cycle would keep the chunk alive.
        if self.is_blosc and self._stored.str == "<f8" and not self._encoding:
            with suppress(NoRanges), self._decoding(number):
                chunk = BloscChunk.remote(lambda *span: objects.get(key, range=span))
                if chunk and chunk.stored_size == size:
                    steps = chunk.skim(objects.origin.pacer.ask_all)
                    self._ahead[key], self._skimming = next(steps), steps
        return key in self._ahead

    def _count_rows(self) -> int:
        inner, width = self.array.chunks[0], math.prod(self.array.shape[1:])
        inside = self._file_shape[0] // inner
        most = min(max(_SHARD_ITEMS // max(inner * width, 1), 1), inside)
        return int(inner * next(parts for parts in range(most, 0, -1) if inside % parts == 0))

    def _find_encoding(self, array: Array) -> dict[str, Any]:
        """The attributes that change what a stored number means here. OOI's arrays have none."""
        if self._stored.kind not in "iuf":
            return {}
        encoding = array.encoding(self.array.fill_value)
        fills = np.hstack([[], *(encoding[key] for key in _FILLS if key in encoding)])
        if self.name == "time":  # Masking would make floats of 64-bit counts, and lose digits.
            hides = self._stored.str[1:] not in ("i8", "u8") and (fills == fills).any()
        else:
            hides = np.isin(fills, FLAGS).any()
        if not hides and encoding.keys().isdisjoint(_PACKING):
            return {}
        return {key: encoding[key] for key in ENCODING_KEYS if key in encoding}

    def _decode(self, values: NDArray[Any]) -> NDArray[Any]:
        if not self._encoding:
            return self._described.join_letters(values)
        return decode_as_xarray(values, self._encoding)

    def _has_plain_blosc_chunks(self) -> bool:
        whole_rows = all(map(int.__ge__, self.array.chunks[1:], self.array.shape[1:]))
        spec = self.array.metadata.to_dict()
        if self.array.metadata.zarr_format == 2:
            steps = [*(spec["filters"] or ()), spec["compressor"]]
            codecs = [codec["id"] for codec in steps if codec]
            plain = spec["order"] == "C" or self.array.ndim == 1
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
            cause = f"chunk {self.keys(number)[0]} is corrupt"
            raise StoreError(cause, Remedy.TELL_KEEPERS) from error

    def _check_size(self, chunk: BloscChunk) -> None:
        if chunk.size != math.prod(self.array.chunks) * self.array.dtype.itemsize:
            raise ValueError("the chunk is not of the shape that the metadata give")

    def _load(self, number: int) -> BloscChunk | NDArray[Any] | None:
        key = self.keys(number)[0]
        chunk: BloscChunk | NDArray[Any] | None = None
        if self.is_blosc and self._is_read_in_parts:
            chunk = BloscChunk.remote(self.objects.open_in_parts(key))
        elif self.is_blosc:
            data = self._ahead.pop(key) if key in self._ahead else self.objects.get(key)
            chunk = None if data is None else BloscChunk.in_memory(data)
        if isinstance(chunk, BloscChunk):
            if self.is_varying:
                chunk = unpack_short_strings(chunk, self.array.chunks)
            else:
                self._check_size(chunk)
        if chunk is None and not (self.is_blosc and self._is_absent(number)):
            chunk = self.array[number * self.rows : (number + 1) * self.rows]
        if self._is_absent(number):
            self.absent.add(number)
        return chunk

    def _is_absent(self, number: int) -> bool:
        """Whether a chunk that has been asked for was not there."""
        return any(self.objects.versions.get(key, "") is None for key in self.keys(number))

    def _take(self, chunk: BloscChunk | NDArray[Any] | None, start: int, stop: int) -> NDArray[Any]:
        if chunk is None:
            shape = (stop - start, *self.array.shape[1:])
            blank = np.zeros(shape, "S4" if self.is_varying else self._stored)
            if self.array.fill_value is not None:
                blank[...] = self.array.fill_value
            return blank
        if isinstance(chunk, BloscChunk):
            width = math.prod(self.array.chunks[1:]) * self._stored.itemsize
            read = chunk.read_letters if self.is_narrowed else chunk.read
            flat = read(start * width, stop * width).view(self._stored)
            rows = flat.reshape(-1, *self.array.chunks[1:])
        else:
            rows = chunk[start:stop]
        return rows[(slice(None), *map(slice, self.array.shape[1:]))]


def decode_as_xarray(values: NDArray[Any], encoding: Mapping[str, Any]) -> NDArray[Any]:
    import xarray as xr  # Slow to import, and most scans do without it.

    axes = [f"axis_{number}" for number in range(values.ndim)]
    packed = xr.Dataset({"values": (axes, values, encoding)})
    return xr.decode_cf(packed)["values"].to_numpy()
