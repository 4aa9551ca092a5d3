"""`config/causes.csv`: why things happened, in the team's words. It changes no score."""

from collections.abc import Iterable, Sequence
from datetime import date
from fnmatch import fnmatchcase

from pydantic import BaseModel, Field

from kpibook.config.reminders import UNSTATED
from kpibook.config.terms import CuratedRow
from kpibook.files import digest
from kpibook.model.tables import undefuse
from kpibook.weeks import own_monday

CAUSES_FILE = "causes.csv"
CAUSES_HEADER = "refDes,start_date,end_date,cause"
"""The header of a file with no rows yet. It gains `kind` with the first row that has one."""
CAUSE_COLUMNS = ("refDes", "start_date", "end_date", "kind", "cause")


class Cause(BaseModel, frozen=True):
    """A row of `causes.csv`: why something happened, in the team's words. It changes no score."""

    pattern: str
    start: date | None
    end: date | None
    text: str
    kind: str = Field("", exclude_if=lambda kind: not kind)
    """The kind of loss that the cause explains, if its row says."""

    @classmethod
    def of(cls, row: CuratedRow) -> "Cause":
        text, kind = undefuse(row.note) or UNSTATED, str(row.values.get("kind", ""))
        return cls(pattern=row.pattern, start=row.start, end=row.end, text=text, kind=kind)

    @property
    def key(self) -> str:
        return digest(self.model_dump(mode="json"))[:12]

    @property
    def cells(self) -> dict[str, str]:
        cells = self.pattern, self.start, self.end, self.kind, self.text
        return dict(zip(CAUSE_COLUMNS, (str(cell or "") for cell in cells), strict=True))

    def touches(self, first_week: str, last_week: str) -> bool:
        """Whether the cause shares a day with these weeks."""
        is_begun = (self.start or date.min) < date.fromisoformat(last_week)
        return is_begun and own_monday(first_week) < (self.end or date.max)

    def fits(self, refdes: str, first_week: str, last_week: str) -> bool:
        return fnmatchcase(refdes, self.pattern) and self.touches(first_week, last_week)


def choose_causes(causes: Iterable[Cause], weeks: Sequence[str]) -> list[Cause]:
    """The causes that are part of a revision with these weeks."""
    chosen = {cause for cause in causes if weeks and cause.touches(weeks[0], weeks[-1])}
    return sorted(chosen, key=lambda row: (row.start or date.min, row.pattern, row.text, row.key))
