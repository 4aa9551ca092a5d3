"""Cut the window's rows of a time chunk into slabs, which are decoded and counted one by one.

A slab is large, since each call of NumPy hands the GIL to another thread and waits to get it back.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kpibook.sources.zarr import flags
from kpibook.sources.zarr.timeaxis import Selection

_SLAB_ITEMS = 2**21


@dataclass(frozen=True)
class Slab:
    """The rows `[start, stop)` of a chunk."""

    start: int
    stop: int
    bounds: NDArray[np.intp]
    """The row, counted from `start`, at which each day of the window starts, and the last ends."""
    scattered: NDArray[np.int16] | None = None
    """If the rows are in no order: each one's day, or -1 if it has none. `bounds` are then 0."""

    def list_days(self) -> NDArray[np.int16]:
        """Of each row."""
        if self.scattered is not None:
            return self.scattered
        return np.repeat(np.arange(len(self.bounds) - 1, dtype=np.int16), np.diff(self.bounds))

    def select_days(self) -> Iterator[tuple[int, slice | NDArray[np.bool_]]]:
        """Each day that it holds, with an index of that day's rows."""
        for day in np.flatnonzero(np.diff(self.bounds)).tolist():
            yield day, slice(*self.bounds[day : day + 2])
        if (days := self.scattered) is not None:
            for day in np.unique(days[days >= 0]).tolist():
                yield day, days == day

    def count(self, digits: flags.Digits) -> NDArray[np.int64]:
        """For each day of the window, how many of its rows' digits are in each class."""
        if self.scattered is not None:
            return flags.count_flags_by_day(digits, self.scattered, len(self.bounds) - 1)
        return flags.count_flags_between(digits, self.bounds)

    def split_days(self, wanted: NDArray[np.bool_] | None = None) -> Iterator["Slab"]:
        """A slab for each of its days, or for each wanted one. Scattered rows stay together."""
        is_held = np.diff(self.bounds) > 0
        if self.scattered is not None and (wanted is None or wanted.any()):
            yield self
        for day in np.flatnonzero(is_held if wanted is None else is_held & wanted):
            yield _cut(self.bounds + self.start, *(self.bounds[day : day + 2] + self.start))


def _cut(bounds: NDArray[np.intp], start: int, stop: int) -> Slab:
    return Slab(int(start), int(stop), np.clip(bounds, start, stop) - start)


def split_slabs(chosen: Selection, bins: int) -> Iterator[Slab]:
    rows, numbers = max(_SLAB_ITEMS // bins, 1), np.arange(len(chosen.records) + 1)
    if chosen.bounds is not None:
        for start in range(chosen.start, chosen.stop, rows):
            yield _cut(chosen.bounds, start, min(start + rows, chosen.stop))
    elif chosen.days is not None:
        rows = max(rows // 4, 1)  # To count scattered rows takes eight bytes for each digit.
        for start in range(chosen.start, chosen.stop, rows):
            days = chosen.days[start - chosen.start :][:rows]
            if days[0] >= 0 and (days[1:] >= days[:-1]).all():
                bounds = np.searchsorted(days, numbers.astype(np.int16))
                yield Slab(start, start + len(days), bounds)
            elif days.max() >= 0:
                yield Slab(start, start + len(days), np.zeros_like(numbers), days)
