"""Nothing unchecked goes into a packet, and looking at one does it no harm."""

import json
import os
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from kpibook.api import open_report
from kpibook.errors import UserError
from kpibook.files import write_all
from kpibook.record.manifest import Manifest
from kpibook.runner.evidence import require_replays
from kpibook.runner.stage import Stage
from support.commands import environment, shell
from support.forger import edit, perfect, recompute_checksums, rewrite
from support.observatory import CTD, DATE, add_row
from support.quick import build, make
from support.reports import snapshot, vouch_for
from support.servers import free_port, program, running, wait_for

REPORT, PUBLISHED = Path("results", DATE), Path("results/published")


@pytest.mark.parametrize("is_covered_up", [False, True])
def test_a_pruned_date_is_not_rebuilt_from_an_edited_packet(history, kpibook, is_covered_up):
    shutil.rmtree(REPORT)
    receipts = history[DATE] / "data/capture/archive/files.csv.gz"
    edit(receipts, b"0722T0000_UTC.dat,1.0M", b"0722T0000_UTC.dat,2.0M")
    vouch_for(receipts)
    if is_covered_up:
        recompute_checksums(history[DATE])
    before = snapshot(PUBLISHED)
    for command in (["run", "--start", "2026-07-20"], ["explain", CTD, DATE]):
        assert f"{DATE}/{history[DATE].name} is damaged" in kpibook(*command, status=1)
    assert "is damaged" in kpibook("health", status=1)
    assert snapshot(PUBLISHED) == before
    assert not (REPORT / "capture").exists()


def test_a_file_that_was_added_to_a_sealed_capture_is_not_read(history):
    shutil.copytree(
        history[DATE] / "data/capture/zarr", history[DATE] / "data/capture/zarr.outgoing"
    )
    with pytest.raises(UserError, match="is not in the manifest"):
        open_report(f"{DATE}/{history[DATE].name}")


def test_a_lost_manifest_is_not_rebuilt_round_a_forged_packet(history, kpibook):
    rewrite(
        history["2026-07-20"],
        perfect(history["2026-07-20"]).assign(computed=1.0),
        keep_revision=True,
    )
    (PUBLISHED / "manifest.json").unlink()
    shutil.rmtree(PUBLISHED / "journal")
    assert "is in no manifest, and fails" in kpibook("recover", status=1)
    assert not (PUBLISHED / "manifest.json").exists()


def test_a_periods_tables_are_replayed_from_the_sealed_reports_and_not_from_themselves(history):
    forged = shutil.copytree(history["2026-07"], Path("forged"))
    assert "cells.csv" in require_replays(Stage.open("2026-07"))
    rewrite(forged, perfect(forged))
    shutil.copytree(forged / "data", "results/2026-07", dirs_exist_ok=True)
    with pytest.raises(UserError, match=r"cells\.csv:\d+ has"):
        require_replays(Stage.open("2026-07"))


def test_a_note_that_was_edited_before_the_seal_stops_it_and_is_kept(drawn):
    edit(REPORT / "kpi_notes.md", b"(C1): 98.3%", b"(C1): 99.3%")
    with pytest.raises(UserError, match=r"not sealed\. kpi_notes\.md has been saved since"):
        build()
    assert not Manifest.read(PUBLISHED).periods
    (REPORT / "kpi_notes.md").rename("mine.md")
    build()
    edit(REPORT / "kpi_notes.md", b"Data availability", b"Our note")
    build(force=["evidence"])
    assert "Our note" in (REPORT / "kpi_notes.md").read_text()


def test_only_kpibooks_own_files_are_sealed(drawn, kpibook):
    own = [
        *("notebooks/mine.ipynb", "notebooks/report-Copy1.ipynb", "comparison.csv", "sources.csv"),
        *("baseline/login.txt", "capture/zarr/.env", "capture/archive/attempt-1-Copy1.ipynb"),
        *("config/keys.csv", "capture/archive/attempt-1.ipynb"),
    ]
    write_all(REPORT, dict.fromkeys(own, b"password = hunter2"))
    bag = build(force=["report"])
    assert not [name for name, data in snapshot(bag).items() if b"hunter2" in data]
    assert (bag / "data/capture/zarr/attempt-1.ipynb").exists()
    kpibook("verify", bag)


@pytest.mark.parametrize("stage", ["crawl_baseline", "crawl_archive"])
def test_a_stages_notebook_that_was_saved_and_exported_is_not_sealed(drawn, stage):
    write_all(
        REPORT, {f"notebooks/{stage}.{suffix}": b"pw = hunter2" for suffix in ("ipynb", "html")}
    )
    bag = build()
    assert not [name for name, data in snapshot(bag).items() if b"hunter2" in data]
    assert (bag / "data/notebooks/crawl_archive.html").exists()


@pytest.mark.parametrize("status", [0, 1])
def test_a_secret_in_a_setting_reaches_no_terminal_log_or_result(site, kpibook, status):
    kpibook("init")
    url = site.url.replace("//", "//me:hunter2@") + "?key=hunter2"
    settings = ["--config", f"archive_url={url}", "connections=3"]
    if status:
        site.faults["=hunter2"] = 500
        printed = kpibook("run", *settings, status=1)
    else:
        printed = shell("snakemake", "-c1", "-p", "--until", "crawl_archive", *settings)
    assert site.requests
    assert "connections=3" in printed
    assert "hunter2" not in printed
    assert list(Path(".snakemake/log").iterdir())
    assert not [name for name, data in snapshot(".").items() if b"hunter2" in data]


def test_a_kill_just_after_a_capture_keeps_the_notebook_that_made_it(site):
    capture = REPORT / "capture/archive"
    with running(["crawl_archive"], env=environment()) as process:
        wait_for(capture.exists)
        os.killpg(process.pid, signal.SIGKILL)
    kept = (capture / "attempt-1.ipynb").read_bytes()
    assert all(
        cell["execution_count"] for cell in json.loads(kept)["cells"] if cell["cell_type"] == "code"
    )
    assert (build() / "data/capture/archive/attempt-1.ipynb").read_bytes() == kept


def test_a_users_gitattributes_are_left_alone(site, kpibook):
    own = dict.fromkeys([".gitattributes", "results/.gitattributes"], b"*.zip filter=lfs\n")
    write_all(Path(), own)
    kpibook("init"), make(DATE, ".jobs/prepare.json")
    assert {name: Path(name).read_bytes() for name in own} == own


def test_finder_and_spreadsheets_may_leave_their_files(history, kpibook):
    bag = history[DATE]
    litter = [".DS_Store", "data/.DS_Store", "data/._kpi.csv", "data/capture/zarr/.DS_Store"]
    write_all(bag, dict.fromkeys([*litter, "data/~$kpi.xlsx", "data/.~lock.kpi.csv#"], b"x"))
    with zipfile.ZipFile("by-finder.zip", "w") as archive:
        for name, data in snapshot(bag).items():
            archive.writestr(f"{bag.name}/{name}", data)
            archive.writestr(f"__MACOSX/{bag.name}/._{name.name}{len(data)}{hash(name)}", b"x")
    for given in (bag, "by-finder.zip", history["2026-07"]):
        kpibook("verify", given)
    kpibook("restore", bag, "again")
    assert not list(Path("again").rglob(".DS_Store"))
    add_row("instrument_status", f"{CTD},failed,2026-07-20,,,")
    build(start="2026-07-20")


@pytest.mark.long
def test_a_notebook_that_jupyterlab_has_opened_and_saved_still_verifies(demo, copy_here, kpibook):
    """As after a git clone, where the notebook is not read-only, on another Python."""
    copy_here(demo)
    bag, port = next(PUBLISHED.glob("*/*/bagit.txt")).parent, free_port()
    path = bag / "data/notebooks/evidence.ipynb"
    sealed = path.read_bytes()
    assert not path.stat().st_mode & 0o222
    path.chmod(0o644)
    write_all(
        Path("lab/settings/@jupyterlab"),
        {
            "docmanager-extension/plugin.jupyterlab-settings": b'{"autosaveInterval": 1}',
            "apputils-extension/notification.jupyterlab-settings": b'{"fetchNews": "false"}',
        },
    )
    home = {
        f"JUPYTER{variable}_DIR": str(Path("lab/settings").resolve())
        for variable in ("LAB_SETTINGS", "LAB_WORKSPACES", "_DATA", "_CONFIG")
    }
    command = ["jupyter", "lab", "--no-browser", "--allow-root", f"--port={port}", "--ip=127.0.0.1"]
    command += ["--IdentityProvider.token=t", "--LabApp.expose_app_in_browser=True"]
    command += [
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with (
        running(command, port, env=environment(**home), stderr=subprocess.DEVNULL),
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(
            executable_path=program("chromium", "chromium-browser", "google-chrome"),
            args=["--disable-background-networking"],
        ).new_page()
        page.goto(f"http://127.0.0.1:{port}/lab/tree/{path}?token=t")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.context?.isReady", timeout=90_000
        )
        model = page.evaluate_handle("jupyterapp.shell.currentWidget.model")
        model.evaluate("it => it.setMetadata('language_info', {name: 'python', version: '3.99'})")
        wait_for(lambda: b"3.99" in path.read_bytes())
    assert "lists this very packet" in kpibook("verify", bag)
    kpibook("publish", "www")
    assert (Path("www") / path.relative_to("results")).read_bytes() == sealed
    edit(path, b"May it be sealed?", b"It may.")
    assert "evidence.ipynb does not match" in kpibook("verify", bag, status=1)
