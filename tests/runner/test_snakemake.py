"""The workflow as a Snakemake user meets it."""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import psutil
import pytest

from kpibook.errors import UserError
from kpibook.record.report import Report
from kpibook.runner.evidence import require_replays
from kpibook.runner.stage import Stage
from support.commands import environment
from support.observatory import CAMERA, CTD, DATE, OBS, WEEKS, add_row
from support.quick import build, find_packet, make, score
from support.reports import cells, read, snapshot
from support.servers import running
from support.steps import LATER, build_next_day

REPORT = Path("results", DATE)


@pytest.fixture
def folder(site, kpibook):
    kpibook("init")
    return site


def test_a_file_follows_a_change_of_settings_and_no_source_is_read(
    scored, folder, snakemake, would_run
):
    folder.requests.clear()
    folder.configure(ignore=["*20260714T*"])
    snakemake(REPORT / "kpi.csv")
    assert (cells(CTD, "technical"), folder.requests) == ([85.7, 85.7, 100], [])
    assert would_run(REPORT / "kpi.csv") == set()
    assert would_run(REPORT / "kpi.csv", "--config", "ignore=[]") == {
        "crawl_archive",
        "compute_kpi",
    }


def test_files_of_other_dates_and_a_periods_page_come_in_one_run(share, folder, snakemake):
    share(build, build_next_day)
    folder.configure(date="2026-07-20")
    add_row("instrument_status", f"{CAMERA},failed,2026-07-13,,,")
    snakemake(REPORT / "kpi.csv", f"results/{LATER}/cells.csv", "results/2026-07/index.html")
    for name in (DATE, LATER):
        assert cells(CAMERA, "technical", f"results/{name}") == ["failed"] * 3
    assert "July 2026" in Path("results/2026-07/index.html").read_text()
    assert not Path("results/2026-07-20").exists()


def test_dates_are_sealed_in_order_and_a_period_waits_for_them(site, kpibook):
    names = ["2026-08", LATER, DATE]
    kpibook("run", *(f"results/{name}/sealed.json" for name in names), "results/index.html")
    assert Report(Path("results", LATER)).context["compared_with"]["name"] == DATE
    assert set(read("results/2026-08/sources.csv").report) == {LATER}
    assert all(name in Path("results/index.html").read_text() for name in names)
    assert "Nothing to be done" in kpibook("run", f"results/{LATER}/sealed.json")


@pytest.mark.parametrize("flag", ["--dry-run", "--dag", "--summary", "--lint"])
def test_looking_writes_nothing_and_waits_for_no_lock(sealed, folder, flag, snakemake, monkeypatch):
    add_row("instrument_status", f"{CAMERA},failed,2026-07-13,,,")
    rows = [f"{refdes},{week},1" for refdes in (CAMERA, CTD, OBS) for week in WEEKS]
    Path("results", LATER).mkdir()
    Path("results", LATER, "weekly_delivery.csv").write_text(
        "\n".join(["refDes,week,delivered_bytes", *rows])
    )
    folder.requests.clear()
    before = sorted(Path("results").rglob("*")), snapshot(Path("results"))
    monkeypatch.setattr("kpibook.files.take_lock", lambda *_: pytest.fail("It took a lock."))
    printed = snakemake(
        *(f"results/{day}/sealed.json" for day in (DATE, LATER, "2026-08-05")), flag
    )
    assert (sorted(Path("results").rglob("*")), snapshot(Path("results"))) == before
    assert folder.requests == []
    assert re.search(
        {
            "--dry-run": "adopt weekly_delivery.csv|Missing output files: results/2026-08-04",
            "--dag": r'label = "compute_kpi',
            "--summary": rf"{DATE}/kpi.csv\t.*\tcompute_kpi\t.*update pending",
            "--lint": "good condition",
        }[flag],
        printed,
    )


def build_with_climatology():
    build(decompose=True)


def test_deleting_the_jobs_notes_and_a_table_loses_no_climatology(share, folder, snakemake):
    share(build_with_climatology)
    first = find_packet(DATE)
    table = (REPORT / "kpi.csv").read_bytes()
    shutil.rmtree(REPORT / ".jobs")
    (REPORT / "daily_delivery.csv").unlink()
    folder.requests.clear()
    snakemake()
    assert (REPORT / "kpi.csv").read_bytes() == table
    assert read(REPORT / "weekly_science.csv").pct_climatology.tolist() == ["100.0"] * 3
    assert (REPORT / "daily_delivery.csv").exists()
    assert (list(first.parent.glob("*/")), folder.requests) == ([first], [])


@pytest.mark.parametrize("lost", ["weekly_*", "*.*", "*"])
def test_climatology_is_remembered_as_long_as_anything_of_the_date_is_left(share, lost):
    share(build_with_climatology)
    first = find_packet(DATE)
    shutil.rmtree(REPORT / ".jobs")
    for path in REPORT.glob(lost):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert build() == first


def test_until_and_forcerun_choose_the_jobs_that_they_name(demo, copy_here, would_run):
    copy_here(demo)
    assert would_run("--forcerun", "compute_kpi", "--until", "reconcile") == {
        "compute_kpi",
        "reconcile",
    }
    assert would_run("--forcerun", "seal") == {"evidence", "seal", "front_door"}


def test_a_refresh_fires_each_time_that_it_is_asked_for_and_not_when_it_is_dropped(
    scored, site, kpibook
):
    for _ in range(2):
        site.requests.clear()
        score(refresh=True)
        assert site.requests
    assert "Nothing to be done" in kpibook("run", REPORT / "kpi.csv")


def test_snakemakes_report_holds_the_heatmaps_and_tables(demo, copy_here, snakemake):
    copy_here(demo)
    snakemake("--report", "report.zip")
    with zipfile.ZipFile("report.zip") as archive:
        held = {Path(name).name: archive.read(name) for name in archive.namelist()}
    for name in ("kpi_heatmap_science.png", "kpi_pivot_technical.csv", "summary.csv"):
        assert held[name] == (REPORT / name).read_bytes()


def test_a_file_that_snakemake_has_no_record_of_is_not_taken_on_trust(scored):
    """As in a clone of a folder whose config was edited after its last build."""
    shutil.rmtree(".snakemake")
    add_row("instrument_status", f"{CAMERA},failed,2026-07-13,,,")
    os.utime("config/instrument_status.csv", (0, 0))
    score()
    assert cells(CAMERA, "technical") == ["failed"] * 3


def test_the_profile_of_an_older_working_folder_hides_no_change(scored, folder, would_run):
    Path("profiles/default/config.yaml").write_text("nolock: true\nrerun-triggers: mtime\n")
    assert would_run(REPORT / "kpi.csv", "--config", "refresh=true") >= {"crawl_archive"}


@pytest.mark.parametrize("text", [None, b"", "ignore: []".encode("utf-16")])
def test_a_settings_file_that_snakemake_could_not_read_is_no_obstacle(drawn, text):
    path = Path("config/config.yaml")
    path.unlink() if text is None else path.write_bytes(text)
    assert build(may_read=[]).is_dir()


def test_a_placed_table_is_no_output(site, kpibook):
    REPORT.mkdir(parents=True)
    rows = [f"{refdes},{week},1" for refdes in (CAMERA, CTD, OBS) for week in WEEKS]
    (table := REPORT / "weekly_delivery.csv").write_text(
        text := "\n".join(["refDes,week,delivered_bytes", *rows])
    )
    kpibook("run", "--delete-all-output")
    assert "only copy" in kpibook(
        "run", "--delete-all-output", "--config", "refresh=true", status=1
    )
    assert "no archive receipts" in kpibook("run", table, "--forceall", status=1)
    assert table.read_text() == text


def test_a_table_that_was_edited_after_its_job_is_not_sealed(drawn):
    path = REPORT / "summary.csv"
    was, computed = path.stat(), path.read_bytes()
    path.write_bytes(computed.replace(b"technical,98", b"technical,99"))
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    with pytest.raises(UserError, match=r"summary.csv:2 has .*99"):
        require_replays(Stage.open(DATE))
    assert (build() / "data/summary.csv").read_bytes() == computed


def test_touch_hides_no_edit(scored, folder, snakemake):
    add_row("instrument_overrides", f"{CTD},,,50,,,a trial")
    snakemake(REPORT / "kpi.csv", "--touch")
    folder.requests.clear()
    score()
    assert (cells(CTD, "technical"), folder.requests) == ([50, 50, 50], [])


def test_results_that_were_put_back_are_not_taken_for_those_that_snakemake_made(scored):
    shutil.copytree("results", "earlier")
    add_row("instrument_status", f"{CAMERA},failed,2026-07-13,,,")
    score()
    shutil.rmtree("results")
    shutil.copytree("earlier", "results", copy_function=shutil.copyfile)
    score()
    assert cells(CAMERA, "technical") == ["failed"] * 3


def test_a_notebook_that_was_saved_by_hand_is_not_sealed(site):
    Path("config/original_expected.csv").unlink()
    make(DATE, "index.html")
    for path in REPORT.glob("notebooks/*.ipynb"):
        path.write_text(path.read_text().replace("start = None", "start = 'a trial'"))
    sealed = snapshot(build() / "data/notebooks", "*.ipynb")
    assert not [name for name, data in sealed.items() if b"a trial" in data]
    assert Path("score_qartod.ipynb") in sealed


def test_the_front_door_alone_builds_no_report(sealed, site, kpibook):
    site.configure(date=LATER)
    kpibook("run", "front_door")
    assert [path.name for path in Path("results").glob("2*")] == [DATE]


def test_a_job_that_is_killed_is_told_of(site):
    def kill_the_job(handler):
        job = next(
            child
            for child in psutil.Process(run.pid).children(True)
            if "kpibook.runner" in child.cmdline()
        )
        for process in [job, *job.children()]:
            process.kill()

    site.faults["/2026/07/22/"] = kill_the_job
    with running(["crawl_archive"], env=environment(), stderr=subprocess.PIPE, text=True) as run:
        assert "A job was killed" in run.stderr.read()
