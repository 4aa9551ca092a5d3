"""Locks on a results folder. The system frees them when their holder dies, even by a kill."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

RUN = "run"
"""Held by whatever builds in, or deletes from, the working folders."""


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
        print(f"Waiting for another kpibook that is at work in {results}.", file=sys.stderr)
        lock.acquire()
    return lock


@contextmanager
def hold_lock(results: Path, name: str) -> Iterator[None]:
    lock = take_lock(results, name)
    try:
        yield
    finally:
        lock.release()
