"""`results/operations/`: what was preserved, drilled, failed and announced.

It is a journal. Each note holds the entries that one command changed, and the last word on an
entry stands. Earlier releases kept one file, which is now only read, as where the journal starts.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from kpibook.errors import UserError
from kpibook.extras.backup.targets import Target
from kpibook.files import RUN, digest, encode_json, hold_lock
from kpibook.record import journal
from kpibook.weeks import timestamp

FOLDER, FILE = "operations", "operations.json"
Entries = dict[str, Any]


class Drill(BaseModel):
    checked_at: str
    passed: list[str]
    """The identities of the copies that it was restored from."""


class Failure(BaseModel):
    id: str
    since: str
    message: str
    """What is wrong, and what to do."""


class Announcement(BaseModel):
    id: str
    kind: Literal["alert", "failure", "recovery"]
    text: str


class Ledger(BaseModel):
    schema_version: Literal[1] = 1
    preserved: dict[str, list[str]] = {}
    """By a copy's identity, the revisions that were read back from it."""
    drills: dict[str, Drill] = {}
    failures: dict[str, Failure] = {}
    transitions: int = 0
    outbox: list[Announcement] = []
    announced: list[str] = []

    @classmethod
    def read(cls, results: Path) -> "Ledger":
        path = results / FILE
        try:
            first = cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
            entries = first.list_entries()
            for path in journal.list_notes(results / FOLDER):
                for key, value in json.loads(journal.read_note(path)).items():
                    if value is None:
                        entries.pop(key, None)
                    else:
                        entries[key] = value
            return cls.from_entries(entries)
        except ValueError:
            raise UserError(
                f"{path} is damaged. Restore it from git, or delete it: what it recorded is then "
                "checked or announced afresh."
            ) from None

    def list_entries(self) -> Entries:
        """The ledger as entries that two clones can change apart, each keyed by FIELD KEY."""
        entries: Entries = {"transitions": self.transitions}
        for copy, keys in self.preserved.items():
            entries |= {f"preserved {copy} {key}": True for key in keys}
        entries |= {f"drills {key}": drill.model_dump() for key, drill in self.drills.items()}
        entries |= {f"failures {key}": fault.model_dump() for key, fault in self.failures.items()}
        entries |= {f"outbox {event.id}": event.model_dump() for event in self.outbox}
        return entries | {f"announced {key}": True for key in self.announced}

    @classmethod
    def from_entries(cls, entries: Entries) -> "Ledger":
        fields: dict[str, Entries] = defaultdict(dict)
        for name, value in entries.items():
            field, _, key = name.partition(" ")
            fields[field][key] = value
        preserved = defaultdict(list)
        for copy, _, key in (name.rpartition(" ") for name in fields["preserved"]):
            preserved[copy].append(key)
        return cls(
            preserved=preserved,
            drills=fields["drills"],
            failures=fields["failures"],
            transitions=entries["transitions"],
            outbox=list(fields["outbox"].values()),
            announced=list(fields["announced"]),
        )

    def last_passed(self, key: str, copies: list[Target]) -> datetime | None:
        """When a revision last passed from both copies. None if it never did, or failed since."""
        drill = self.drills.get(key)
        if drill and copies and all(copy.identity in drill.passed for copy in copies):
            return datetime.fromisoformat(drill.checked_at)
        return None

    def record(self, subject: str, problem: str | None) -> None:
        """Note a failure the first time that it is seen, and clear it when it is over."""
        known = self.failures.get(subject)
        if problem and known:
            known.message = problem
        elif problem:
            self.transitions += 1
            since = timestamp()
            identity = f"failure-{digest([subject, since, self.transitions])[:10]}"
            self.failures[subject] = Failure(id=identity, since=since, message=problem)
            self.outbox.append(Announcement(id=identity, kind="failure", text=problem))
        elif known:
            del self.failures[subject]
            text = f"Recovered: {subject}, which had failed since {known.since}."
            self.outbox.append(Announcement(id=f"{known.id}-recovered", kind="recovery", text=text))


@contextmanager
def edit_ledger(results: Path) -> Iterator[Ledger]:
    """The ledger is saved even after an error, since what was done before it stays done."""
    with hold_lock(results, RUN):
        ledger = Ledger.read(results)
        before = ledger.list_entries()
        try:
            yield ledger
        finally:
            after = ledger.list_entries()
            keys = (key for key in before | after if before.get(key) != after.get(key))
            if changed := {key: after.get(key) for key in keys}:
                journal.add_note(results / FOLDER, FOLDER, encode_json(changed))
