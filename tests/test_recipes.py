"""The recipes of docs/design.md, each tried on a copy of the code."""

import shutil
import tarfile
from pathlib import Path

import pytest

from kpibook.bundled import ROOT
from support.commands import shell
from support.reports import cells, read

DATE = "2026-08-03"
RUN_EACH = """
import shlex, sys
from kpibook.cli.main import app
for command in sys.argv[1:]:
    assert not app(shlex.split(command), standalone_mode=False), command
"""
METRIC = """
    Metric(
        name="continuity",
        code="C4",
        kind="days",
        source="archive",
        long_name="Continuity",
        meaning="Days on which any data arrived",
        colour="#7b2d8e",
    ),
]
METRICS ="""
SCORER = """
def score_days(metric, weekly, key, terms):
    days = weekly.delivery_detail.get(key, {}).get("days_with_data")
    if days is None:
        return {"reason": weekly.why_no_bytes}
    return {"value": round(100 * days / 7, 1), "reason": "measured"}


SCORERS = {"days": score_days, """


class Branch:
    """A copy of the code, whose commands all run in one process."""

    def __init__(self, folder):
        self.folder = folder
        for part in ("workflow", "notebooks", "config", "envs", "profiles", ".github"):
            shutil.copytree(ROOT / part, folder / part)
        (folder / "results").mkdir()
        for name in ("Snakefile", "results/README.md"):
            shutil.copy2(ROOT / name, folder / name)

    def edit(self, name, old, new):
        path = self.folder / "workflow/kpibook" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run(self, *commands):
        code = str(self.folder / "workflow")
        return shell("python", "-c", RUN_EACH, *commands, PYTHONPATH=code, KPIBOOK_WARM=None)


@pytest.fixture
def branch(tmp_path_factory):
    return Branch(tmp_path_factory.mktemp("branch"))


@pytest.fixture
def verify_stored(demo):
    """The commands that verify a packet of today's release, and 0.2.0's of every origin."""
    with tarfile.open(ROOT / "tests/data/packets-0.2.0.tar.xz") as archive:
        archive.extractall("old", filter="data")
    packets = [
        *Path("old/results/published").glob("fy-2026/*"),
        *Path("old/results/published").glob("2026-06-29/*"),
        *(demo / "results/published").glob(f"{DATE}/*.zip"),
    ]
    assert len(packets) == 4
    return [f"verify {packet}" for packet in packets]


def test_new_words_styles_and_date_stamps_leave_every_stored_packet_verified(branch, verify_stored):
    branch.edit("views/templates/drivers.html", "Where the points went", "What cost the most")
    branch.edit("views/templates/styles/base.css", ":root {", "/* Colours. */ :root {")
    branch.edit("model/instruments.py", '"pH sensor"', '"acidity sensor"')
    branch.edit("record/document.py", "no figure here describes", "nothing here is about")
    branch.edit("scoring/verdicts.py", "of its bytes arrived", "of its data came")
    # This stamp would give another day to every file whose name has an address in it.
    branch.edit("model/layout.py", "DATE_STAMPS = (", 'DATE_STAMPS = ("_%Y_", ')
    printed = branch.run(*verify_stored, f"restore {verify_stored[1].split()[1]} restored")
    assert printed.count("Verified: ") == len(verify_stored)


def test_a_fourth_metric_is_scored_and_shown_and_the_older_reports_still_open(
    branch, verify_stored, demo, copy_here
):
    copy_here(demo)
    [before] = Path("results/published", DATE).glob("*/")
    branch.edit("model/metrics.py", "\n]\nMETRICS =", METRIC)
    branch.edit("scoring/cells.py", "\nSCORERS = {", SCORER)
    older = f"{DATE}/{before.name}"
    printed = branch.run(
        *verify_stored,
        f"run --date {DATE}",
        f"explain FLORTD903 2026-07-20 --date {older}",
        f"alerts --date {older}",
        f"diff {older} {DATE}",
        "summary fy-2026-q3",
    )
    # The demo's fluorometer sends nothing from 15 to 17 July, so on 4 days of that week's 7.
    assert cells("SY03RISE-SF03A-3B-FLORTD903", "continuity")[-4:] == [100, 57.1, 100, 100]
    assert "C4 Continuity" in printed
    folder = Path("results", DATE)
    for name in ("index.html", "kpi_notes.md", "../index.html"):
        assert "C4" in (folder / name).read_text()
    assert (folder / "kpi_heatmap_continuity.png").exists()
    assert read(folder / "kpi.csv").iloc[:, :-1].equals(read(before / "data/kpi.csv"))
