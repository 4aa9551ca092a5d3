"""Write the site's pages to disk, as they are drawn."""

import os
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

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
    """Draw and write batches of pages on several cores, wherever it is safe to fork."""
    if sys.platform != "linux" or threading.active_count() > 1:
        return sum(write_pages(results, pages, force) for pages in batches)
    _inherited[:] = batches
    forks = min(len(os.sched_getaffinity(0)), _MOST_FORKS)
    with ProcessPoolExecutor(forks, get_context("fork")) as pool:
        return sum(pool.map(partial(_write_inherited, results, force), range(len(batches))))


def _write_inherited(results: Path, force: bool, number: int) -> int:
    return write_pages(results, _inherited[number], force)
