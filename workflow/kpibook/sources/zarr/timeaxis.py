"""Find a window on a time axis that is too long to load, and may be out of order."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from fractions import Fraction
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_NANOSECONDS = {
    **dict.fromkeys(["day", "d"], 86_400 * 10**9),
    **dict.fromkeys(["hour", "hr", "h"], 3_600 * 10**9),
    **dict.fromkeys(["minute", "min"], 60 * 10**9),
    **dict.fromkeys(["second", "sec", "s"], 10**9),
    **dict.fromkeys(["millisecond", "msec", "ms"], 10**6),
    **dict.fromkeys(["microsecond", "usec", "us"], 10**3),
    **dict.fromkeys(["nanosecond", "ns"], 1),
}
_SLAB = 2**20

Times = NDArray[Any]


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
    edges = [Fraction(first + n * _NANOSECONDS["d"], tick) for n in range(len(days) + 1)]
    if dtype.kind == "f":
        return np.array([float(edge) for edge in edges])
    return np.array([ceil(edge) for edge in edges], np.int64)


def as_numbers(times: Times) -> Times:
    return times.astype(np.float64 if times.dtype.kind == "f" else np.int64, copy=False)


def is_known(times: Times) -> NDArray[np.bool_]:
    """Neither NaN, NaT nor infinite."""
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


@dataclass
class Selection:
    """The rows `[start, stop)` of a chunk that span the window, and the day of each.

    In a sorted stretch `bounds` holds the row at which each day starts. Otherwise `days` holds
    each row's day, or -1 for a row that is outside the window or is stored again later.
    """

    start: int
    stop: int
    span: tuple[float, float]
    records: NDArray[np.int64]
    repeated: NDArray[np.int64]
    bounds: NDArray[np.intp] | None = None
    days: NDArray[np.int16] | None = None
    damage: set[str] = field(default_factory=set)
    """Among the window's own rows."""


def find_bounds(slabs: Iterable[Times], edges: Times) -> NDArray[np.intp] | None:
    """The row of a chunk at which each edge falls. None unless the chunk's times rise strictly."""
    bounds, last = np.zeros(len(edges), np.intp), -np.inf
    for times in slabs:
        if find_damage(times) or times[0].item() <= last:
            return None
        bounds, last = bounds + np.searchsorted(times, edges), times[-1].item()
    return bounds


def select_sorted(bounds: NDArray[np.intp], span: tuple[float, float]) -> Selection:
    records = np.diff(bounds)
    return Selection(int(bounds[0]), int(bounds[-1]), span, records, np.zeros_like(records), bounds)


def select_rows(times: Times, edges: Times, later: Iterable[Times] | None) -> Selection:
    """Choose one chunk's rows. `later` gives the later chunks that may repeat its timestamps."""
    length = len(edges) - 1
    if later is None and not find_damage(times):
        bounds = np.searchsorted(times, edges)
        held = times[bounds[0] : bounds[-1]]
        return select_sorted(bounds, (held[0].item(), held[-1].item()) if len(held) else (0, 0))

    inside = (times >= edges[0]) & (times < edges[-1])
    if not inside.any():
        none = np.zeros(length, np.int64)
        return Selection(0, 0, (0, 0), none, none)
    start, stop = int(inside.argmax()), len(inside) - int(inside[::-1].argmax())
    times, inside = times[start:stop], inside[start:stop]
    rows = np.flatnonzero(inside).astype(np.int32)
    damage = find_damage(times[rows])
    if "time_jumps_back" in damage:
        rows = rows[np.argsort(times[rows], kind="stable")]
    ordered = times[rows]
    wins = np.append(ordered[1:] != ordered[:-1], True)  # The sort is stable, so the last stored.
    for other in later or ():
        for offset in range(0, len(other), _SLAB):
            slab = other[offset : offset + _SLAB]
            slab = slab[(slab >= ordered[0]) & (slab <= ordered[-1])]
            places = np.searchsorted(ordered, slab, side="right") - 1
            wins[places[ordered[places] == slab]] = False
    records = np.diff(np.searchsorted(ordered, edges))
    day_of = np.repeat(np.arange(length, dtype=np.int16), records)
    days = np.full(stop - start, -1, np.int16)
    days[rows] = np.where(wins, day_of, np.int16(-1))
    repeated = np.bincount(day_of[~wins], minlength=length)
    damage |= {"repeated_timestamps"} if repeated.any() else set()
    span = (ordered[0].item(), ordered[-1].item())
    return Selection(start, stop, span, records, repeated, days=days, damage=damage)


def list_repeats(spans: Mapping[int, tuple[float, float]], number: int) -> list[int]:
    """The later chunks whose times overlap this one's, and so may replace its records."""
    if number not in spans:
        return []
    first, last = spans[number]
    return [n for n, (low, high) in spans.items() if n > number and low <= last and first <= high]
