"""A journal: a folder of small files that are only ever added, so that git merges it by itself.

A note's name gives its place in the order, its subject and the checksum of its bytes.
"""

import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kpibook.files import sha256, write_atomic

_STAMP = "%Y%m%dT%H%M%S%fZ"
_NOTE = re.compile(r"\d{8}T\d{12}Z-[-\w]+-[0-9a-f]{12}\.json")


def list_notes(folder: Path) -> list[Path]:
    """The journal's notes, oldest first."""
    names = os.listdir(folder) if folder.is_dir() else []
    return [folder / name for name in sorted(names) if _NOTE.fullmatch(name)]


def read_note(path: Path) -> bytes:
    """A note's bytes. Raises a ValueError if they are not those that were written."""
    if not path.stem.endswith(sha256(data := path.read_bytes())[:12]):
        raise ValueError(path)
    return data


def name_note(subject: str, data: bytes, when: datetime) -> str:
    return f"{when.strftime(_STAMP)}-{subject}-{sha256(data)[:12]}.json"


def add_note(folder: Path, subject: str, data: bytes) -> None:
    """Add a note after all that are there, even if a colleague's clock runs ahead of this one."""
    when = datetime.now(UTC)
    for last in list_notes(folder)[-1:]:
        stamp = datetime.strptime(last.name.partition("-")[0], _STAMP).replace(tzinfo=UTC)
        when = max(when, stamp + timedelta(microseconds=1))
    write_atomic(folder / name_note(subject, data, when), data)
