"""A time axis, and the shapes that are drawn along it as SVG paths."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kpibook.weeks import Window, own_monday, shift_month

_MOST_TICKS = 14
_STYLES = {
    "typed": ["fixed"],
    "left-out": ["excluded", "failed", "store_behind"],
    "unseen": ["unobserved"],
}


class Tick(NamedTuple):
    place: float
    label: str
    year: int | None
    is_minor: bool
    """A narrow axis leaves it out."""


@dataclass(frozen=True)
class Axis:
    weeks: Sequence[str]
    """Consecutive labels."""

    @cached_property
    def window(self) -> Window:
        return Window.of(self.weeks)

    def place(self, day: date) -> float:
        """The start of a day, in percent of the width."""
        share = (day - self.window.first_day).days / (7 * len(self.weeks))
        return round(100 * min(max(share, 0), 1), 2)

    def span(self, first_day: date, stop_day: date) -> tuple[float, float]:
        """Its left edge and its width."""
        return self.place(first_day), round(self.place(stop_day) - self.place(first_day), 2)

    def span_weeks(self, first: str, last: str) -> tuple[float, float]:
        return self.span(own_monday(first), date.fromisoformat(last))

    @cached_property
    def ticks(self) -> list[Tick]:
        """At months, or in a short record at weeks. None is so late that its label is cut."""
        first, stop = self.window.first_day, self.window.stop_day
        months = [shift_month(first, n) for n in range(len(self.weeks) // 4 + 2)]
        months = [it for it in months if first <= it < stop and self.place(it) < 96]
        if len(months) < 2:
            mondays = enumerate(self.window.days[::7])
            return [
                Tick(self.place(it), f"{it.day} {it:%b}", it.year, n % 2 > 0) for n, it in mondays
            ]
        step = next((it for it in (1, 3, 6, 12) if len(months) <= it * _MOST_TICKS), 24)
        numbers = {it: 12 * it.year + it.month - 1 for it in months}
        days = [it for it in months if numbers[it] % step == 0]
        return [
            Tick(
                self.place(it),
                f"{it:%b}",
                it.year if it in days[:2] or it.month == 1 else None,
                len(days) > _MOST_TICKS // 2 and numbers[it] % (2 * step) > 0,
            )
            for it in days
        ]


def _join_runs(heights: np.ndarray) -> list[tuple[int, int, int]]:
    """The start, width and whole height of each run of equal values. They are cut off at 100."""
    whole = np.rint(np.fmin(np.fmax(heights, 0), 100)).astype(int)
    if not whole.any():
        return []
    edges = [0, *((whole[1:] != whole[:-1]).nonzero()[0] + 1).tolist(), len(whole)]
    runs = zip(edges[:-1], edges[1:], whole[edges[:-1]].tolist(), strict=True)
    return [(start, stop - start, height) for start, stop, height in runs if height]


def trace_bars(heights: np.ndarray) -> str:
    """A bar from the top edge for each value, in a box 100 high with one unit for each."""
    return "".join(f"M{x} 0h{width}v{height}H{x}z" for x, width, height in _join_runs(heights))


def trace_levels(heights: np.ndarray) -> str:
    """Only the ends of those bars."""
    return "".join(f"M{x} {height}h{width}" for x, width, height in _join_runs(heights))


def trace_scores(values: np.ndarray, reasons: np.ndarray | None = None) -> dict[str, str]:
    """By style, the paths of a strip of weekly scores. A week's shortfall hangs from the top."""
    layers = {"scored": 100 * ~np.isnan(values)}
    if reasons is not None:
        layers |= {style: 100 * np.isin(reasons, it) for style, it in _STYLES.items()}
    layers["lost"] = 100 - values
    return {style: path for style, it in layers.items() if (path := trace_bars(it))}
