"""A folder in `capture/`. It is replaced whole or not at all."""

import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from kpibook.files import encode_json, staging, write_all
from kpibook.weeks import timestamp

RECORD = "capture.json"
OUTGOING = ".outgoing"
"""The suffix of a capture in the moment that it is being replaced."""
SUPERSEDED = ".superseded-"
"""The suffix of a capture that is kept because it holds something that its successor lacks."""


def swap_in(folder: Path, record: BaseModel, files: Mapping[str, bytes]) -> None:
    """Any that was there is set aside. A folder with a suffix is not one that is in force."""
    outgoing = folder.with_suffix(OUTGOING)
    with staging(folder) as fresh:
        write_all(fresh, {**files, RECORD: encode_json(record.model_dump(mode="json"))})
        if folder.exists() and folder.suffix:
            set_aside(folder)
        elif folder.exists():
            set_aside(outgoing)
            folder.rename(outgoing)
        fresh.rename(folder)
    if not folder.suffix:
        set_aside(outgoing)


def set_aside(folder: Path) -> None:
    if folder.exists():
        stamp = timestamp().replace(":", "")
        folder.rename(folder.with_suffix(f"{SUPERSEDED}{stamp}-{uuid.uuid4().hex[:8]}"))


def list_superseded(report: Path, name: object) -> set[Path]:
    return set(report.glob(f"capture/{name}{SUPERSEDED}*"))


def discard(folder: Path) -> None:
    """Renamed first, so that a kill cannot leave half a capture."""
    shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}.tmp")))
