"""The notes in `published/journal/`, which are only ever added, and how they add up to a manifest.

`manifest.json` is a copy of that sum, for the site and for auditors. Up to release 0.3 it was the
only record, so any facts that it alone holds are carried into notes.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from kpibook import bundled, older_formats
from kpibook.errors import UserError
from kpibook.files import encode_json, hold_lock, read_sealed, write_atomic
from kpibook.record import journal
from kpibook.record.bag import DECLARATION, TAG_MANIFEST
from kpibook.record.document import NAME_PATTERN
from kpibook.record.manifest import FILE, JOURNAL, MEND, Entry, Manifest, Revision
from kpibook.record.sent import Sending

_README = f"{JOURNAL}/README.txt"
"""Once this file is there, the journal holds all that an earlier release's manifest did."""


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


@contextmanager
def edit_manifest(published: Path) -> Iterator[Manifest]:
    """Change the manifest under its lock. Each change becomes a note, and nothing is taken back."""
    with hold_lock(published.parent, "manifest"):
        manifest, carried = read_record(published)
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
    manifest, carried = read_record(published)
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


def read_record(published: Path) -> tuple[Manifest, dict[str, Note]]:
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
