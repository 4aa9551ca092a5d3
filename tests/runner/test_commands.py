"""The earlier tool's commands, and kpibook as an installed wheel."""

import shutil
import sys
from pathlib import Path

from kpibook.bundled import ROOT
from support import earlier_tool
from support.commands import shell
from support.cuts import cut_off_before
from support.observatory import CAMERA, CTD, DATE, MIB, OBS, START, WEEKS
from support.reports import cells, read, snapshot

REPORT = Path("results", DATE)


def test_the_five_commands_build_a_report_stage_by_stage(site, run):
    site.configure(start=None, date=None)
    Path("config/original_expected.csv").unlink()
    assert "Run: crawl_archive --date 2026-08-03" in run("compute_kpi", "--date", DATE, status=1)
    run("crawl_archive", "--start", START, "--date", DATE)
    assert "Run: crawl_baseline" in run("compute_kpi", "--date", DATE, status=1)
    with cut_off_before("notebooks/crawl_baseline.html"):
        run("crawl_baseline", "--start", "2026-07-01", "--end", "2026-08-05", status=1)
    assert not Path("config/original_expected.csv").exists()
    run("crawl_baseline", "--start", "2026-07-01", "--end", "2026-08-05")
    assert (
        f"{CTD},20260706,20260802,4,{7 * MIB},7 MiB\r\n".encode()
        in Path("config/original_expected.csv").read_bytes()
    )
    site.configure(start=None, date=None, may_read=[])  # The command overrides that.
    run("crawl_science", "--date", DATE, "--decompose")

    site.requests.clear()
    Path("catalog.csv").unlink()
    long = Path("scratch" * 15).resolve()  # Longer than a socket's path may be.
    long.mkdir()
    shell("plot_kpi", "--metric", "science", "--date", DATE, TMPDIR=str(long))
    assert (
        f"{CTD},2026-08-03,7 MiB,7 MiB,100.0,7 MiB,100.0,90.0,100.0\r\n".encode()
        in (REPORT / "kpi.csv").read_bytes()
    )
    for picture in ("kpi_heatmap_science.png", "kpi_slide.png"):
        assert (REPORT / picture).read_bytes().startswith(b"\x89PNG")
    assert site.requests == []
    assert not Path("results/published").exists()


def test_a_what_if_prints_the_comparison_and_leaves_the_report_alone(scored, run):
    before = snapshot(REPORT)
    Path("my trial.csv").write_text(
        f"refDes,status,start_date,end_date,note\n{CTD},failed,2026-07-20,2026-07-27,trial\n"
    )
    printed = run("compute_kpi", "--status", "my trial.csv")
    # The middle week's mean goes from (85.7 + 100 + 100) / 3 to 100, in one week of three.
    assert "+1.589  the team's settings changed: 1 weekly score" in printed
    assert cells(CTD, "technical", REPORT / "what-if") == [100, "failed", 100]
    assert {
        path: data for path, data in snapshot(REPORT).items() if path.parts[0] != "what-if"
    } == before


def test_placed_tables_stand_in_for_a_capture_and_survive_forceall(site, kpibook):
    old = earlier_tool.check_out(earlier_tool.JULY)
    shutil.copytree(old / "config", "config", dirs_exist_ok=True)
    # kpibook holds a row's date to the week's own Monday, and the earlier tool to its label.
    status = Path("config/instrument_status.csv")
    status.write_text(status.read_text().replace(earlier_tool.FAILED_FROM, "2026-05-25"))
    site.configure(start=None, synthetic=False)
    theirs, ours = old / "reports/2026-07-06", Path("results/2026-07-06")
    ours.mkdir(parents=True)
    shutil.copyfile(theirs / "weekly_delivery.csv", ours / "weekly_delivery.csv")
    kpibook("run", "--date", "2026-07-06", "--forceall")
    assert snapshot(theirs, "*.csv").items() <= snapshot(ours, "*.csv").items()
    assert "not_recorded" in set(read(ours / "cells.csv").reason)
    assert site.requests == []


def test_a_placed_table_with_no_sizes_in_words_gets_its_pages_beside_a_scan(site, run):
    rows = [f"{refdes},{week},1" for refdes in (CAMERA, CTD, OBS) for week in WEEKS]
    REPORT.mkdir(parents=True)
    (REPORT / "weekly_delivery.csv").write_text("\n".join(["refDes,week,delivered_bytes", *rows]))
    run("crawl_science")
    run("kpibook", "run")
    [page] = Path("results/receipts", DATE).glob(f"*/{CTD}.html")
    assert "no list of the archive" in page.read_text()


def test_a_wheel_carries_the_whole_workflow(tmp_path):
    shell(
        "uv",
        "pip",
        "install",
        "--quiet",
        "--python",
        sys.executable,
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "wheel",
        ROOT,
    )
    installed = {"PYTHONPATH": str(tmp_path / "wheel")}
    assert str(tmp_path) in shell(
        "python", "-c", "from kpibook import bundled; print(bundled.ROOT)", **installed
    )
    shell("kpibook", "init", "work", **installed)
    assert "results/** -text" in Path("work/.gitattributes").read_text()
    assert len(list(Path("work/.github/workflows").iterdir())) == 2
    assert {"Dockerfile", "prefect.yaml", "update_flow.py"} < {
        p.name for p in Path("work").iterdir()
    }
    printed = shell("snakemake", "--dry-run", "--config", f"date={DATE}", cwd="work", **installed)
    assert f"{tmp_path}/wheel/kpibook/_bundled/notebooks/crawl_baseline.ipynb" in printed


def test_a_demo_that_was_cut_off_is_not_taken_for_somebodys_folder(kpibook):
    for pattern in ("config.yaml", "instrument_status.csv", "catalog.csv"):
        with cut_off_before(pattern):
            kpibook("demo", status=130)
