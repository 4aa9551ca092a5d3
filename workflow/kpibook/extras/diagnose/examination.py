"""Put the values behind one parameter's flags beside its limits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kpibook.extras.diagnose.limits import Limits
from kpibook.extras.diagnose.values import DayPart
from kpibook.weeks import Window

FAR, NEAR = 0.25, 0.05
"""Shares of the span between the limits. A value that misses by more than `FAR` is wild, and one
that misses by less than `NEAR` is not. In between, it is wild if it misses by half of the limit."""
KINDS = ("just_above", "just_below", "wild_above", "wild_below", "fill", "inside", "unjudged")
"""`inside` today's limits, a flag is out of date. With no limits known, a value is `unjudged`."""
FAILURES = ["parameter", "week", "kind", "count", "first_day", "last_day", "lowest", "highest"]
FAILURES += ["least_by", "most_by"]

_FILLS = (-9_999_999, -999_999, -99_999, -9999, -999, 9999, 99_999, 999_999, 9_999_999)
_HUGE = 1e30
_POINTS = 20_000
"""About how many passing values, and as many failing ones, are kept for the picture."""

Floats = NDArray[np.float64]


def classify(values: Floats, low: Floats, high: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Each failing value's place in `KINDS`, and how far it is past its limit."""
    past = np.maximum(values - high, low - values)
    is_fill = ~(abs(values) < _HUGE) | (np.isin(values, _FILLS) & ~(past <= 0))
    is_below, span = values < low, high - low
    wild_from = np.clip(abs(np.where(is_below, low, high)) / 2, NEAR * span, FAR * span)
    others = {"fill": is_fill, "unjudged": np.isnan(past), "inside": past <= 0}
    outside = is_below + 2 * (past >= wild_from)  # The first four kinds, in their order.
    kinds = np.select(list(others.values()), list(map(KINDS.index, others)), outside)
    return kinds, np.where(kinds == outside, past, np.nan)


@dataclass
class Examination:
    """What has been seen of one parameter. Its size does not grow with the number of records."""

    name: str
    units: str
    bins: int
    window: Window
    published: Limits | None
    tried: Limits | None
    counts: dict[str, NDArray[np.int64]] = field(init=False)
    """By `store`, `published` and `tried`: each week's flags that are present, and that fail."""
    by_bin: NDArray[np.int64] = field(init=False)
    """The same two rows for the store's flags, by bin."""
    first_day: int | None = None
    """The first with any flag."""
    passing: tuple[float, float] = (np.inf, -np.inf)
    _failures: list[tuple[Any, ...]] = field(default_factory=list)
    _points: dict[bool, list[Floats]] = field(default_factory=lambda: {False: [], True: []})

    def __post_init__(self) -> None:
        names = ["store", *self._list_limits()]
        self.counts = {it: np.zeros((len(self.window.weeks), 2), np.int64) for it in names}
        self.by_bin = np.zeros((2, self.bins), np.int64)

    def _list_limits(self) -> dict[str, Limits]:
        return {key: it for key in ("published", "tried") if (it := getattr(self, key))}

    def add(self, part: DayPart) -> None:
        present, fails = (part.flags >= 1) & (part.flags <= 4), part.flags == 4
        if not present.any():
            return
        self.first_day = min(part.day, part.day if self.first_day is None else self.first_day)
        by_bin = np.array([_count_by_bin(it) for it in (present, fails)])
        self.by_bin += by_bin
        self.counts["store"][part.day // 7] += by_bin.sum(axis=1)
        tested = present & np.isfinite(part.values)
        for key, limits in self._list_limits().items():
            again = tested, tested & limits.fails(part.values)
            self.counts[key][part.day // 7] += list(map(np.count_nonzero, again))
        if len(good := part.values[passes := tested & ~fails]):
            self.passing = min(self.passing[0], good.min()), max(self.passing[1], good.max())
            self._keep_points(part, passes, False)
        if by_bin[1].any():
            self._failures += self._sort_failures(part, fails)
            self._keep_points(part, tested & fails, True)

    def _sort_failures(self, part: DayPart, fails: NDArray[np.bool_]) -> Iterator[tuple[Any, ...]]:
        sides = (self.published.low, self.published.high) if self.published else (np.nan, np.nan)
        values, low, high = (
            np.broadcast_to(it, fails.shape)[fails] for it in (part.values, *sides)
        )
        kinds, past = classify(values, low, high)
        for kind in np.flatnonzero(np.bincount(kinds)):
            own, by = values[kinds == kind], past[kinds == kind]
            extremes = (pick.reduce(it) for it in (own, by) for pick in (np.fmin, np.fmax))
            yield part.day, KINDS[kind], len(own), *extremes

    def _keep_points(self, part: DayPart, chosen: NDArray[np.bool_], is_failing: bool) -> None:
        """Failures are thinned on their own, so that a rare one is never thinned away."""
        if len(places := np.flatnonzero(chosen)):
            values, room = part.values.ravel()[places], _POINTS // (7 * len(self.window.weeks))
            spread = np.linspace(0, len(places) - 1, min(len(places), room + 1)).astype(int)
            kept = np.unique([*spread, values.argmin(), values.argmax()])
            times = part.times[places[kept] // self.bins]
            self._points[is_failing].append(np.array([times, values[kept]]))

    def list_points(self, is_failing: bool) -> Floats:
        """A row of days since the window began, and a row of values."""
        return np.hstack([np.empty((2, 0)), *self._points[is_failing]])

    def tabulate_failures(self) -> pd.DataFrame:
        """A row for each week and kind."""
        days, weeks = self.window.days, self.window.weeks
        rows = [
            (self.name, weeks[day // 7], kind, size, str(days[day]), str(days[day]), *extremes)
            for day, kind, size, *extremes in self._failures
        ]
        return merge_failures(pd.DataFrame(rows, columns=FAILURES), ["parameter", "week", "kind"])


def merge_failures(failures: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    ways = dict(zip(FAILURES[3:], ["sum", *["min", "max"] * 3], strict=True))
    return failures.groupby(keys, as_index=False).agg(ways)


def _count_by_bin(chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Counting along an axis is many times slower than counting the whole."""
    return np.array([np.count_nonzero(chosen)]) if chosen.shape[1] == 1 else chosen.sum(axis=0)


@dataclass
class Findings:
    """All that a diagnosis found."""

    refdes: str
    window: Window
    examined: list[Examination]
    weeks: pd.DataFrame
    """C2 by week: as the `report` computed it, from the `store` now, and by other limits."""
    failures: pd.DataFrame
    sound: list[str]
    """The parameters with no failure."""
    remarks: list[str]
    """What could not be had, and what the report adds."""
    synthetic: bool
