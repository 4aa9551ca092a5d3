"""Synthetic stores with OOI's chunks and codecs, at OOI's lengths."""

import os
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import zarr

from benchmarks.measure import cached
from kpibook.extras.demo.stores import TIME_CHUNK, create_array, join_digits, seconds

END = date(2026, 9, 2)
"""A month after the window, which so lies across two time chunks of a 1 Hz store."""
_PATTERN = 4_000_000
"""Flags repeat after this many values, which divides OOI's chunk lengths."""


@dataclass(frozen=True)
class Shape:
    name: str
    records: int
    hertz: float = 1
    parameters: int = 5
    bins: int = 1
    padded: bool = False
    """As OPTAA: NaN in the last bins, float results, and executed flags as objects."""
    late: bool = False
    """The flags take the time axis's chunk length, as a variable that was added later does."""
    doubled: bool = False
    end: date = END
    values: bool = False
    """With measurements, which are over 13 wherever their flags fail."""

    def build(self, folder: Path, small: bool) -> Path:
        return cached(folder / self.name, lambda path: _write(self, path, 2000 if small else 1))


def _flags(random: np.random.Generator, length: int, bad: int, share: float) -> np.ndarray:
    """Runs of 1,000 that pass or do not, with single values sprinkled in."""
    flags = np.repeat(np.where(random.random(length // 1000) < share, bad, 1).astype("u1"), 1000)
    flags[random.integers(0, length, length // 500)] = bad
    return flags


def _write(shape: Shape, path: Path, shrink: int) -> None:
    group, random = zarr.open_group(path, mode="w", zarr_format=2), np.random.default_rng(7)
    records, rows = shape.records // shrink, TIME_CHUNK // shrink
    time = create_array(group, "time", (records,), "f8", rows)
    span = records // 2 if shape.doubled else records
    for start in range(0, records, rows):
        place = np.arange(start, min(start + rows, records)) % span
        # Jitter of a millisecond makes a chunk of 96 MB compress to about 25 MB, as real ones do.
        jitter = (place * 2654435761 % 2**32 * (place % 977 + 1) % 2099) * 2.0**-21
        time[start : start + rows] = (
            seconds(shape.end) - (span - place) * shrink / shape.hertz + jitter
        )
    full = (records,) if shape.bins == 1 else (records, shape.bins)
    for number in range(shape.parameters):
        gross, climate = (
            _flags(random, _PATTERN // shrink, *kind)
            for kind in ((4, 0.02 * (number + 1)), (3, 0.1))
        )
        patterns = {
            "_qartod_executed": join_digits(gross, climate),
            "_qartod_results": np.maximum(gross, climate),
        }
        if shape.values:
            patterns[""] = random.uniform(8, 12, len(gross)) + 6 * (gross == 4)
        for kind, pattern in patterns.items():
            is_executed = kind.endswith("executed")
            if shape.padded:
                pattern = pattern.astype("T" if is_executed else "f4")
            length = rows if shape.late or shrink > 1 else None
            array = create_array(group, f"p{number}{kind}", full, pattern.dtype, length)
            chunk = np.resize(pattern, array.chunks)
            if shape.padded:
                chunk[:, 83:] = "nan" if is_executed else np.nan
            # One chunk is written whole, and the rest are links to it.
            array.resize(array.chunks)
            array[:] = chunk
            array.resize(full)
            tail = ".0" * (shape.bins > 1)
            for other in range(1, -(-records // array.chunks[0])):
                os.link(path / array.path / f"0{tail}", path / array.path / f"{other}{tail}")
    zarr.consolidate_metadata(path)
