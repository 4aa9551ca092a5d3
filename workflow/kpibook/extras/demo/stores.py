"""Write zarr stores the way that OOI does: its types, codecs, chunks and consolidated metadata."""

import math
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc
from numpy.typing import NDArray

UNITS = "seconds since 1900-01-01"
TESTS = "gross_range_test, climatology_test"
TIME_CHUNK = 12_000_000
CHUNK_BYTES = 100_000_000
_CODEC, _FLAG_CODEC = Blosc("lz4", 5, Blosc.SHUFFLE), Blosc("zstd", 3, Blosc.BITSHUFFLE)


def seconds(day: date) -> float:
    return (day - date(1900, 1, 1)).days * 86400.0


def join_digits(*flags: NDArray[Any]) -> NDArray[np.str_]:
    """`*_qartod_executed` from each test's flags."""
    letters = np.stack(flags, axis=-1).astype("<u4") + np.uint32(ord("0"))
    return np.asarray(letters.view(f"<U{len(flags)}")[..., 0])


def create_array(
    group: zarr.Group,
    name: str,
    shape: tuple[int, ...],
    dtype: Any,
    rows: int | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """An empty array. Its chunks have `rows` rows, or by default about 100 MB."""
    dtype = np.dtype(dtype)
    itemsize = 8 if dtype.kind in "OT" else dtype.itemsize
    default = CHUNK_BYTES // (itemsize * math.prod(shape[1:]))
    if len(shape) == 1 and itemsize == 8:
        default = TIME_CHUNK
    attributes: dict[str, Any] = {"_ARRAY_DIMENSIONS": ["time", f"bin_{shape[-1]}"][: len(shape)]}
    attributes |= {"units": UNITS, "calendar": "gregorian"} if name == "time" else {}
    attributes |= {"tests_executed": TESTS} if name.endswith("_qartod_executed") else {}
    return group.create_array(
        name,
        shape=shape,
        dtype=str if dtype.kind in "OT" else dtype,
        chunks=(rows or default, *shape[1:]),
        compressors=_FLAG_CODEC if "_qartod_" in name else _CODEC,
        fill_value=np.nan if dtype.kind == "f" else None,
        attributes=attributes | dict(attrs or {}),
        config={"write_empty_chunks": True},
    )


def write_store(
    path: Path,
    arrays: Mapping[str, NDArray[Any]],
    rows: int | Mapping[str, int] | None = None,
    attrs: Mapping[str, Mapping[str, Any]] | None = None,
) -> None:
    """`rows` sets the chunk length of every array, or of those that it names."""
    group = zarr.open_group(path, mode="w", zarr_format=2)
    for name, values in arrays.items():
        length = rows.get(name) if isinstance(rows, Mapping) else rows
        attributes = (attrs or {}).get(name)
        create_array(group, name, values.shape, values.dtype, length, attributes)[:] = values
    zarr.consolidate_metadata(path)
