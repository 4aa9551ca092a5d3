"""What a witness said for one report, in `results/<date>/capture/<witness>/`."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from kpibook.errors import damaged_file
from kpibook.files import sha256
from kpibook.model.tables import Files
from kpibook.sources import WITNESSES
from kpibook.sources.kept import OUTGOING, RECORD, read_record, swap_in
from kpibook.sources.witness import Witness
from kpibook.weeks import WEEK, timestamp

if TYPE_CHECKING:
    import pandas as pd

REPLY = "reply.txt"


def is_current(report: date, last_week: date, day: date) -> bool:
    """Whether the state of things on `day` has a bearing on a report."""
    return day <= report + WEEK and day < last_week + 2 * WEEK


class Testimony(BaseModel):
    format: Literal[2] = 2
    witness: str
    report: date
    first_week: date
    last_week: date
    captured_at: str = Field(default_factory=timestamp, pattern=r"^\d{4}-\d\d-\d\dT[\d:]{8}Z$")
    read_with: dict[str, Any]
    """The settings that shaped it, as far as they may be disclosed."""
    synthetic: bool
    rows: int
    summary: str
    cause: str
    """Why it is lacking, in part or in whole."""
    may_pass: bool
    """Whether asking again may mend that."""
    sha256: dict[str, str] = {}
    folder: Path = Field(default=Path(), exclude=True)

    @classmethod
    def find(cls, report: Path, witness: Witness) -> "Testimony | None":
        folder = report / "capture" / witness.name
        found = read_record(cls, folder) or read_record(cls, folder.with_suffix(OUTGOING))
        if found and (found.witness != witness.name or witness.table.file not in found.sha256):
            raise damaged_file(found.folder / RECORD)
        return found

    @property
    def day(self) -> date:
        """On which it was asked."""
        return date.fromisoformat(self.captured_at[:10])

    @property
    def is_timely(self) -> bool:
        knows_only_now = WITNESSES[self.witness].knows_only_now
        return not knows_only_now or is_current(self.report, self.last_week, self.day)

    @property
    def fingerprint(self) -> str | None:
        """Of what it says of the report, without when or where. None if it says nothing."""
        table = WITNESSES[self.witness].table
        return self.sha256[table.file] if self.rows and self.is_timely else None

    def load(self) -> "pd.DataFrame":
        """What it says of the report."""
        table = WITNESSES[self.witness].table
        return table.undefuse(table.read(self.folder)) if self.fingerprint else table.frame()

    def describe(self) -> str:
        when = f"{self.day} at {self.captured_at[11:16]} UTC"
        if self.cause and not self.rows:
            return f"could not be read on {when}: {self.cause}"
        text = f"{self.summary}, as read on {when}" + f", but {self.cause}" * bool(self.cause)
        return text + ". That is too long after these weeks to speak for them" * (
            not self.is_timely
        )

    def read_files(self) -> Files:
        names = [RECORD, *(Path(it).name for it in self.sha256)]
        return {name: (self.folder / name).read_bytes() for name in names}

    def commit(self, report: Path, files: Mapping[str, bytes]) -> "Testimony":
        checksums = {name: sha256(data) for name, data in files.items() if name != RECORD}
        kept = self.model_copy(
            update={"sha256": checksums, "folder": report / "capture" / self.witness}
        )
        swap_in(kept.folder, kept, files)
        return kept


def fingerprint_all(testimonies: Mapping[Witness, Testimony]) -> dict[str, str]:
    """The witnesses' part of a revision."""
    return {it.witness: it.fingerprint for it in testimonies.values() if it.fingerprint}
