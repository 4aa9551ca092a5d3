"""The manifest: every revision of every report and period, and what was sent.

The facts are notes in `published/journal/`, which are only ever added. `manifest.json` is a copy of
what they add up to, for the site and for auditors. Up to release 0.3 it was the only record.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError, model_validator

from kpibook import bundled, older_formats
from kpibook.config.rows import Cause, choose_causes
from kpibook.errors import UserError
from kpibook.files import digest, encode_json, hold_lock, read_sealed, write_atomic
from kpibook.record import journal
from kpibook.record.bag import DECLARATION, TAG_MANIFEST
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
_README = f"{JOURNAL}/README.txt"
"""Once this file is there, the journal holds all that an earlier release's manifest did."""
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


class Note(BaseModel):
    """One file of the journal: what became of one name, or records of sending and withdrawal."""

    schema_version: Literal[1] = 1
    periods: dict[Annotated[str, Field(pattern=NAME_PATTERN)], Entry] = {}
    """What is now current. Only the revisions that are new are listed."""
    sendings: list[Sending] = []
    order: list[str] = []
    """The revisions or the records in their order, if a recovery has changed it."""

    @property
    def subject(self) -> str:
        return next(iter(self.periods), "sent")

    def encode(self) -> bytes:
        unsaid: dict[str, Any] = {key: True for key, value in self if not value}
        return encode_json(
            self.model_dump(mode="json", exclude={"periods": {"__all__": {"sent"}}} | unsaid)
        )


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
        return _read_record(published)[0]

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


@contextmanager
def edit_manifest(published: Path) -> Iterator[Manifest]:
    """Change the manifest under its lock. Each change becomes a note, and nothing is taken back."""
    with hold_lock(published.parent, "manifest"):
        manifest, carried = _read_record(published)
        for name, note in carried.items():
            write_atomic(published / JOURNAL / name, note.encode())
        start_journal(published)
        before = manifest.model_copy(deep=True)
        yield manifest
        for note in _list_changes(before, manifest):
            journal.add_note(published / JOURNAL, note.subject, note.encode())
        if not _is_copied(published, manifest := Manifest.read(published)):
            write_atomic(published / FILE, manifest.encode())


def has_journal(published: Path) -> bool:
    return (published / _README).exists()


def start_journal(published: Path) -> None:
    """From here on the journal is the record, so git may ignore all that follows from it."""
    path, rules = published.parent / ".gitignore", bundled.SCAFFOLD / "gitignore-results"
    if not (has_journal(published) and path.exists()):
        own = path.read_bytes() if path.exists() else b""
        if rules.read_bytes() not in own:
            write_atomic(path, rules.read_bytes() + own)
    if not has_journal(published):
        text = b"Each file says what was sealed, made current or sent. Never edit or delete one.\n"
        write_atomic(published / _README, text)


def is_settled(published: Path) -> bool:
    """Whether the journal and `manifest.json` say the same."""
    manifest, carried = _read_record(published)
    return not carried and _is_copied(published, manifest)


def _is_copied(published: Path, manifest: Manifest) -> bool:
    path = published / FILE
    return path.read_bytes() == manifest.encode() if path.exists() else not manifest.periods


def read_copies(published: Path) -> list[Manifest]:
    """What `manifest.json` says: nothing if it is damaged, and both sides of a conflict in git."""
    with suppress(FileNotFoundError, ValidationError):
        sides = older_formats.split_conflict((published / FILE).read_bytes())
        return [Manifest.model_validate_json(side) for side in sides]
    return []


def list_bags(published: Path) -> list[Path]:
    """The folder of each packet that lies here, whether or not it is listed."""
    return sorted(path.parent for path in published.glob(f"*/[0-9a-f]*/{DECLARATION}"))


def list_damaged_notes(published: Path) -> list[Path]:
    return [path for path in journal.list_notes(published / JOURNAL) if not _read_note(path)]


def _read_note(path: Path) -> Note | None:
    try:
        return _parse_note(journal.read_note(path))
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def _parse_note(data: bytes) -> Note:
    """Planning a run reads the journal many times. Nothing changes a note that this gives."""
    return Note.model_validate_json(data)


def _read_record(published: Path) -> tuple[Manifest, dict[str, Note]]:
    """The manifest, and by file name the notes that the journal needs in order to say it all."""
    copies, notes = read_copies(published), dict[str, Note]()
    if not (copies or has_journal(published)) and (
        (published / FILE).exists() or list_bags(published)
    ):
        raise UserError(
            f"{published / FILE} is damaged, missing or from a newer kpibook, and there is no "
            f"{JOURNAL}/ beside it. Only they record what was sent. {MEND}"
        )
    for path in journal.list_notes(published / JOURNAL):
        if (note := _read_note(path)) is None:
            raise UserError(f"{path} is damaged, or from a newer kpibook. {MEND}")
        notes[path.name] = note
    manifest = _add_up(published, notes)
    carried = {
        journal.name_note(note.subject, note.encode(), datetime.fromisoformat(when)): note
        for copy in copies
        for when, note in _list_unnoted(published, copy, manifest)
    }
    return _add_up(published, notes | carried) if carried else manifest, carried


def _list_unnoted(published: Path, copy: Manifest, noted: Manifest) -> Iterator[tuple[str, Note]]:
    """The facts that only `manifest.json` holds, as notes with their times.

    The times are the facts' own, so two clones that carry the same facts add the same files.
    """
    known = {(name, listed.revision) for name, listed in noted.every_revision()}
    for name, entry in copy.periods.items():
        # git leaves this file behind when it takes packets away, as on a change of branch.
        new = [
            listed
            for listed in entry.revisions
            if (name, listed.revision) not in known
            if not has_journal(published) or any((published / name).glob(f"{listed.revision}*"))
        ]
        if new:
            known |= {(name, listed.revision) for listed in new}
            note = Note(periods={name: entry.model_copy(update={"revisions": new})})
            yield max(listed.sealed_at for listed in new), note
    withdrawn = {sending.id: sending.withdrawn_at for sending in noted.sendings}
    if sendings := [
        sending
        for sending in copy.sendings
        if sending.id not in withdrawn or (sending.withdrawn_at and not withdrawn[sending.id])
        if sending.revision is None or (sending.name, sending.revision) in known
    ]:
        when = max(sending.recorded_at or "1970-01-01T00:00:00Z" for sending in sendings)
        yield when, Note(sendings=sendings)


def _add_up(published: Path, notes: dict[str, Note]) -> Manifest:
    """The last note of a name says what is current. A withdrawal stands wherever it comes."""
    manifest, sendings = Manifest(), dict[str, Sending]()
    for _, note in sorted(notes.items()):
        for name, said in note.periods.items():
            for listed in said.revisions:
                entry = manifest.add(name, listed, current=False)
                entry.revisions = [
                    _choose_twin(published / name, kept, listed) for kept in entry.revisions
                ]
            if name in manifest.periods and (entry := manifest.periods[name]).find(said.current):
                entry.current, entry.basis = said.current, said.basis
                entry.previous = said.previous if entry.find(said.previous) else None
                if note.order:
                    entry.revisions.sort(key=lambda listed: _rank(note.order, listed.revision))
        for sending in note.sendings:
            if sending.id not in sendings or not sendings[sending.id].withdrawn_at:
                sendings[sending.id] = sending.model_copy()
        if note.order:
            sendings = dict(sorted(sendings.items(), key=lambda pair: _rank(note.order, pair[0])))
    manifest.sendings = list(sendings.values())
    manifest.summarise()
    return manifest


def _rank(order: list[str], key: str) -> int:
    return order.index(key) if key in order else len(order)


def _choose_twin(folder: Path, kept: Revision, new: Revision) -> Revision:
    """Of two clones' seals of one revision, the one whose ZIP is here, or else whose folder is."""
    if kept.revision != new.revision or kept == new:
        return kept
    paths = {
        "zip": folder / f"{new.revision}.zip",
        TAG_MANIFEST: folder / new.revision / TAG_MANIFEST,
    }
    chosen = max(
        (kept, new),
        key=lambda twin: [bool(read_sealed(paths[key], twin.sha256[key])) for key in paths],
    )
    tags = {
        tag for twin in (kept, new) for tag in (twin.sha256[TAG_MANIFEST], *twin.also_sealed_as)
    }
    return chosen.model_copy(
        update={"also_sealed_as": sorted(tags - {chosen.sha256[TAG_MANIFEST]})}
    )


def _list_changes(before: Manifest, after: Manifest) -> Iterator[Note]:
    for name, entry in after.periods.items():
        if entry != (old := before.periods.get(name)):
            known = [listed.revision for listed in old.revisions] if old else []
            new = [listed for listed in entry.revisions if listed.revision not in known]
            order = [listed.revision for listed in entry.revisions]
            said = entry.model_copy(update={"revisions": new})
            yield Note(periods={name: said}, order=[] if order[: len(known)] == known else order)
    known, order = ([sending.id for sending in side.sendings] for side in (before, after))
    if changed := [sending for sending in after.sendings if sending not in before.sendings]:
        yield Note(sendings=changed, order=[] if order[: len(known)] == known else order)
