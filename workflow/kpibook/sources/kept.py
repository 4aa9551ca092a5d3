"""A folder in `capture/`. It is replaced whole or not at all, and read only if it is whole."""

import shutil
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from kpibook.errors import UserError, damaged_file
from kpibook.files import encode_json, sha256_file, staging, write_all
from kpibook.weeks import timestamp

Record = TypeVar("Record", bound=BaseModel)

RECORD = "capture.json"
OUTGOING = ".outgoing"
"""The suffix of a capture in the moment that it is being replaced."""
SUPERSEDED = ".superseded-"
"""The suffix of a capture that is kept because it holds something that its successor lacks."""


def read_record(model: type[Record], folder: Path, caches: Collection[str] = ()) -> Record | None:
    """`model` has a `folder`, and the `sha256` of each file. A damaged cache is left out."""
    if not folder.is_dir():
        return None
    try:
        record: Any = model.model_validate_json((folder / RECORD).read_bytes())
    except (OSError, ValidationError):
        raise UserError(
            f"{folder / RECORD} is missing, damaged, or from a newer kpibook. Restore it from "
            "git, or move that folder away to have it restored from its packet or read anew."
        ) from None
    record.folder = folder
    for name, checksum in list(record.sha256.items()):
        path = folder / Path(name).name
        if not path.is_file() or sha256_file(path) != checksum:
            if name not in caches:
                raise damaged_file(path)
            del record.sha256[name]
    return record  # type: ignore[no-any-return]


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
