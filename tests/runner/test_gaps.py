"""A gap is sealed and disclosed, and only a source that is down fails a run."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from kpibook.errors import UserError
from kpibook.extras.funder.handover import require_ready
from kpibook.model.tables import ALERTS
from kpibook.record.manifest import Manifest
from kpibook.record.report import Report
from kpibook.scoring.means import find_range
from support.observatory import CAMERA, CTD, DATE, OBS, home
from support.reports import cells
from support.rules import derive, reconcile

REPORT = Path("results", DATE)
DAY = "CAMDSB901/2026/07/22/"


def count_revisions():
    entry = Manifest.read(Path("results/published")).periods.get(DATE)
    return len(entry.revisions) if entry else 0


def test_a_gap_is_sealed_with_its_range_and_a_later_run_fetches_only_that(site, kpibook):
    """In that week the CTD has 85.7 and the seismometer 100, so the mean is 62 or 95."""
    site.faults[DAY] = 500
    printed, bounds = kpibook("run"), "between 87.3% and 98.3%"
    assert f"C1: 1 weekly score could not be measured, so the figure lies {bounds}." in printed
    assert f"archive, HTTP 500: {CAMERA}" in printed
    note = (REPORT / "kpi_notes.md").read_text()
    assert "C1 and C3 could not be measured for a " in note
    assert "(CAMDSB901) in the week to 2026-07-27." in note
    assert (REPORT / "index.html").read_text().count(bounds) == 2  # C1 and C3.
    for text in (note, Path("results/index.html").read_text(), kpibook("summary")):
        assert bounds in text
    site.requests.clear()
    kpibook("run")
    assert ({*site.requests}, count_revisions()) == ({f"/{home(CAMERA)}/2026/07/22/"}, 1)


def test_a_range_counts_a_week_that_has_no_score_at_all():
    rows = [("a", 90.0, "measured"), ("a", None, "excluded"), ("b", None, "unobserved")]
    frame = pd.DataFrame(rows, columns=["week", "value", "reason"]).assign(metric="science")
    assert (find_range(frame, "science"), find_range(frame[:2], "science")) == ((45, 95), None)


def test_what_failed_is_tried_once_more_in_the_same_run(site):
    def refuse_once(handler):
        del site.faults[DAY]
        handler.reply(403)

    site.faults[DAY] = refuse_once
    assert derive().document.complete
    assert len(site.requests) == len(set(site.requests)) + 1


@pytest.mark.parametrize(
    "command", [("kpibook", "run"), ("snakemake", "--cores", "1"), ("kpibook", "backfill", DATE)]
)
def test_with_the_stores_down_c1_and_c3_are_sealed_and_the_run_fails(site, run, command):
    run("kpibook", "init")
    shutil.rmtree("zarr/ctd")
    printed = run(*command, status=1)
    assert printed.count("1 of 1 instrument could not be observed in the zarr stores") == 1
    assert f"the store does not exist: {CTD}" in printed
    assert (count_revisions(), cells(CTD, "technical")) == (1, [100, 85.7, 100])
    assert Path("results/index.html").exists()


@pytest.mark.parametrize(("stores", "status"), [("ctd", 0), ("gone", 1)])
def test_a_source_is_down_only_if_over_half_of_its_instruments_are_unobserved(
    site, run, stores, status
):
    """The seismometer's C2 is excluded, so its store counts on neither side."""
    Path("catalog.csv").write_text(f"refDes,zarrFile\n{CTD},{stores}\n{CAMERA},late\n{OBS},ctd\n")
    derive()
    assert CAMERA in run("compute_kpi", status=status)


def test_with_the_archive_down_nothing_is_sealed_unless_that_is_allowed(site, kpibook):
    site.faults |= {DAY: 500, "CTDPFB901/": 500}
    assert "2 of 2 instruments could not be observed" in kpibook("run", status=1)
    assert count_revisions() == 0
    shutil.rmtree(REPORT)
    site.faults = {"/": 503}
    kpibook("run", "--allow-incomplete")
    assert (count_revisions(), cells(CTD, "technical")) == (1, ["unobserved"] * 3)


@pytest.mark.parametrize(
    ("rule", "said"), [("gap", "acknowledge --date"), ("stopped", "has no alerts for them")]
)
def test_a_gap_that_nobody_has_acknowledged_is_not_ready_to_hand_over(site, rule, said):
    site.faults[DAY] = 500
    alert = dict.fromkeys(ALERTS.columns, "") | {"id": "a1", "rule": rule, "instruments": CAMERA}
    alert |= {"first_week": "2026-07-27", "last_week": "2026-07-27"}
    alert |= {"rank": 1, "rule_version": 1, "weeks": 1, "severity": 1.0}
    (reconcile() / ALERTS.file).write_bytes(ALERTS.encode(ALERTS.frame([alert.values()])))
    with pytest.raises(UserError, match=f"(?s)between 87.3% and 98.3%.*{said}"):
        require_ready(Report(REPORT), [])
