"""How a job or a kernel starts: soon, and without the user's own settings for Python."""

import atexit
import gc
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import chdir
from importlib import import_module

from kpibook.bundled import NOTEBOOKS, PACKAGE

_LONGEST_FOLDER = 70
"""A socket's whole path holds about 100 bytes, and clusters often set a longer TMPDIR."""
_FIRST_STAGE = """
    kpibook.runner.jobs ipykernel.kernelapp ipykernel.debugger pandas papermill kpibook.views.show
    kpibook.runner.evidence kpibook.views.plots matplotlib.backends.backend_agg
"""
_LATER_STAGES = "kpibook.runner.reconcile kpibook.views.files kpibook.runner.site openpyxl"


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


def warm_up() -> Iterator[object]:
    """The warm process's steps while it waits, in the order in which the jobs will need them."""
    trim_overhead()
    import_plain_matplotlib()
    yield from map(import_module, _FIRST_STAGE.split())
    yield import_module("kpibook.views.html").compile_templates()
    pages = import_module("kpibook.views.stage_pages")
    for path in NOTEBOOKS.glob("*.ipynb"):  # This compiles their schema and highlights their code.
        yield import_module("nbformat").read(path, as_version=4)
        yield pages.draw_stage_page(path.read_bytes(), "report", "all", None, (), ())
    yield from map(import_module, _LATER_STAGES.split())
    yield import_module("kpibook.runner.packing").describe_versions()


_USERS_OWN = ("PYTHONSTARTUP", "PYTHONWARNINGS", "PYTHONDEVMODE", "PYTHONINSPECT", "JUPYTER")
"""The starts of variables' names. zarr's and dask's settings are dealt with where they are used."""
_OURS = {
    "JUPYTER_PREFER_ENV_PATH": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # With an arena for each of its many threads, a scan would keep a gigabyte that it has freed.
    "MALLOC_ARENA_MAX": "2",
}


def make_plain_environment() -> dict[str, str]:
    """The environment variables of a job or a kernel."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_USERS_OWN)}
    return kept | _OURS


def import_plain_matplotlib() -> None:
    """Import matplotlib with its own defaults. It looks for a matplotlibrc only at that moment."""
    os.environ.update(MATPLOTLIBRC=os.devnull, MPLBACKEND="agg")
    with chdir(PACKAGE):  # A file in the current folder would beat the variable.
        import_module("matplotlib")
