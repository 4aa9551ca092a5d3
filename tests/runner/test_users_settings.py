"""Nothing of the user's own, in the working folder or at home, changes or stops a report."""

import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import nbformat
import pytest
from PIL import Image

from kpibook.files import write_all
from support.commands import shell
from support.observatory import DATE

REPORT = Path("results", DATE)
STOP = b"raise SystemExit('This file was run.')"
MATPLOTLIBRC = "text.usetex: True\nfigure.facecolor: red\n"
HOME = {
    ".config/matplotlib/matplotlibrc": MATPLOTLIBRC.encode(),
    ".config/dask/dask.yaml": b"scheduler: processes\noptimization: {fuse: {delayed: true}}",
    ".config/zarr/zarr.yaml": b"default_zarr_format: 2\ncodec_pipeline: {path: not.Installed}",
    ".ipython/profile_default/startup/mine.py": STOP,
    ".local/share/jupyter/nbconvert/templates/base/display_priority.j2": b"Mine",
    "startup.py": b"import matplotlib; matplotlib.rc('figure', facecolor='red')",
}


@pytest.fixture
def variables(demo, copy_here):
    """The demo's folder, with a file of the user's in place of every module, and such a home."""
    copy_here(demo)
    modules = {*sys.stdlib_module_names, *filter(str.isidentifier, packages_distributions())}
    write_all(Path(), {f"{name}.py": STOP for name in modules - {"kpibook"}})
    Path("matplotlibrc").write_text(MATPLOTLIBRC, "utf-16")
    write_all(home := Path("home").resolve(), HOME)
    return {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),  # Listing the fonts again takes seconds.
        "PYTHONSTARTUP": str(home / "startup.py"),
        "MPLBACKEND": "nonesuch",
        "JUPYTER_PREFER_ENV_PATH": "0",
        "JUPYTER_DEFAULT_PROVISIONER_NAME": "nonesuch",
        "TZ": "Asia/Tokyo",
    }


def list_pictures(folder, stage):
    cells = nbformat.read(folder / f"notebooks/{stage}.ipynb", 4).cells
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", ())]
    return [data["image/png"] for data in outputs if "image/png" in data]


def assert_as_in_demo(demo, stage):
    ours, theirs = (folder / f"notebooks/{stage}.html" for folder in (REPORT, demo / REPORT))
    assert ours.read_text().count("<table") == theirs.read_text().count("<table") > 0
    assert ours.stat().st_mtime > theirs.stat().st_mtime
    assert list_pictures(REPORT, stage) == list_pictures(demo / REPORT, stage) != []


def test_snakemake_scans_and_scores_as_it_would_for_anybody(demo, variables):
    again = ["--config", "refresh=true", "may_read=zarr"]
    shell("snakemake", "--cores", "all", REPORT / "kpi.csv", *again, KPIBOOK_WARM=None, **variables)
    assert (REPORT / "report.json").read_bytes() == (demo / REPORT / "report.json").read_bytes()
    assert_as_in_demo(demo, "score_qartod")
    assert_as_in_demo(demo, "compute_kpi")


@pytest.mark.long
def test_so_does_a_command_with_no_warm_process(demo, variables):
    (REPORT / "kpi.csv").unlink()
    shell("compute_kpi", KPIBOOK_WARM="", SNAKEMAKE_PROFILE="nonesuch", **variables)
    assert_as_in_demo(demo, "compute_kpi")


def test_diagnose_draws_its_picture(variables):
    shell("kpibook", "diagnose", "PHSENA903", "--out", "why.png", **variables)
    assert Image.open("why.png").convert("RGB").getpixel((0, 0)) == (255, 255, 255)
