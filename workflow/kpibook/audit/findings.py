"""What an alert rule looks at, and what it finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from kpibook.config.curated import Curated
from kpibook.config.rows import EXCLUDE, CuratedRow, Terms
from kpibook.incidents.finding import Incident
from kpibook.model.metrics import C3
from kpibook.model.tables import human_size
from kpibook.weeks import own_monday, split_runs


@dataclass(frozen=True)
class Offer:
    """Rows that are ready for a curated file, each as its cells by column."""

    file: str
    rows: list[dict[str, str]]
    replaces: bool = False
    """Whether each row takes the place of the one with the same refDes and start."""

    @property
    def starts_exclusion(self) -> bool:
        scores = {row[key] for row in self.rows for key in row if key.startswith("pct_")}
        return scores == {EXCLUDE} and not self.replaces


@dataclass
class InstrumentFacts:
    """All that a report knows of one instrument. Cells and receipts are rows from `records`."""

    refdes: str
    curated: Curated
    cells: dict[str, dict[str, Any]]
    verdicts: dict[str, dict[str, Any]]
    """The cells, and the verdicts on the fixed ones, are by metric and then by week."""
    flags: list[Any]
    damage: list[str]
    has_no_folder: bool
    undated: list[Any]
    misfiled: list[Any]
    late: list[Any]
    review: list[Any]
    status: tuple[str, date] | None
    """The status that Nereus gives the instrument, and the day on which it was read."""

    def of(self, metric: str) -> dict[str, Any]:
        return self.cells.get(metric, {})

    @property
    def weeks(self) -> list[str]:
        return sorted({week for cells in self.cells.values() for week in cells})

    def terms(self, week: str) -> Terms:
        return self.curated.terms(self.refdes, week)

    def runs(self, metric: str, holds: Callable[[Any], object]) -> list[list[str]]:
        return split_runs(week for week, cell in self.of(metric).items() if holds(cell))

    def offer(self, file: str, first_week: str, cells: Mapping[str, str]) -> list[Offer]:
        start = str(own_monday(first_week))
        return [Offer(file, [{"refDes": self.refdes, "start_date": start, **cells}])]

    def offer_end(self, row: CuratedRow | None, end: date, cells: Mapping[str, str]) -> list[Offer]:
        """Offer a row again with these `cells` and this end, if it is this instrument's alone."""
        if not (row and row.pattern == self.refdes and (row.start or date.min) < end):
            return []
        rest = {"start_date": str(row.start or ""), "end_date": str(end), "note": row.note}
        return [Offer(row.file, [{"refDes": self.refdes, **cells, **rest}], replaces=True)]

    def bytes_in(self, weeks: Sequence[str]) -> str:
        return human_size(sum(self.of(C3)[week].delivered_bytes or 0 for week in weeks))


@dataclass
class Finding:
    weeks: list[str]
    weight: float
    """About how many instrument-weeks of score are at stake."""
    message: str
    evidence: str
    offers: Sequence[Offer] = ()
    about: str = ""
    """This tells apart two findings of one rule on one instrument."""
    is_open: bool | None = None
    """By default, a finding is open if it reaches the report's last week."""
    advice: str = ""
    """By default, a finding has the advice of its rule."""
    is_surplus: bool = False
    """A finding of more data than expected is never news, and ranks below every loss."""
    rule: str = ""
    subject: str = ""
    """A refDes, node or source. An instrument's rule has this and its own name filled in."""
    incident: Incident | None = None
    named: Sequence[str] = ()
    """The instruments of a finding whose subject is a source. It may have none."""
    scores: Mapping[str, float] = field(default_factory=dict)
    """A level by week, which tells whether a finding has got worse."""

    @property
    def instruments(self) -> list[str]:
        if self.incident:
            return self.incident.instruments
        return [self.subject] if "-" in self.subject else list(self.named)


def format_range(scores: Sequence[float]) -> str:
    low, high = round(min(scores)), round(max(scores))
    return f"{low}%" if low == high else f"{low} to {high}%"
