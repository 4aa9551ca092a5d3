"""Durable writes and checksums."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def sha256_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: object) -> str:
    """The SHA-256 of a value's canonical JSON."""
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":"), default=str).encode())


def encode_json(value: object) -> bytes:
    return (json.dumps(value, indent=2, default=str, allow_nan=False) + "\n").encode()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def list_files(folder: Path) -> dict[str, Path]:
    """Every file below a folder, by its sorted relative POSIX name."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return dict(sorted((path.relative_to(folder).as_posix(), path) for path in found))


def read_all(folder: Path) -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in list_files(folder).items()}


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")


def write_atomic(path: Path, data: bytes, like: os.stat_result | None = None) -> None:
    """Replace a file so that a kill or a full disk leaves the old bytes or the new, never a mix.

    It gets the mode of `like`, and as far as is allowed its owner and group.
    """
    scratch = _scratch_beside(path)
    try:
        with scratch.open("wb") as file:
            if like:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
                os.fchmod(file.fileno(), like.st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_in_place(path: Path, data: bytes) -> None:
    """Replace a file that people keep. A symbolic link stays one, and the file keeps its mode."""
    write_atomic(path.resolve(), data, path.stat() if path.exists() else None)


def write_all(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        write_atomic(folder / name, data)


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A hidden folder beside `target`, to fill and then rename. What is not renamed is removed."""
    scratch = _scratch_beside(target)
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def sweep_scratch(folder: Path) -> None:
    """Remove what a killed writer left in a folder. The caller holds the folder's lock."""
    for path in folder.glob(".*.tmp"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
