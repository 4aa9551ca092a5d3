"""Keep the user's own settings for Python and its libraries out of a report."""

import os
from contextlib import chdir
from importlib import import_module

from kpibook.bundled import PACKAGE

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
