"""The geometry of what the pages draw as SVG: lines, strips of bars, and their time axis."""

import math
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from fractions import Fraction
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from kpibook.weeks import Window, own_monday, shift_month, split_runs

ByWeek = Mapping[str, float | Fraction]
_MOST_TICKS = 14
_REASONS_BY_STYLE = {
    "typed": ["fixed"],
    "left-out": ["excluded", "failed", "store_behind", "not_deployed"],
    "unseen": ["unobserved"],
}


class Chart(NamedTuple):
    """Paths in a box of 1000 by 100. A missing week is a gap, never a zero or a bridge."""

    low: int
    line: str
    band: str
    typed: str


def trace_line(
    weeks: Sequence[str],
    means: ByWeek,
    band: Sequence[ByWeek] = (),
    low: int | None = None,
    typed: Collection[str] = (),
) -> Chart:
    """The scale runs from a multiple of ten below the data, or from `low`, up to 100.

    `band` holds the lower and the upper edge of a shade. The weeks in `typed` get a ground.
    """
    least = min((value for series in (means, *band) for value in series.values()), default=0)
    floor = min(90, math.floor(least / 10) * 10) if low is None else low

    def list_points(series: ByWeek, run: Sequence[tuple[int, str]]) -> str:
        return "L".join(
            f"{(place + 0.5) * 1000 / len(weeks):.0f} "
            f"{(100 - float(series[week])) * 100 / (100 - floor):.1f}"
            for place, week in run
        )

    groups = groupby(enumerate(weeks), lambda pair: pair[1] in means)
    runs = [list(run) for is_known, run in groups if is_known]
    # "h0" gives a week that stands alone a round cap to be seen by.
    line = "".join(f"M{list_points(means, run)}h0" for run in runs)
    outlines = (f"M{list_points(band[1], run)}L{list_points(band[0], run[::-1])}Z" for run in runs)
    spans = (Axis(weeks).span_weeks(run[0], run[-1]) for run in split_runs(typed))
    ground = "".join(f"M{10 * x:.0f} 0h{10 * width:.0f}v100H{10 * x:.0f}z" for x, width in spans)
    return Chart(floor, line, "".join(outlines) if band else "", ground)


class Tick(NamedTuple):
    place: float
    label: str
    year: int | None
    is_minor: bool
    """A narrow axis leaves a minor tick out."""


class Axis:
    def __init__(self, weeks: Sequence[str]) -> None:
        """`weeks` are consecutive labels."""
        self.weeks, self.window = weeks, Window.of(weeks)

    def place(self, day: date) -> float:
        """The start of a day, in percent of the width."""
        share = (day - self.window.first_day).days / (7 * len(self.weeks))
        return round(100 * min(max(share, 0), 1), 2)

    def span(self, first_day: date, stop_day: date) -> tuple[float, float]:
        """The left edge and the width of some days."""
        return self.place(first_day), round(self.place(stop_day) - self.place(first_day), 2)

    def span_weeks(self, first: str, last: str) -> tuple[float, float]:
        return self.span(own_monday(first), date.fromisoformat(last))

    def reaches_last_week(self, spans: Sequence[tuple[float, float]]) -> bool:
        first_noon = 100 - 100 * 6.5 / 7 / len(self.weeks)
        return any(left + width > first_noon for left, width in spans)

    @cached_property
    def ticks(self) -> list[Tick]:
        """Ticks at months, or in a short record at weeks. None is so late that its label is cut."""
        first, stop = self.window.first_day, self.window.stop_day
        months = [shift_month(first, number) for number in range(len(self.weeks) // 4 + 2)]
        months = [day for day in months if first <= day < stop and self.place(day) < 96]
        if len(months) < 2:
            return [
                Tick(self.place(day), f"{day.day} {day:%b}", day.year, number % 2 > 0)
                for number, day in enumerate(self.window.days[::7])
            ]
        step = next((step for step in (1, 3, 6, 12) if len(months) <= step * _MOST_TICKS), 24)
        numbers = {day: 12 * day.year + day.month - 1 for day in months}
        days, ticks = [day for day in months if numbers[day] % step == 0], []
        for day in days:
            year = day.year if day in days[:2] or day.month == 1 else None
            is_minor = len(days) > _MOST_TICKS // 2 and numbers[day] % (2 * step) > 0
            ticks.append(Tick(self.place(day), f"{day:%b}", year, is_minor))
        return ticks


def trace_bars(heights: np.ndarray, *, only_ends: bool = False) -> str:
    """A bar from the top edge for each value, in a box 100 high. Equal neighbours are joined."""
    whole = np.rint(np.fmin(np.fmax(heights, 0), 100)).astype(int)
    edges = [0, *((whole[1:] != whole[:-1]).nonzero()[0] + 1).tolist(), len(whole)]
    return "".join(
        f"M{x} {height}h{stop - x}" if only_ends else f"M{x} 0h{stop - x}v{height}H{x}z"
        for x, stop, height in zip(edges[:-1], edges[1:], whole[edges[:-1]].tolist(), strict=True)
        if height
    )


def trace_scores(values: np.ndarray, reasons: Sequence[str] = ()) -> dict[str, str]:
    """By style, the paths of a strip of weekly scores. A week's shortfall hangs from the top."""
    layers = {"scored": np.where(np.isnan(values), 0, 100)}
    is_told = np.isin(reasons or "", [*chain(*_REASONS_BY_STYLE.values())])
    layers["unscored"] = np.where(np.isnan(values) & ~is_told, 100, 0)
    for style, shown in _REASONS_BY_STYLE.items():
        if not {*shown}.isdisjoint(reasons):
            layers[style] = np.where(np.isin(reasons, shown), 100, 0)
    layers["lost"] = 100 - values
    return {style: trace_bars(heights) for style, heights in layers.items()}
