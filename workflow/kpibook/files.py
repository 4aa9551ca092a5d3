"""Durable writes, checksums, and the locks that keep two runs apart."""

import hashlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout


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
    files = (path for path in folder.rglob("*") if path.is_file())
    return dict(sorted((path.relative_to(folder).as_posix(), path) for path in files))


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


RUN = "run"
"""This lock is held by whatever builds in, or deletes from, the working folders."""


def take_lock(results: Path, name: str) -> BaseFileLock:
    """Wait for a lock. One process may take it many times."""
    folder = results / ".locks"
    if not (folder / ".gitignore").exists():
        folder.mkdir(parents=True, exist_ok=True)
        # Here as well as in the working folder's, since `results_dir` may be anywhere.
        with suppress(FileExistsError), (results / ".gitattributes").open("x") as file:
            file.write("* -text\n")
        (folder / ".gitignore").write_text("*\n")
    lock = FileLock(folder.resolve() / f"{name}.lock", is_singleton=True)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        print(f"Waiting for other work in {results} to end.", file=sys.stderr)
        lock.acquire()
    return lock


@contextmanager
def hold_lock(results: Path, name: str) -> Iterator[None]:
    lock = take_lock(results, name)
    try:
        yield
    finally:
        lock.release()


CHECKPOINTS = ".ipynb_checkpoints"


def read_sealed(path: Path, checksum: str) -> bytes | None:
    """A file's bytes, or None if it is missing or has changed.

    git does not keep a file read-only, so JupyterLab may have saved a notebook with its own
    kernel's details. If its cells are the same, the checkpoint made on opening it stands in.
    """
    if not path.is_file():
        return None
    if sha256(data := path.read_bytes()) == checksum:
        return data
    checkpoint = path.parent / CHECKPOINTS / f"{path.stem}-checkpoint.ipynb"
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        if path.suffix == ".ipynb" and (kept := read_sealed(checkpoint, checksum)):
            return kept if _list_cells(kept) == _list_cells(data) else None
    return None


def _list_cells(notebook: bytes) -> list[object]:
    cells = json.loads(notebook)["cells"]
    return [(cell["cell_type"], "".join(cell["source"]), cell.get("outputs")) for cell in cells]
