"""What an alert rule looks at, what it finds, and how it is declared."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from kpibook.config.curated import Curated
from kpibook.config.rows import EXCLUDE, CuratedRow
from kpibook.model.metrics import C1, C3
from kpibook.model.tables import human_size
from kpibook.scoring.cells import STRAY
from kpibook.weeks import split_runs


@dataclass
class InstrumentFacts:
    """All that a report knows of one instrument. Cells and receipts are rows from `records`."""

    refdes: str
    curated: Curated
    cells: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By metric, then week."""
    flags: list[Any] = field(default_factory=list)
    damage: Sequence[str] = ()
    has_no_folder: bool = False
    undated: list[str] = field(default_factory=list)
    misfiled: list[Any] = field(default_factory=list)
    late: list[Any] = field(default_factory=list)
    verdicts: dict[str, dict[str, Any]] = field(default_factory=dict)
    """On its fixed cells, by metric, then week."""
    status: tuple[str, date] | None = None
    """What Nereus calls it, and on which day."""

    def of(self, metric: str) -> dict[str, Any]:
        return self.cells.get(metric, {})

    @property
    def weeks(self) -> list[str]:
        return sorted({week for cells in self.cells.values() for week in cells})

    def runs(self, metric: str, holds: Callable[[Any], object]) -> list[list[str]]:
        return split_runs(week for week, cell in self.of(metric).items() if holds(cell))

    def offer(self, file: str, cells: Mapping[str, str]) -> "list[Offer]":
        return [Offer(file, [{"refDes": self.refdes, **cells}])]

    def offer_end(
        self, row: CuratedRow | None, end: date, cells: Mapping[str, str]
    ) -> "list[Offer]":
        """A row with these `cells` again, and this end. Only if it is this instrument's alone."""
        if not (row and row.pattern == self.refdes and (row.start or date.min) < end):
            return []
        dates = {"start_date": str(row.start or ""), "end_date": str(end)}
        return [
            Offer(row.file, [{"refDes": row.pattern, **cells, **dates, "note": row.note}], True)
        ]

    def bytes_in(self, weeks: Sequence[str]) -> str:
        return human_size(sum(self.of(C3)[week].delivered_bytes or 0 for week in weeks))

    def recent_scores(self) -> dict[str, float]:
        """The latest unbroken C1 scores, up to 13, that share a denominator and had data."""
        cells = self.of(C1)
        if not cells or not (last := cells[max(cells)]).expected_bytes:
            return {}
        runs = self.runs(
            C1,
            lambda c: (
                c.reason == "measured"
                and c.value >= STRAY
                and c.expected_bytes == last.expected_bytes
            ),
        )
        weeks = runs[-1][-13:] if runs and runs[-1][-1] == last.week else []
        return {week: cells[week].value for week in weeks}


@dataclass(frozen=True)
class Offer:
    """Rows that are ready for a curated file."""

    file: str
    rows: list[dict[str, str]]
    """The cells of each, by column."""
    replaces: bool = False
    """Whether each takes the place of the row with the same refDes and start."""

    @property
    def is_exclusion(self) -> bool:
        """Whether it starts one."""
        scores = {it for row in self.rows for key, it in row.items() if key.startswith("pct_")}
        return scores == {EXCLUDE} and not self.replaces


@dataclass(frozen=True)
class Finding:
    weeks: list[str]
    weight: float
    """About how many instrument-weeks of score are at stake."""
    message: str
    evidence: str
    offers: Sequence[Offer] = ()
    about: str = ""
    """Tells apart two findings of one rule on one instrument."""
    is_open: bool | None = None
    """By default, whether it reaches the report's last week."""
    advice: str = ""
    """In place of its rule's."""
    is_surplus: bool = False
    """It is about more data than expected, so it is never news, and ranks below every loss."""


@dataclass(frozen=True)
class AlertRule:
    find: Callable[[InstrumentFacts], Iterator[Finding]]
    advice: str
    is_episode: bool
    """An episode has a first week, and can recur. A condition just holds or does not."""
    version: int
    """Raise it when the rule's threshold or meaning changes."""


def alert(advice: str, *, is_episode: bool = False, version: int = 1) -> Callable[..., AlertRule]:
    """Make a function an alert rule of that name."""
    return lambda find: AlertRule(find, advice, is_episode, version)
