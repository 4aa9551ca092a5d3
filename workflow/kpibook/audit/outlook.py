"""Where a period will end, from the weeks that are sealed so far."""

from collections.abc import Mapping, Sequence
from datetime import date
from fractions import Fraction
from typing import NamedTuple

from kpibook.audit.mends import list_mends
from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.model.metrics import METRICS
from kpibook.record.document import SYNTHETIC
from kpibook.record.history import History
from kpibook.scoring.means import count_caveats, report_mean, round_figure
from kpibook.weeks import Period


class Forecast(NamedTuple):
    metric: str
    weeks: int
    weeks_to_come: int
    to_date: float | None
    last_week: str | None
    if_last_week_holds: float | None
    best: float | None
    """The figure if every week that has no score yet gets 100."""
    target: float | None
    is_whole: bool
    """Whether every week of the period has a score."""


def forecast(
    metric: str, means: Mapping[str, Fraction], weeks: Sequence[str], target: float | None = None
) -> Forecast:
    """`means` are the weekly means of the whole record, and `weeks` are the period's."""
    known = [means[week] for week in weeks if week in means]
    last = max(means, default=None)
    to_come = sum(week > (last or "") for week in weeks)
    to_date, holding, best = (
        round_figure(report_mean([*known, *rest]))
        for rest in ([], [means[last]] * to_come if last else [], [100] * (len(weeks) - len(known)))
    )
    is_whole = len(known) == len(weeks)
    return Forecast(metric, len(known), to_come, to_date, last, holding, best, target, is_whole)


class Outlook:
    """A period's forecast, and what the latest report shows to be costing points."""

    def __init__(self, history: History, settings: Settings, name: str | None = None) -> None:
        year_start, last = settings.year_start_month, date.fromisoformat(history.weeks[-1])
        period = Period.parse(name, year_start) if name else Period.holding(last, year_start)[3]
        self.name, self.weeks = period.name, period.weeks(history.weeks)
        if self.weeks[-1] < history.weeks[0]:
            raise UserError(f"{self.name} was over before the first report, and has no outlook.")
        self.forecasts = [
            forecast(metric, history.means[metric], self.weeks, settings.targets.get(metric))
            for metric in METRICS
        ]
        self.cells = history.cells[history.cells.week.isin(self.weeks)]
        self.caveats = {metric: count_caveats(self.cells, metric) for metric in METRICS}
        self.marks = [SYNTHETIC] if history.document.synthetic else []
        self.mends = list_mends(history.newest)
