"""The manifest: every revision of every report and period, and what was sent."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from kpibook import older_formats
from kpibook.config.rows import Cause, choose_causes
from kpibook.errors import UserError
from kpibook.files import digest, encode_json
from kpibook.model.metrics import FUNDER_METRICS
from kpibook.record.document import (
    CALCULATION_VERSION,
    NAME_PATTERN,
    REVISION_PATTERN,
    Figures,
    Origin,
)
from kpibook.record.sent import Sending
from kpibook.weeks import Period, is_date, weeks_between

FILE = "manifest.json"
JOURNAL = "journal"
MEND = "Restore it from git, or run `kpibook recover`."


class Revision(BaseModel):
    revision: str = Field(pattern=REVISION_PATTERN)
    sealed_at: str
    calculation_version: int
    origin: Origin
    first_week: str
    last_week: str
    synthetic: bool
    complete: bool
    partial: bool
    reconciled: bool
    headline: dict[str, Figures]
    sha256: dict[str, str]
    """The checksums of the ZIP, and of the files in the bag that readers start from."""
    also_sealed_as: list[str] = Field(default=[], exclude_if=lambda checksums: not checksums)
    """The tag manifest's checksum in each other clone that sealed this same revision."""

    def touches(self, weeks: Sequence[str]) -> bool:
        return bool(weeks) and self.first_week <= weeks[-1] and weeks[0] <= self.last_week

    def find_reported(self, metric: str) -> float | None:
        """A metric's headline. It is None if that was not scored, or is newer than the report."""
        return self.headline[metric].reported if metric in self.headline else None


class Entry(BaseModel):
    current: str
    previous: str | None = None
    """The revision that was current before this one."""
    sent: list[str] = []
    """The revisions that went to the funder, in that order. It follows from `sendings`."""
    basis: str | None = None
    """For a period, a hash of what it was last built from."""
    revisions: list[Revision]

    def find(self, revision: str | None = None) -> Revision | None:
        wanted = revision or self.current
        return next((listed for listed in self.revisions if listed.revision == wanted), None)

    @property
    def now(self) -> Revision:
        return next(listed for listed in self.revisions if listed.revision == self.current)


class Manifest(BaseModel):
    schema_version: Literal[2] = 2
    latest_report: str | None = None
    latest_complete_month: str | None = None
    periods: dict[Annotated[str, Field(pattern=NAME_PATTERN)], Entry] = {}
    """Dated reports and periods alike, by name."""
    sendings: list[Sending] = []
    """What went to the funder, oldest first."""

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, values: Any) -> Any:
        return older_formats.upgrade_manifest(values) if isinstance(values, dict) else values

    @classmethod
    def read(cls, published: Path) -> "Manifest":
        """What the journal adds up to, with any facts that only `manifest.json` holds."""
        from kpibook.record.manifest_notes import read_record  # That module builds on this class.

        return read_record(published)[0]

    @property
    def reports(self) -> dict[str, Revision]:
        """The current revision of each dated report, oldest first."""
        return {name: self.periods[name].now for name in sorted(self.periods) if is_date(name)}

    @property
    def weeks(self) -> set[str]:
        spans = ((listed.first_week, listed.last_week) for listed in self.reports.values())
        return {week for span in spans for week in weeks_between(*span)}

    def every_revision(self) -> list[tuple[str, Revision]]:
        return [
            (name, listed) for name, entry in self.periods.items() for listed in entry.revisions
        ]

    def list_sent(self, name: str | None = None) -> list[Sending]:
        """The records that stand, of one name or of all."""
        return [
            sending
            for sending in self.sendings
            if name in (None, sending.name) and not sending.withdrawn_at
        ]

    def list_sent_weeks(self, only: Sending | None = None) -> set[str]:
        """The weeks of one sending, or of all that stand."""
        weeks: set[str] = set()
        for sent in [only] if only else self.list_sent():
            weeks.update(*map(sent.weekly, FUNDER_METRICS))
            if listed := sent.revision and self.periods[sent.name].find(sent.revision):
                weeks.update(weeks_between(listed.first_week, listed.last_week))
        return weeks

    def last_sent(self, name: str) -> Sending | None:
        return next(reversed(self.list_sent(name)), None)

    def find_predecessor(self, name: str, revision: str) -> tuple[str, str] | None:
        """What a revision is compared with: the one before it, else the report before it."""
        entry = self.periods.get(name)
        if before := entry and (entry.previous if entry.current == revision else entry.current):
            return name, before
        earlier = [other for other in self.reports if other < name and is_date(name)]
        return (earlier[-1], self.periods[earlier[-1]].current) if earlier else None

    def touching(self, weeks: Sequence[str]) -> dict[str, Revision]:
        """The current revision of each dated report that holds any of these weeks."""
        return {name: listed for name, listed in self.reports.items() if listed.touches(weeks)}

    def require_touched(self, name: str, weeks: Sequence[str]) -> None:
        """Raise unless a report holds one of a period's weeks."""
        if not (known := self.weeks):
            raise UserError("Periods are built from sealed reports. Run or import one first.")
        if not self.touching(weeks):
            raise UserError(
                f"No sealed report holds a week of {name}. They hold the weeks labelled "
                f"{min(known)} to {max(known)}."
            )

    def basis(self, weeks: Sequence[str], name: str = "", causes: Sequence[Cause] = ()) -> str:
        """A hash of the reports that hold these weeks, their causes, and what was last sent."""
        reports = {day: listed.revision for day, listed in self.touching(weeks).items()}
        sent = [sending.sent.model_dump()] if (sending := self.last_sent(name)) else []
        keys = [cause.key for cause in choose_causes(causes, weeks)]
        return digest([weeks, reports, *sent, *keys])[:16]

    def is_behind(self, period: Period, causes: Sequence[Cause]) -> bool:
        """Whether a period was never built, or the rules or its `basis` have changed since."""
        entry = self.periods.get(period.name)
        weeks = period.weeks(() if period.first_day else self.weeks)
        return (
            entry is None
            or entry.now.calculation_version < CALCULATION_VERSION
            or entry.basis != self.basis(weeks, period.name, causes)
        )

    def periods_behind(self, year_start: int, causes: Sequence[Cause] = ()) -> list[str]:
        known = self.weeks
        months = {date.fromisoformat(week).replace(day=1) for week in known}
        periods = {
            period for month in months for period in Period.holding(month, year_start).values()
        }
        periods |= {Period.parse("all")} if known else set()
        return sorted(period.name for period in periods if self.is_behind(period, causes))

    def add(self, name: str, revision: Revision, *, current: bool = True) -> Entry:
        """List a revision if it is new. One that recurs only becomes current again."""
        entry = self.periods.setdefault(name, Entry(current=revision.revision, revisions=[]))
        if entry.find(revision.revision) is None:
            entry.revisions.append(revision)
        if current and entry.current != revision.revision:
            entry.previous, entry.current = entry.current, revision.revision
        return entry

    def encode(self) -> bytes:
        self.summarise()
        return encode_json(self.model_dump(mode="json"))

    def summarise(self) -> None:
        """Set the fields that follow from the others."""
        self.periods = dict(sorted(self.periods.items()))
        self.latest_report = max(self.reports, default=None)
        self.latest_complete_month = max(
            (
                name
                for name, entry in self.periods.items()
                if not is_date(name) and Period.parse(name).months == 1
                if entry.now.complete and not entry.now.partial
            ),
            default=None,
        )
        for name, entry in self.periods.items():
            marked = [sending.revision for sending in self.list_sent(name) if sending.revision]
            entry.sent = list(dict.fromkeys(reversed(marked)))[::-1]
