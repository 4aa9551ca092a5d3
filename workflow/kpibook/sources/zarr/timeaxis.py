"""Find a window on a time axis that is too long to load, and may be out of order."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from kpibook.sources.zarr import flags

_NANOSECONDS = {
    **dict.fromkeys(["day", "d"], 86_400 * 10**9),
    **dict.fromkeys(["hour", "hr", "h"], 3_600 * 10**9),
    **dict.fromkeys(["minute", "min"], 60 * 10**9),
    **dict.fromkeys(["second", "sec", "s"], 10**9),
    **dict.fromkeys(["millisecond", "msec", "ms"], 10**6),
    **dict.fromkeys(["microsecond", "usec", "us"], 10**3),
    **dict.fromkeys(["nanosecond", "ns"], 1),
}
_SLAB_ITEMS = 2**21

Times = NDArray[Any]
Time = int | float
"""A timestamp in the store's own units."""


def parse_units(dtype: np.dtype[Any], attrs: Mapping[str, Any]) -> tuple[pd.Timestamp, int]:
    """A time axis's epoch, and its tick in nanoseconds."""
    is_stamp = dtype.kind == "M"
    units = f"{np.datetime_data(dtype)[0]} since 1970-01-01" if is_stamp else attrs.get("units")
    match = re.fullmatch(r"\s*(\w+)\s+since\s+(.+)", str(units), re.IGNORECASE)
    calendar = str(attrs.get("calendar", "standard")).lower()
    try:
        if match and calendar in ("standard", "gregorian", "proleptic_gregorian"):
            unit = match[1].lower()
            tick = _NANOSECONDS.get(unit) or _NANOSECONDS[unit.removesuffix("s")]
            return pd.to_datetime(match[2], utc=True).tz_localize(None), tick
    except (KeyError, ValueError):
        pass
    raise ValueError(f"time has the units '{units}' in the calendar '{calendar}', which is unknown")


def day_edges(days: Sequence[date], dtype: np.dtype[Any], attrs: Mapping[str, Any]) -> Times:
    """Each midnight round the days, in the store's own units, so that no timestamp is converted."""
    epoch, tick = parse_units(dtype, attrs)
    first = (days[0] - epoch.date()).days * _NANOSECONDS["d"]
    first -= (epoch - epoch.normalize()).value
    edges = [first + n * _NANOSECONDS["d"] for n in range(len(days) + 1)]
    if dtype.kind == "f":
        return np.array([edge / tick for edge in edges])
    return np.array([-(-edge // tick) for edge in edges], np.int64)


def as_numbers(times: Times) -> Times:
    return times.astype(np.float64 if times.dtype.kind == "f" else np.int64, copy=False)


def blunt(times: Times) -> Times:
    """64-bit floats without their lowest byte, which in OOI's times is 1/8 of a millisecond."""
    return (times.view(np.uint64) & ~np.uint64(0xFF)).view(np.float64)


def is_known(times: Times) -> NDArray[np.bool_]:
    """Which timestamps are neither NaN, NaT nor infinite."""
    return np.asarray(np.isfinite(times) & (times != np.iinfo(np.int64).min))


def find_damage(times: Times) -> set[str]:
    """What keeps a stretch of the axis from rising strictly."""
    if (times[1:] > times[:-1]).all() and is_known(times[[0, -1]]).all():
        return set()
    known = is_known(times)
    damage = set() if known.all() else {"nan_timestamps"}
    times = times if known.all() else times[known]
    damage |= {"time_jumps_back"} if (times[1:] < times[:-1]).any() else set()
    return damage | ({"repeated_timestamps"} if (times[1:] == times[:-1]).any() else set())


def has_unknown_within(times: Times, edges: Times, before: float, after: float) -> bool:
    """Whether a timestamp that is not known lies where one of the window's could.

    `before` and `after` are the nearest known timestamps in the chunks on either side.
    """
    runs = np.flatnonzero(np.diff(is_known(times), prepend=True, append=True))
    starts, stops = runs[::2], runs[1::2]
    low = np.where(starts > 0, times[starts - 1], before)
    high = np.where(stops < len(times), times[stops % len(times)], after)
    return bool(((low < edges[-1]) & (high > edges[0])).any())


class Outline(BaseModel):
    """What a time chunk's first and last blocks say, and its days once all of it has been read.

    An outline holds for as long as the chunk's ETag is the same.
    """

    version: str | None
    rows: int
    damage: list[str]
    ends: tuple[Time, Time] | None
    """The first and last timestamps that are known, among its first and its last few."""
    step: Time
    """The least time between those last few."""
    reach: tuple[Time, Time] | None
    """The earliest and latest timestamps, going by its blocks. None if they leave that in doubt."""
    is_whole: bool = False
    """Whether `reach` comes from every timestamp, so that no late record can hide between."""
    first_day: date | None = None
    bounds: list[int] = []
    """If its times rise strictly, the row at which each day from `first_day` on starts."""

    @classmethod
    def of(cls, blocks: Sequence[Times], rows: int, version: str | None) -> "Outline":
        """`blocks` are the chunk's first and last, or one that holds all of its rows."""
        outer = np.concatenate([blocks[0][:1], blocks[-1][-min(rows - 1, 64) :]])[:rows]
        known, inside = outer[is_known(outer)], set[str]().union(*map(find_damage, blocks))
        return cls(
            version=version,
            rows=rows,
            damage=sorted(inside | find_damage(outer)),
            ends=(known[0].item(), known[-1].item()) if len(known) else None,
            step=max(np.diff(known).min().item(), 0) if len(known) > 2 else 0,
            reach=_find_reach(blocks, rows, inside),
            is_whole=len(blocks) == 1,
        )

    def may_hold(self, edges: Times) -> bool:
        """In doubt, a chunk is read."""
        return self.reach is None or bool(self.reach[0] < edges[-1] and self.reach[1] >= edges[0])

    def has_reached(self, edges: Times) -> bool:
        """Whether the chunk is known to hold a record of the window, or of a later time."""
        return bool(max(self.reach or self.ends or [-np.inf]) >= edges[0])

    def with_days(self, first_day: date, bounds: NDArray[np.intp]) -> "Outline":
        kept = bounds[: np.searchsorted(bounds, self.rows) + 1].tolist()
        return self.model_copy(update={"first_day": first_day, "bounds": kept, "is_whole": True})

    def recall_bounds(self, days: Sequence[date]) -> NDArray[np.intp] | None:
        """The rows at which these days start and the last one ends, if those are known."""
        if self.first_day is None or days[0] < self.first_day:
            return None
        places = (days[0] - self.first_day).days + np.arange(len(days) + 1)
        is_covered = self.bounds[-1] == self.rows or places[-1] < len(self.bounds)
        return np.take(self.bounds, places, mode="clip") if is_covered else None


def _find_reach(blocks: Sequence[Times], rows: int, damage: set[str]) -> tuple[Time, Time] | None:
    if len(blocks) < 2:
        known = blocks[0][is_known(blocks[0])]
        return (known.min().item(), known.max().item()) if len(known) else None
    first, last = blocks[0][0].item(), blocks[1][-1].item()
    seam = np.array([blocks[0][-1], blocks[1][0]])
    if (damage | find_damage(seam)) - {"repeated_timestamps"}:
        return None
    # More records than fit between its ends, at the pace of those ends: time went back inside.
    steps = [float(np.median(np.diff(times[:1024]))) for times in blocks if len(times) > 1]
    return None if last - first < 0.99 * (rows - 1) * min(steps, default=0.0) else (first, last)


@dataclass(frozen=True)
class Slab:
    """The rows `[start, stop)` of a store, which are decoded and counted together.

    A slab is large, since each call of NumPy hands the GIL to another thread and waits for it.
    """

    start: int
    stop: int
    bounds: NDArray[np.intp]
    """The row, counted from `start`, at which each day of the window starts, and the last ends."""
    scattered: NDArray[np.int16] | None = None
    """If the rows are in no order: each one's day, or -1 if it has none. `bounds` are then 0."""

    @classmethod
    def cut(cls, bounds: NDArray[np.intp], start: int, stop: int) -> "Slab":
        return cls(int(start), int(stop), np.clip(bounds, start, stop) - start)

    def list_days(self) -> NDArray[np.int16]:
        """The day of each row."""
        if self.scattered is not None:
            return self.scattered
        return np.repeat(np.arange(len(self.bounds) - 1, dtype=np.int16), np.diff(self.bounds))

    def select_days(self) -> Iterator[tuple[int, slice | NDArray[np.bool_]]]:
        """Each day that the slab holds, with an index of that day's rows."""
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

    def split_days(self, wanted: NDArray[np.bool_] | bool = True) -> Iterator["Slab"]:
        """A slab for each wanted day that has rows here. Scattered rows stay together."""
        if self.scattered is not None and np.any(wanted):
            yield self
        bounds = self.bounds + self.start
        for day in np.flatnonzero((np.diff(bounds) > 0) & wanted):
            yield Slab.cut(bounds, bounds[day], bounds[day + 1])


@dataclass
class Selection:
    """The rows `[start, stop)` of a store that span one time chunk's part of the window."""

    start: int
    stop: int
    span: tuple[float, float]
    """The window's timestamps in this chunk lie within these two."""
    records: NDArray[np.int64]
    """How many rows each day has."""
    repeated: NDArray[np.int64] | int = 0
    """How many of each day's rows are stored again later."""
    days: NDArray[np.int16] | None = None
    """Unless the rows are sorted: each one's day, or -1 if it is outside the window or repeated."""
    damage: set[str] = field(default_factory=set)

    def split(self, bins: int) -> Iterator[Slab]:
        # To count scattered rows takes eight bytes for each digit.
        rows = max(_SLAB_ITEMS // bins // (1 if self.days is None else 4), 1)
        bounds = self.start + np.append(0, np.cumsum(self.records))
        for start in range(self.start, self.stop, rows):
            stop = min(start + rows, self.stop)
            if self.days is None:
                yield Slab.cut(bounds, start, stop)
                continue
            days = self.days[start - self.start : stop - self.start]
            if days[0] >= 0 and (days[1:] >= days[:-1]).all():
                numbers = np.arange(len(bounds), dtype=np.int16)
                yield Slab(start, stop, np.searchsorted(days, numbers))
            elif days.max() >= 0:
                yield Slab(start, stop, np.zeros_like(bounds), days)


def find_bounds(slabs: Iterable[Times], edges: Times) -> NDArray[np.intp] | None:
    """The row of a chunk at which each edge falls. None unless the chunk's times rise strictly."""
    bounds, last = np.zeros(len(edges), np.intp), -np.inf
    for times in slabs:
        if find_damage(times) or times[0].item() <= last:
            return None
        bounds, last = bounds + np.searchsorted(times, edges), times[-1].item()
    return bounds


def select_unsorted(times: Times, offset: int, edges: Times, later: Iterable[Times]) -> Selection:
    """Choose the last copy of each timestamp in the chunk that starts at the row `offset`.

    `later` gives the timestamps of the later chunks that overlap it, a part at a time.
    """
    length = len(edges) - 1
    inside = (times >= edges[0]) & (times < edges[-1])
    if not inside.any():
        return Selection(0, 0, (0, 0), np.zeros(length, np.int64))
    start, stop = int(inside.argmax()), len(inside) - int(inside[::-1].argmax())
    times, inside = times[start:stop], inside[start:stop]
    rows = np.flatnonzero(inside).astype(np.int32)
    damage = find_damage(times[rows])
    if "time_jumps_back" in damage:
        rows = rows[np.argsort(times[rows], kind="stable")]
    ordered = times[rows]
    wins = np.append(ordered[1:] != ordered[:-1], True)  # The sort is stable, so the last stored.
    for others in later:
        others = others[(others >= ordered[0]) & (others <= ordered[-1])]
        places = np.searchsorted(ordered, others, side="right") - 1
        wins[places[ordered[places] == others]] = False
    records = np.diff(np.searchsorted(ordered, edges))
    day_of = np.repeat(np.arange(length, dtype=np.int16), records)
    days = np.full(stop - start, -1, np.int16)
    days[rows] = np.where(wins, day_of, np.int16(-1))
    repeated = np.bincount(day_of[~wins], minlength=length)
    damage |= {"repeated_timestamps"} if repeated.any() else set()
    span = (ordered[0].item(), ordered[-1].item())
    return Selection(offset + start, offset + stop, span, records, repeated, days, damage)
