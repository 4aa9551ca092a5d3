"""The geometry of small line charts, which the pages draw as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

Series = Sequence[float | None]


@dataclass(frozen=True)
class Chart:
    """Lines in a box of 1000 by 100. A missing week is a gap, never a zero or a bridge."""

    low: int
    line: str
    band: str


def chart(values: Series, lower: Series = (), upper: Series = (), low: int | None = None) -> Chart:
    """The scale runs from a multiple of ten below the data, or from `low`, up to 100."""
    known = [value for value in (*values, *lower) if value is not None]
    floor = min(90, math.floor(min(known, default=0) / 10) * 10) if low is None else low

    def points(series: Series, places: Sequence[int]) -> list[str]:
        spots = ((n, series[n] or 0) for n in places)
        return [
            f"{(n + 0.5) * 1000 / len(values):.0f} {(100 - value) * 100 / (100 - floor):.1f}"
            for n, value in spots
        ]

    groups = groupby(range(len(values)), lambda n: values[n] is not None)
    runs = [list(places) for is_known, places in groups if is_known]
    # "h0" gives a week that stands alone a round cap to be seen by.
    line = "".join(f"M{'L'.join(points(values, run))}h0" for run in runs)
    outlines = (points(upper, run) + points(lower, run[::-1]) for run in runs if lower)
    return Chart(floor, line, "".join(f"M{'L'.join(outline)}Z" for outline in outlines))
