"""What the site shows of each lens, which its pages call a group: its name and its trends."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from kpibook.model import instruments
from kpibook.model.metrics import METRICS
from kpibook.model.tables import records
from kpibook.record.history import History
from kpibook.scoring import means, series
from kpibook.views.charts import Chart, trace_line
from kpibook.views.html import upper_first


class Trend:
    def __init__(self, tenths: pd.DataFrame, reasons: pd.DataFrame) -> None:
        """A lens's capped scores for one metric, and their reasons, as instruments by weeks."""
        self.tenths, self.reasons, self.points = tenths, reasons, series.time_series(tenths)
        self.means = self._by_week("mean")
        self.typed = (reasons == "fixed").sum().to_dict()
        """How many of each week's scores were typed in."""

    def _by_week(self, figure: str) -> dict[str, float]:
        return {point["week"]: point[figure] for point in self.points if point["count"]}

    @cached_property
    def turnovers(self) -> list[series.Turnover]:
        return series.list_turnovers(self.tenths)

    @cached_property
    def rows(self) -> dict[Any, Any]:
        """Each instrument's last score and its reason, and the mean and counts of its scores."""
        columns = {
            "latest": self.tenths.iloc[:, -1] / 10,
            "reason": self.reasons.iloc[:, -1],
            "mean": self.tenths.mean(axis=1) / 10,
            "weeks": self.tenths.count(axis=1),
            "typed": (self.reasons == "fixed").sum(axis=1),
        }
        return {row.refDes: row for row in records(pd.DataFrame(columns).reset_index())}

    def find_level(self, names: list[str], week: str) -> float:
        """The mean of these instruments' latest scores, up to a week."""
        return float(self.tenths.loc[names].T[:week].ffill().iloc[-1].mean()) / 10

    def trace(self, low: int | None = None, *, with_quartiles: bool = False) -> Chart:
        band = (self._by_week("q1"), self._by_week("q3")) if with_quartiles else ()
        typed = [
            week for week, size in self._by_week("count").items() if 2 * self.typed[week] >= size
        ]
        return trace_line(list(self.tenths.columns), self.means, band, low, typed)

    def average(self, weeks: Sequence[str]) -> tuple[float | None, int, int]:
        """The figure that a report of these weeks would give, its weeks, and its typed scores."""
        known = [week for week in weeks if week in self.means]
        mean = means.report_mean([self.means[week] for week in known])
        figure = None if mean is None else round(float(mean), means.DECIMALS)
        return figure, len(known), sum(self.typed[week] for week in known)


@dataclass
class Lens:
    name: str
    members: list[str]
    trends: dict[str, Trend]

    @property
    def title(self) -> str:
        if self.name.startswith("site-"):
            code = instruments.site_of(self.members[0])
            place = instruments.name_site(code)
            return f"Site {code}" if place == code else f"{place} ({code})"
        if self.name.startswith("class-"):
            kind = instruments.name_kind(self.members[0])
            kind = kind if kind.startswith("pH") else upper_first(kind)
            return f"{kind}s ({instruments.class_of(self.members[0])})"
        return "The whole array" if self.name == series.WHOLE_ARRAY else self.name

    def rank_members(self) -> list[str]:
        """The instruments by their lowest score in the last week. Those with none come last."""
        latest = pd.concat([trend.tenths.iloc[:, -1] for trend in self.trends.values()], axis=1)
        return list(latest.min(axis=1).sort_values(kind="stable").index)


def _order_lenses(name: str) -> tuple[bool, bool, bool, str]:
    """The array comes first, then the user's own lenses, the sites and the classes."""
    return name.startswith("class-"), name.startswith("site-"), name != series.WHOLE_ARRAY, name


def follow_lenses(history: History, members: series.Lenses) -> dict[str, Lens]:
    """Each lens with its trends over the whole record."""
    lenses = {name: Lens(name, members[name], {}) for name in sorted(members, key=_order_lenses)}
    for metric in METRICS:
        cells = history.cells[history.cells.metric == metric]
        tenths = means.tabulate_tenths(cells, metric)
        wide = cells.pivot(index="refDes", columns="week", values="reason")
        # As strings each week would be an array of its own, and every step would go through them.
        reasons = pd.DataFrame(wide.to_numpy(object), wide.index, wide.columns, object)
        for lens in lenses.values():
            shape: Any = {"index": lens.members, "columns": history.weeks}
            lens.trends[metric] = Trend(tenths.reindex(**shape), reasons.reindex(**shape))
    return lenses
