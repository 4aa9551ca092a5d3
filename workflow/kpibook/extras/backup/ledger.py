"""`results/operations.json`: what was preserved, drilled, failed and announced."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from kpibook.errors import UserError
from kpibook.extras.backup.targets import Target
from kpibook.files import RUN, digest, encode_json, hold_lock, write_atomic
from kpibook.weeks import timestamp

FILE = "operations.json"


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
        try:
            return cls.model_validate_json((results / FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise UserError(
                f"{results / FILE} is damaged. Restore it from git, or delete it: every copy is "
                "then checked afresh."
            ) from None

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
        before = ledger.model_copy(deep=True)
        try:
            yield ledger
        finally:
            if ledger != before:
                write_atomic(results / FILE, encode_json(ledger.model_dump()))
