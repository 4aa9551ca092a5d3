"""The real DAG, with real kernels: what runs, and when a source is read."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import nbformat
import pytest
from selectolax.lexbor import LexborHTMLParser

from kpibook.bundled import ROOT
from support.commands import environment, list_planned, shell
from support.observatory import CAMERA, CTD, DATE, add_row
from support.reports import cells, snapshot
from support.servers import running, wait_for

STAGES = ["crawl_archive", "score_qartod", "compute_kpi", "reconcile", "report", "evidence"]
SEALING = {"seal", "front_door"}
REPORT = Path("results", DATE)


def kept():
    return snapshot(REPORT / "capture") | snapshot(Path("results/published"))


def test_the_demo_leaves_each_stage_as_an_account_with_tables_or_plots(demo):
    for stage in ["crawl_baseline", *STAGES]:
        notebook = nbformat.read(demo / REPORT / f"notebooks/{stage}.ipynb", 4)
        code = [cell for cell in notebook.cells if cell.cell_type == "code"]
        page = (demo / REPORT / f"notebooks/{stage}.html").read_text()
        assert all(cell.execution_count for cell in code)
        assert {out.output_type for cell in code for out in cell.outputs} <= {
            "execute_result",
            "stream",
        }
        assert "Warning" not in page
        assert re.search("<table|<dl", page)
        assert "Synthetic data" in page
        assert not re.search(r"""(src|href)=["'](https?:)?//|@import""", page)
    assert (demo / REPORT / "capture/archive/attempt-1.ipynb").exists()


def test_a_git_clone_with_results_reads_no_source_and_keeps_its_checksums(
    demo, copy_here, snakemake
):
    copy_here(demo)
    git = [
        "git",
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "core.autocrlf=true",
    ]
    for command in (
        ["init"],
        ["add", "--all", ":!synthetic"],
        ["commit", "-m", "Results"],
        ["clone", ".", "clone"],
    ):
        shell(*git, *command)
    before = kept()
    os.chdir("clone")  # It has neither the catalog nor the stores, and the archive's port is shut.
    assert not Path(REPORT, "index.html").exists()
    snakemake("--config", "date=20260803")
    assert Path(REPORT, "index.html").exists()
    assert kept() == before
    assert "Nothing to be done" in snakemake()


def test_an_edit_rebuilds_only_what_depends_on_it(demo, copy_here, would_run):
    copy_here(demo)
    assert would_run() == set()
    (REPORT / "kpi_heatmap_science.png").unlink()
    assert would_run() == {"report", "evidence"} | SEALING

    status = Path("config/instrument_status.csv")
    was = status.stat()
    add_row("instrument_status", "*-FLORT*,failed,2026-07-13,2026-07-20,,")
    os.utime(status, (was.st_atime, was.st_mtime))  # As when an older copy is put back.
    assert would_run() == {*STAGES[2:], *SEALING}


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("notebooks/reconcile.ipynb", STAGES[3:]),
        ("workflow/kpibook/weeks.py", ["prepare", *STAGES, "ask_witnesses"]),
    ],
)
def test_an_edit_to_the_code_counts_as_a_change(
    demo, copy_here, tmp_path_factory, edited, expected
):
    copy_here(demo)
    checkout = tmp_path_factory.mktemp("checkout")
    for part in ("workflow", "notebooks", "envs"):
        shutil.copytree(ROOT / part, checkout / part)
    shutil.copy2(ROOT / "Snakefile", checkout)
    was = (checkout / edited).stat()
    (checkout / edited).write_text((checkout / edited).read_text() + "\n")
    os.utime(checkout / edited, (was.st_atime, was.st_mtime))
    printed = shell("snakemake", "-c1", "--dry-run", PYTHONPATH=str(checkout / "workflow"))
    assert list_planned(printed) == {*expected, *SEALING}


def test_deleting_or_forcing_every_output_loses_nothing_and_reads_no_source(
    demo, copy_here, kpibook
):
    copy_here(demo)
    shutil.rmtree("synthetic")
    before, table = kept() | snapshot(Path("config")), (REPORT / "kpi.csv").read_bytes()
    kpibook("run", "--delete-all-output")
    assert not (REPORT / "kpi.csv").exists()
    kpibook("run", "--forceall")
    assert (kept() | snapshot(Path("config")), (REPORT / "kpi.csv").read_bytes()) == (before, table)


@pytest.mark.long
def test_an_incomplete_run_seals_what_it_has_and_the_next_fetches_only_what_failed(site):
    site.faults["CAMDSB901/2026/07/22/"] = 500
    printed = shell("kpibook", "run")
    assert f"archive, HTTP 500: {CAMERA}" in printed
    assert "Error in rule" not in printed
    assert cells(CAMERA, "technical") == [100, "unobserved", 100]
    for page in [REPORT / "index.html", *(REPORT / f"notebooks/{stage}.html" for stage in STAGES)]:
        assert "Incomplete: 1 instrument could not be measured" in page.read_text()
    assert f"HTTP 500: {CAMERA}" in (REPORT / "notebooks/evidence.ipynb").read_text()

    site.faults.clear()
    site.requests.clear()
    shutil.rmtree("zarr")
    # Two at once: the second waits, and then finds nothing to do.
    runs = [subprocess.Popen(["kpibook", "run"], env=environment()) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert [path[-12:] for path in site.requests] == ["/2026/07/22/"]
    assert cells(CAMERA, "technical") == [100, 100, 100]
    entry = json.loads(Path("results/published/manifest.json").read_text())["periods"][DATE]
    assert [revision["complete"] for revision in entry["revisions"]] == [False, True]
    assert "Incomplete" not in (REPORT / "notebooks/score_qartod.html").read_text()
    receipts = [path.read_text() for path in Path("results/receipts").glob(f"*/*/{CAMERA}.html")]
    said = {("has been replaced" in page, "has lost data that" in page) for page in receipts}
    assert said == {(True, True), (False, False)}


@pytest.mark.parametrize("command", ["crawl_archive", "crawl_science"])
def test_a_kill_during_a_refresh_loses_no_capture_and_leaves_no_lock(scored, site, run, command):
    before, asked = snapshot(REPORT / "capture"), []
    site.faults["/.zmetadata"] = site.faults["/2026/07/22/"] = lambda handler: asked.append(1)
    site.configure(zarr_url=site.url)
    with running([command], env=environment()) as process:
        wait_for(lambda: asked)
        os.killpg(process.pid, signal.SIGKILL)
    assert snapshot(REPORT / "capture") == before
    run("compute_kpi")
    assert (cells(CTD, "technical"), cells(CTD, "science")) == ([100, 85.7, 100], [100, 100, 90])


def test_every_slip_is_told_at_once_before_any_crawl(site, kpibook):
    add_row("instrument_status", f"{CTD},broken,,,,")
    add_row("instrument_overrides", f"{CTD[:-1]}2,,,100,,,")
    lines = kpibook("run", status=1).splitlines()
    assert [line.split()[0] for line in lines] == [
        "2",
        "config/instrument_status.csv:2:",
        "config/instrument_overrides.csv:3:",
    ]
    assert site.requests == []


def test_a_broken_catalog_is_told_before_any_crawl(site, kpibook):
    Path("catalog.csv").write_text(f"refDes,zarrFile\n{CTD},\n{CTD},\n")
    assert kpibook("run", status=1) == f"catalog.csv:3: {CTD} is on line 2 too. Delete one row.\n"
    assert "started but not sealed" in kpibook("health", status=1)
    assert site.requests == []


def test_an_archive_that_is_down_ends_the_run_with_one_message_and_a_failed_notebook(site):
    site.faults["/"] = 503
    site.configure(archive_url=site.url.replace("//", "//user:hunter2@"))
    [line] = shell("kpibook", "run", status=1).splitlines()
    assert line.startswith("The archive is down")
    assert line in (REPORT / "notebooks/crawl_archive.ipynb").read_text()
    page = LexborHTMLParser((REPORT / "notebooks/crawl_archive.html").read_bytes())
    assert f"This stage failed{line}" in page.css_first("#findings").text()
    assert [heading.text() for heading in page.css(".prose h2")] == ["1. Get the listings"]
    assert not [path for path, data in snapshot(Path("results")).items() if b"hunter2" in data]


def test_a_scan_waits_for_the_crawl_only_in_a_first_report(sealed, kpibook):
    def plan_scan(day):
        printed = kpibook("run", "--date", day, "--dry-run")
        return re.search(r"rule score_qartod:.*?crawls=(\d)", printed, re.DOTALL)[1]

    assert [plan_scan("2026-07-27"), plan_scan("2026-08-10")] == ["1", "0"]


def test_the_slurm_profile_plans_the_same_jobs_with_their_resources(site, kpibook, run):
    kpibook("init")
    # There is no cluster here. In a dry run Snakemake still loads the executor's plugin.
    printed = run("snakemake", "--profile", "profiles/slurm", "--dry-run")
    assert set(re.findall(r"^rule (\w+):", printed, re.MULTILINE)) >= set(STAGES)
    assert re.search(
        r"rule score_qartod:.*?threads: 4\s+resources: [^\n]*mem_mb=2300", printed, re.DOTALL
    )
    assert site.requests == []
