"""Write the site's pages to disk, as they are drawn."""

import os
import sys
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context, parent_process
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import cast

from kpibook.views.site.pages import Pages

_MOST_FORKS = 4
"""Each takes about 0.4 GiB."""
_inherited: list[Pages] = []
"""The batches of `write_in_forks`. A generator cannot be sent to a process, but a fork has it."""


def holds(path: Path, data: bytes) -> bool:
    return path.exists() and path.read_bytes() == data


def write_pages(results: Path, pages: Pages, force: bool) -> int:
    """Writes are not atomic, as there are thousands. A file that was cut short is rewritten."""
    written = 0
    for name, data in pages:
        if force or not holds(results / name, data):
            (results / name).parent.mkdir(parents=True, exist_ok=True)
            (results / name).write_bytes(data)
            written += 1
    return written


def write_in_forks(results: Path, batches: list[Pages], force: bool) -> int:
    """Draw and write batches of pages on several cores, wherever it is safe to fork.

    If a fork is killed, as for want of memory, this process draws the batches one by one.
    """
    if sys.platform == "linux" and threading.active_count() == 1:
        _inherited[:] = batches
        forks = min(len(os.sched_getaffinity(0)), _MOST_FORKS)
        pool = ProcessPoolExecutor(forks, get_context("fork"), _end_with_parent)
        with suppress(BrokenExecutor), pool:
            return sum(pool.map(partial(_write_inherited, results, force), range(len(batches))))
    return sum(write_pages(results, pages, force) for pages in batches)


def _end_with_parent() -> None:
    """A pool's fork would otherwise wait for ever once the run has been killed."""

    def wait() -> None:
        cast(BaseProcess, parent_process()).join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _write_inherited(results: Path, force: bool, number: int) -> int:
    return write_pages(results, _inherited[number], force)
