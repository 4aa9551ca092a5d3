"""`results/lenses/<lens>.html`: the trends and period means of a set of instruments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import pandas as pd

from kpibook.model.instruments import class_of, name_kind, name_site, row_order, site_of
from kpibook.model.metrics import METRICS
from kpibook.scoring.means import DECIMALS, report_mean
from kpibook.scoring.series import WHOLE_ARRAY, Turnover, list_turnovers, time_series
from kpibook.views.site.axis import Axis
from kpibook.views.site.frame import Frame
from kpibook.views.spark import Chart, chart
from kpibook.weeks import Period


@dataclass
class Trend:
    """One metric of one lens."""

    tenths: pd.DataFrame
    """Its capped scores, as instruments by weeks."""

    @cached_property
    def points(self) -> list[dict[str, Any]]:
        return time_series(self.tenths)

    @cached_property
    def means(self) -> dict[str, float]:
        return {it["week"]: it["mean"] for it in self.points if it["count"]}

    @cached_property
    def turnovers(self) -> list[Turnover]:
        return list_turnovers(self.tenths)

    @cached_property
    def chart(self) -> Chart:
        means, lower, upper = ([it[key] for it in self.points] for key in ("mean", "q1", "q3"))
        return chart(means, lower, upper)

    def report(self, weeks: Sequence[str]) -> tuple[float | None, int]:
        """The figure that a report of these weeks would give, and how many of them have a mean."""
        known = [self.means[it] for it in weeks if it in self.means]
        mean = report_mean(known)
        return None if mean is None else round(float(mean), DECIMALS), len(known)


@dataclass
class Lens:
    name: str
    members: list[str]
    trends: dict[str, Trend]

    @property
    def title(self) -> str:
        if self.name.startswith("site-"):
            place, code = name_site(self.members[0]), site_of(self.members[0])
            return f"Site {code}" + f": {place}" * (place != code)
        if self.name.startswith("class-"):
            return f"Class {class_of(self.members[0])}: {name_kind(self.members[0])}s"
        return "The whole array" if self.name == WHOLE_ARRAY else self.name

    @property
    def query(self) -> str:
        """The filter that shows its instruments on a report's page, if there is one."""
        kind, _, code = self.name.partition("-")
        return f"?{kind}={code.upper()}" if kind in ("site", "class") and code else ""

    @property
    def order(self) -> tuple[bool, bool, bool, str]:
        """The array, the user's own, the sites, then the classes."""
        name = self.name
        return name.startswith("class-"), name.startswith("site-"), name != WHOLE_ARRAY, name


def list_periods(weeks: Sequence[str], year_start: int) -> dict[str, dict[str, list[str]]]:
    """By kind and then by name, latest first, the weeks of each period that holds any of these."""
    months = sorted({date.fromisoformat(it).replace(day=1) for it in weeks}, reverse=True)
    holding = [Period.holding(it, year_start) for it in months]
    return {
        kind: {it[length].name: it[length].weeks(()) for it in holding}
        for kind, length in (("Programme year", 12), ("Quarter", 3), ("Month", 1))
    }


def draw_lens(
    lens: Lens, frame: Frame, axis: Axis, periods: Mapping[str, Mapping[str, Sequence[str]]]
) -> bytes:
    def list_means(own: Mapping[str, Sequence[str]]) -> list[tuple[str, int, list[Any]]]:
        return [
            (name, len(weeks), [it.report(weeks) for it in lens.trends.values()])
            for name, weeks in own.items()
        ]

    def describe(metric: str) -> dict[Any, float]:
        return (lens.trends[metric].tenths.mean(axis=1).dropna() / 10).to_dict()

    return frame.draw(
        "lens",
        lens.title,
        1,
        lens=lens,
        axis=axis,
        periods={kind: list_means(own) for kind, own in periods.items()},
        members=sorted(lens.members, key=row_order),
        means={metric: describe(metric) for metric in METRICS},
    )
