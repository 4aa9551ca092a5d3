"""What a curated row says, and what the rows together say of an instrument in a week."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from functools import cached_property

from kpibook.config import values
from kpibook.model.metrics import C3, DELIVERY, METRICS, QUALITY
from kpibook.model.tables import human_size
from kpibook.weeks import own_monday

EXCLUDE = "exclude"
ROW_COLUMNS = ["status_row", "baseline_row", "override_row"]
"""The columns of `cells.csv` that quote a curated row."""

Values = dict[str, str | int | float]


@dataclass(frozen=True, eq=False)
class CuratedRow:
    """One curated row. `values` holds only the cells that were filled in."""

    file: str
    line: int
    """The line is 0 for a row that is only being tried."""
    pattern: str
    start: date | None
    end: date | None
    values: Values
    note: str
    reminder: str = ""
    """What follows the note in its cell, which only `config/` may hold."""

    @property
    def is_trial(self) -> bool:
        return self.line == 0

    @cached_property
    def is_glob(self) -> bool:
        return values.is_glob(self.pattern)

    def matches(self, refdes: str) -> bool:
        return fnmatchcase(refdes, self.pattern) if self.is_glob else refdes == self.pattern

    def covers(self, week: str) -> bool:
        return (self.start or date.min) <= own_monday(week) < (self.end or date.max)

    @property
    def said(self) -> str:
        """The row's values in words."""
        if "kind" in self.values:
            return str(self.values["kind"])
        if self.values.get("status") == "failed":
            return "failed"
        if "size" in self.values:
            size = human_size(int(self.values["size"]))
            return f"{'reduced to' if 'status' in self.values else 'capacity'} {size} a week"
        scores = (f"{METRICS[name].code} {score}" for name, score in self.values.items())
        return ", ".join(score.removesuffix(".0") for score in scores) or "compute normally"

    @cached_property
    def text(self) -> str:
        dates = f" from {self.start}" if self.start else ""
        dates += f" until {self.end}" if self.end else ""
        note = f": {self.note}" if self.note else ""
        return f"{self.file}:{self.line or 'new'} ({self.said},{dates or ' always'}){note}"


@dataclass(frozen=True)
class Terms:
    """What the curated files say of one instrument in one week."""

    baseline: int | None
    """The automatic p95: 0 without a row, None if it could not be observed."""
    correction: CuratedRow | None
    status: CuratedRow | None
    overrides: Mapping[str, CuratedRow]

    @property
    def failed(self) -> bool:
        return self.status is not None and self.status.values["status"] == "failed"

    @property
    def expects_nothing(self) -> bool:
        """Whether a missing archive folder means no data, rather than a folder that was renamed."""
        return self.expected(C3) == 0

    def expected(self, metric: str) -> int | None:
        """The denominator of C1 or C3."""
        if METRICS[metric].follows_status and self.status:
            return int(self.status.values["size"])
        return int(self.correction.values["size"]) if self.correction else self.baseline

    def override(self, metric: str) -> str | float | None:
        """`exclude`, a fixed score or None. Fixed C1 and C3 scores lapse in a failed week."""
        value = self.overrides[metric].values[metric] if metric in self.overrides else None
        has_lapsed = self.failed and METRICS[metric].kind == DELIVERY and value != EXCLUDE
        return None if has_lapsed else value

    def needs(self, metric: str) -> bool:
        """Whether the source could change a cell. A measurement beats a fixed C2, but not C1."""
        if METRICS[metric].kind == QUALITY:
            return self.override(metric) != EXCLUDE
        return self.override(metric) is None and self.expected(metric) != 0
