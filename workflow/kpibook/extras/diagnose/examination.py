"""Put the values behind one parameter's flags beside its limits."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kpibook.sources.limits import Limits
from kpibook.sources.zarr import flags
from kpibook.sources.zarr.columns import ENCODING_KEYS, Column, decode_as_xarray
from kpibook.sources.zarr.metadata import Parameter
from kpibook.sources.zarr.origin import missing_chunk
from kpibook.sources.zarr.store import Survey
from kpibook.sources.zarr.tally import FlagReader, Tally
from kpibook.sources.zarr.timeaxis import Selection, as_numbers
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
    outside = is_below + np.where(past >= wild_from, 2, 0)  # The first four kinds, in their order.
    kinds = np.select(list(others.values()), list(map(KINDS.index, others)), outside)
    return kinds, np.where(kinds == outside, past, np.nan)


class Examination:
    """What has been seen of one parameter. Its size does not grow with the number of records."""

    def __init__(
        self, parameter: Parameter, units: str, window: Window, limits: dict[str, Limits]
    ) -> None:
        self.parameter, self.name, self.bins = parameter, parameter.name, parameter.main.bins
        self.units, self.window, self.limits = units, window, limits
        self.published, self.tried = limits.get("published"), limits.get("tried")
        self.counts = {key: np.zeros((len(window.weeks), 2), int) for key in ("store", *limits)}
        """By `store`, `published` and `tried`: each week's present and failing flags."""
        self.by_bin = np.zeros((2, self.bins), int)
        """The store's flags that are present, and that fail, by bin."""
        self.first_day = len(window.days)
        """The first day with any flag, counted from the window's first."""
        self.passing = np.inf, -np.inf
        self._failures: list[tuple[Any, ...]] = []
        self._points: dict[bool, list[Floats]] = {False: [], True: []}

    def read(self, survey: Survey, rows: Selection, time: Column) -> None:
        """Add one time chunk's rows, a part of a day at a time, so that memory stays flat."""
        array, reader = survey.arrays[self.name], FlagReader(survey, self.parameter, Tally())
        column = Column(survey.objects, array, as_stored=True)
        # As in xarray, a declared fill becomes NaN. A fill of NaN is not worth xarray's time.
        declared = array.encoding(column.array.fill_value)
        keys = [key for key in ENCODING_KEYS if key in declared]
        encoding = {key: declared[key] for key in keys if np.any(declared[key] == declared[key])}
        midnight, length = survey.edges[0], survey.edges[1] - survey.edges[0]
        for slab in (part for whole in rows.split(self.bins) for part in whole.split_days()):
            scored, values = flags.as_numbers(reader.read(slab)), column.read(slab.start, slab.stop)
            if scored.any() and (
                lost := [n for n in column.absent if n >= slab.start // column.rows]
            ):
                raise missing_chunk(column.keys(lost[0])[0])
            values = decode_as_xarray(values, encoding) if encoding else values
            values = values.astype(np.float64, copy=False).reshape(scored.shape)
            times = (as_numbers(time.read(slab.start, slab.stop)) - midnight) / length
            for day, index in slab.select_days():
                self._add(day, times[index], values[index], scored[index])

    def _add(self, day: int, times: Floats, values: Floats, scored: NDArray[np.uint8]) -> None:
        """`times` are in days since the window began. `values` and `scored` are rows of bins."""
        present, fails = (scored >= 1) & (scored <= 4), scored == 4
        if not present.any():
            return
        self.first_day = min(day, self.first_day)
        by_bin = np.array([_count_by_bin(present), _count_by_bin(fails)])
        self.by_bin += by_bin
        self.counts["store"][day // 7] += by_bin.sum(axis=1)
        tested = present & np.isfinite(values)
        for key, limits in self.limits.items():
            again = tested, tested & limits.fails(values)
            self.counts[key][day // 7] += list(map(np.count_nonzero, again))
        if len(good := values[passes := tested & ~fails]):
            self.passing = min(self.passing[0], good.min()), max(self.passing[1], good.max())
            self._keep_points(times, good, passes, False)
        if by_bin[1].any():
            self._sort_failures(day, values[fails], fails)
            self._keep_points(times, values[tested & fails], tested & fails, True)

    def _sort_failures(self, day: int, values: Floats, fails: NDArray[np.bool_]) -> None:
        sides = (self.published.low, self.published.high) if self.published else (np.nan, np.nan)
        kinds, past = classify(
            values, *(np.broadcast_to(side, fails.shape)[fails] for side in sides)
        )
        week, date = self.window.weeks[day // 7], str(self.window.days[day])
        for kind in np.flatnonzero(np.bincount(kinds)):
            alike, by = values[kinds == kind], past[kinds == kind]
            extremes = (pick.reduce(row) for row in (alike, by) for pick in (np.fmin, np.fmax))
            self._failures.append((self.name, week, KINDS[kind], len(alike), date, date, *extremes))

    def _keep_points(
        self, times: Floats, values: Floats, chosen: NDArray[np.bool_], is_failing: bool
    ) -> None:
        """Failures are thinned on their own, so that a rare one is never thinned away."""
        if len(places := np.flatnonzero(chosen)):
            room = _POINTS // len(self.window.days)
            spread = np.linspace(0, len(places) - 1, min(len(places), room + 1)).astype(int)
            kept = np.unique([*spread, values.argmin(), values.argmax()])
            self._points[is_failing].append(
                np.array([times[places[kept] // self.bins], values[kept]])
            )

    def list_points(self, is_failing: bool) -> Floats:
        """A row of days since the window began, and a row of values."""
        return np.hstack([np.empty((2, 0)), *self._points[is_failing]])

    def tabulate_failures(self) -> pd.DataFrame:
        """A row for each week and kind."""
        failures = pd.DataFrame(self._failures, columns=FAILURES)
        return merge_failures(failures, ["parameter", "week", "kind"])


def merge_failures(failures: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    ways = dict(zip(FAILURES[3:], ["sum", *["min", "max"] * 3], strict=True))
    return failures.groupby(keys, as_index=False).agg(ways)


def _count_by_bin(chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Counting along an axis is many times slower than counting the whole."""
    return np.array([np.count_nonzero(chosen)]) if chosen.shape[1] == 1 else chosen.sum(axis=0)
