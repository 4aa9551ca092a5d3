"""`results/published/manifest.json`: every revision of every report and period."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from kpibook.errors import UserError
from kpibook.files import digest, encode_json, write_atomic
from kpibook.locks import hold_lock
from kpibook.model.document import (
    CALCULATION_VERSION,
    NAME_PATTERN,
    REVISION_PATTERN,
    Figures,
    Origin,
)
from kpibook.weeks import Period, is_date, weeks_between

FILE = "manifest.json"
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
    """Of the ZIP, and of the files in the bag that readers start from."""


class Entry(BaseModel):
    current: str
    previous: str | None = None
    """The revision that was current before this one."""
    sent: list[str] = []
    """The revisions that went to the funder, in that order."""
    basis: str | None = None
    """For a period, a hash of the reports that it was last built from."""
    revisions: list[Revision]

    def find(self, revision: str | None = None) -> Revision | None:
        wanted = revision or self.current
        return next((it for it in self.revisions if it.revision == wanted), None)

    @property
    def now(self) -> Revision:
        return next(it for it in self.revisions if it.revision == self.current)


class Manifest(BaseModel):
    schema_version: Literal[1] = 1
    latest_report: str | None = None
    latest_complete_month: str | None = None
    periods: dict[Annotated[str, Field(pattern=NAME_PATTERN)], Entry] = {}
    """Dated reports and periods alike, by name."""

    @classmethod
    def read(cls, published: Path) -> "Manifest":
        try:
            return cls.model_validate_json((published / FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise UserError(
                f"{published / FILE} is damaged, or from a newer kpibook. {MEND} Failing both, "
                "delete it and rerun the latest date, which forgets what was sent."
            ) from None

    @property
    def reports(self) -> dict[str, Revision]:
        """The current revision of each dated report, oldest first."""
        return {name: self.periods[name].now for name in sorted(self.periods) if is_date(name)}

    @property
    def weeks(self) -> set[str]:
        spans = ((it.first_week, it.last_week) for it in self.reports.values())
        return {week for span in spans for week in weeks_between(*span)}

    def every_revision(self) -> list[tuple[str, Revision]]:
        return [(name, it) for name, entry in self.periods.items() for it in entry.revisions]

    def find_predecessor(self, name: str, revision: str) -> tuple[str, str] | None:
        """What a revision is compared with: the one before it, else the report before it."""
        entry = self.periods.get(name)
        if before := entry and (entry.previous if entry.current == revision else entry.current):
            return name, before
        earlier = [it for it in self.reports if it < name and is_date(name)]
        return (earlier[-1], self.periods[earlier[-1]].current) if earlier else None

    def touching(self, weeks: Sequence[str]) -> dict[str, Revision]:
        return {
            name: it
            for name, it in self.reports.items()
            if weeks and it.first_week <= weeks[-1] and weeks[0] <= it.last_week
        }

    def basis(self, weeks: Sequence[str]) -> str:
        return digest([weeks, {name: it.revision for name, it in self.touching(weeks).items()}])[
            :16
        ]

    def periods_behind(self, year_start: int) -> list[str]:
        """The periods that were never built, or that a report or the rules have changed since."""
        known = self.weeks
        months = {date.fromisoformat(week).replace(day=1) for week in known}
        periods = {it for month in months for it in Period.holding(month, year_start).values()}
        return sorted(
            period.name
            for period in (periods | {Period.parse("all")} if known else ())
            if period.name not in self.periods
            or self.periods[period.name].now.calculation_version < CALCULATION_VERSION
            or self.periods[period.name].basis != self.basis(period.weeks(known))
        )

    def add(self, name: str, revision: Revision, *, current: bool = True) -> Entry:
        """List a revision if it is new. One that recurs only becomes current again."""
        entry = self.periods.setdefault(name, Entry(current=revision.revision, revisions=[]))
        if entry.find(revision.revision) is None:
            entry.revisions.append(revision)
        if current and entry.current != revision.revision:
            entry.previous, entry.current = entry.current, revision.revision
        return entry

    def encode(self) -> bytes:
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
        return encode_json(self.model_dump(mode="json"))


@contextmanager
def edit_manifest(published: Path) -> Iterator[Manifest]:
    """Change the manifest under its lock. It is replaced in one step, or not at all."""
    with hold_lock(published.parent, "manifest"):
        manifest = Manifest.read(published)
        before = manifest.encode()
        yield manifest
        if (after := manifest.encode()) != before:
            write_atomic(published / FILE, after)
