"""What makes a process start sooner."""

import atexit
import gc
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module

from kpibook.runner.isolation import import_plain_matplotlib

_LONGEST_FOLDER = 70
"""A socket's whole path holds about 100 bytes, and clusters often set a longer TMPDIR."""
_FIRST_STAGE = """
    kpibook.runner.jobs ipykernel.kernelapp numpy pandas kpibook.views.show kpibook.runner.compute
    kpibook.views.plots matplotlib.backends.backend_agg papermill ipykernel.debugger
    kpibook.views.stage_pages
"""
_LATER_STAGES = """
    kpibook.runner.reconcile kpibook.runner.evidence kpibook.views.files kpibook.runner.site
"""
_READING = "kpibook.sources.zarr.scan xarray kpibook.sources.archive.crawl"


def trim_overhead() -> None:
    """Over a second saved in every process that imports Snakemake or nbformat."""
    # jsonschema builds this optional parser at import, for a format that neither of them uses.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    spare_collections()


def spare_collections() -> None:
    """Imports and tables make millions of objects and no cycles, so collecting them is wasted."""
    gc.set_threshold(100_000, 20, 100)
    # The last collections, on the way out, would walk every object of a thousand modules.
    atexit.register(gc.freeze)


def cancel_timers() -> None:
    """Snakemake leaves a timer running after its last job, which holds the exit for a second."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()


def choose_socket_folder() -> str | None:
    return None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER else "/tmp"


def list_warm_ups() -> list[Callable[[], object]]:
    """What the warm process does while it waits, in the order in which the jobs will need it."""

    def load(names: str) -> list[Callable[[], object]]:
        return [partial(import_module, name) for name in names.split()]

    return [
        trim_overhead,
        import_plain_matplotlib,
        *load(_FIRST_STAGE),
        lambda: import_module("kpibook.views.html").compile_templates(),
        *load(_LATER_STAGES),
        lambda: import_module("kpibook.runner.packing").describe_versions(),
        *load(_READING),
    ]
