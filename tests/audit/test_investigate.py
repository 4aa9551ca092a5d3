"""`kpibook investigate`, and the calls that lead its notebook to the answer."""

import json
import re
import subprocess
from datetime import date
from pathlib import Path

import httpx
import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect

from kpibook.api import open_history, open_report
from kpibook.cli.investigation import copy_templates
from kpibook.errors import UserError
from kpibook.extras.demo.archive import file_path
from kpibook.views import instrument as draw
from support import quick
from support.browser import chromium
from support.commands import environment, shell
from support.observatory import (
    CAMERA,
    CTD,
    DATE,
    MIB,
    OBS,
    SEISMOMETERS,
    add_row,
    home,
    write_config,
)
from support.quick import build
from support.reports import snapshot
from support.rules import derive
from support.servers import free_port


def assert_results_are_read_only(url):
    """Ask the server for each change that JupyterLab's menus and autosave can make."""
    address, before = httpx.URL(url), sorted(Path("results").rglob("*"))
    Path("link").symlink_to(folder := f"results/{DATE}/notebooks")
    kept, text = snapshot(folder), {"type": "file", "format": "text", "content": "Mine"}
    notebook, own = f"{folder}/report.ipynb", "investigations/stages/report.ipynb"
    with httpx.Client(base_url=address.join("/api/contents"), params=address.params) as lab:
        for method, path, body in [
            ("PUT", notebook, lab.get(own).json()),
            ("PUT", "link/report.ipynb", text),
            ("PUT", f"{folder}/upload.txt", text | {"chunk": 1}),
            ("POST", folder, {"type": "directory"}),
            ("POST", folder, {"copy_from": "config"}),
            ("PATCH", notebook, {"path": "moved.ipynb"}),
            ("PATCH", own, {"path": f"{folder}/moved.ipynb"}),
            ("DELETE", "results", None),
            ("POST", f"{notebook}/checkpoints", None),
            ("POST", f"{notebook}/checkpoints/checkpoint", None),
            ("DELETE", f"{notebook}/checkpoints/checkpoint", None),
        ]:
            assert lab.request(method, path, json=body).status_code == 403, (method, path)
        assert lab.get(f"{notebook}/checkpoints").json() == []
        assert [lab.get(url).json()["writable"] for url in (notebook, own)] == [False, True]
        assert lab.put(own, json=lab.get(notebook).json()).is_success
        assert lab.post("investigations", json={"copy_from": notebook}).is_success
    assert (sorted(Path("results").rglob("*")), snapshot(folder)) == (before, kept)


def test_the_stage_templates_are_set_to_the_newest_report_and_replace_no_work(june):
    copy_templates()
    (own := Path("investigations/stages/report.ipynb")).write_text("Mine")
    copy_templates()
    assert own.read_text() == "Mine"
    cells = nbformat.read(own.with_stem("compute_kpi"), 4).cells
    assert any(cell.source.startswith('report = "2026-06-29"\n') for cell in cells)


def test_jupyterlab_opens_on_the_notebook_which_runs_offline_on_the_whole_history(demo, copy_here):
    copy_here(demo)
    Path("synthetic").rename("away")
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={free_port()}"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    lab = subprocess.Popen(
        ["kpibook", "investigate", "ctdpfb902", *options],
        env=environment(HOME=str(Path("home").resolve())),
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        url = next(found[0] for line in lab.stderr if (found := re.search(r"http://127\S+", line)))
        assert_results_are_read_only(url)
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1366, "height": 1200})
            page.goto(url)
            findings = page.locator(".jp-OutputArea-output", has_text="No data came")
            expect(findings).to_contain_text("from 2026-06-08 to 2026-06-28", timeout=90_000)
            expect(findings).to_contain_text("The whole node shares this gap")
            expect(findings.locator("h1")).to_contain_text("CTD, SY02VENT (CTDPFB902)")
            listing = page.locator(".jp-DirListing-itemText")
            expect(listing).to_contain_text(["config", "investigations", "results"])

            page.get_by_text("| Idle").wait_for(timeout=90_000)
            editor = page.locator(".jp-CodeCell .cm-content:visible").first
            expect(editor).to_contain_text("week = None")  # All other code is folded away.
            editor.fill('week, trial_row, read_source = "2026-07-15", None, False')
            page.get_by_role("menuitem", name="Run", exact=True).click()
            page.locator(".lm-Menu [data-command='runmenu:run-all']").click()
            explained = page.locator(".jp-OutputArea-output", has_text="the week to 2026-07-20 (")
            expect(explained).to_be_attached(timeout=90_000)
    finally:
        lab.terminate()
        lab.communicate()


def test_the_store_is_read_for_seven_days_when_that_is_asked_for(demo, copy_here):
    copy_here(demo)
    shell("kpibook", "investigate", "PHSENA903", "--date", DATE, "--read-source", "--no-lab")
    [path] = Path("investigations").iterdir()
    cells = nbformat.read(path, 4).cells
    outputs = [out for cell in cells for out in cell.get("outputs", ())]
    assert sum("image/png" in out.get("data", {}) for out in outputs) == 5
    names = {}
    for cell in (cell for cell in cells if cell.cell_type == "code"):
        exec(cell.source, names)
    assert names["dataset"].time.size == 7 * 96


def test_each_thing_that_is_asked_for_has_a_notebook_of_its_own(revised, kpibook, monkeypatch):
    def investigate(*flags):
        path = re.search(r"investigations/\S+", kpibook("investigate", CTD, "--no-lab", *flags))[0]
        return json.loads(Path(path).read_text())["metadata"]["asked"]

    def execute(template, parameters, temporary):
        notebook, failure = quick.run_cells(template, parameters, temporary)
        notebook.metadata.asked = repr(
            open_report(name) if (name := parameters["report"]) else open_history()
        )
        return notebook, failure

    monkeypatch.setattr("kpibook.cli.investigation.execute", execute)
    first, second = (packet.name for packet in revised)
    assert second in investigate("--date", DATE)
    write_config(Path(), instrument_overrides=[SEISMOMETERS])
    build()
    period = build("2026-07").name
    assert first in investigate("--date", DATE)
    assert second in investigate("--date", f"{DATE}/{second[:4]}")
    assert period in investigate("--date", "2026-07")
    assert "The whole record" in investigate()
    assert "kpibook period" in kpibook("investigate", CTD, "--date", "2026-08", status=1)


def test_findings_name_the_first_failure_the_gap_and_the_files(site):
    for hour, size in ((0, MIB // 2), (12, None)):
        name = file_path(CAMERA[-9:], np.datetime64(f"2026-07-29T{hour:02}", "s").item())
        folder, _, file = f"/{home(CAMERA)}/{name}".rpartition("/")
        del site.archive.folders[f"{folder}/"][file]
        if size:
            site.archive.add(f"{folder}/{file}", size)
    build()
    ctd, camera = map(open_history().instrument, (CTD, CAMERA))
    findings = " ".join(ctd.findings().split())
    assert "No data came on 2026-07-21. The node does not share it" in findings
    assert "temp first failed on 2026-07-27, and last on 2026-08-02: 7 of its 210" in findings
    missing, short = camera.missing_files("2026-07-29").itertuples(index=False)
    assert (missing.day, missing.files, missing.name[-12:]) == ("2026-07-29", 1, "due at 12:00")
    assert (short.problem, short.bytes, short.usual_bytes) == ("short", MIB // 2, 2 * MIB)
    assert camera.missing_files("2026-07-15").empty
    assert (len(camera.files()), len(camera.files("2026-07-29"))) == (41, 13)


def test_the_lowest_week_is_not_a_typed_100(site):
    add_row("instrument_overrides", f"{CTD},,,100,100,exclude,")
    derive()
    assert open_report().instrument(CTD).lowest_week() == "2026-07-27"


def test_the_lowest_week_is_the_first_without_data(summer):
    assert open_history().instrument("PHSENA902").lowest_week() == "2026-06-01"


def test_a_period_gives_days_and_flags_as_labelled_datasets(site):
    site.faults["CAMDSB901/2026/07/15/"] = 500
    build(allow_incomplete=True)
    build("2026-07")
    july = open_report("2026-07")
    cells = july.cells_dataset().sel(metric="technical")
    assert cells.value.dims == ("refDes", "week")
    assert cells.value.sel(refDes=CTD, week="2026-07-27") == 85.7
    assert cells.reason.sel(refDes=CAMERA, week="2026-07-20") == "unobserved"
    days = july.delivery_dataset().delivered_bytes.sel(day=slice("2026-07-19", "2026-07-22")) / MIB
    np.testing.assert_equal(
        days.sel(refDes=[CTD, CAMERA]).values, [[1, 1, 0, 1], [np.nan, 4, 4, 4]]
    )
    assert july.delivery_dataset().delivered_bytes.sel(day="2026-07-12").isnull().all()
    for report, fails in ((july, 0), (open_history(), 7)):
        flags = report.flags_dataset().counts.sel(refDes=CTD, test="gross_range_test")
        assert flags.sel(parameter="temp", flag="fail").sum("day") == fails


def test_a_history_has_weeks_before_its_receipts_begin(site):
    Path("results/2026-07-13").mkdir(parents=True)
    rows = "".join(f"{refdes},2026-07-13,0\n" for refdes in (CTD, CAMERA, OBS))
    Path("results/2026-07-13/weekly_delivery.csv").write_text(
        f"refDes,week,delivered_bytes\n{rows}"
    )
    build("2026-07-13", may_read=[], start="2026-07-06")
    build()
    ctd = open_history().instrument(CTD)
    assert ctd.delivery().days.tolist() == [7] + [1] * 21
    assert ctd.gaps(with_node=True).to_numpy().tolist() == [
        [date(2026, 7, 6), date(2026, 7, 12), 7, ["CAMDSB901"], []],
        [date(2026, 7, 21), date(2026, 7, 21), 1, [], ["CAMDSB901"]],
    ]
    with pytest.raises(UserError, match="no receipts"):
        ctd.missing_files("2026-07-08")


def test_a_report_that_is_held_across_a_rebuild_follows_it_and_says_so(sealed, capsys):
    first = sealed.name
    held = [open_report(DATE), open_history(), open_report(f"{DATE}/{first}")]
    sensors = [report.instrument(CTD) for report in held]
    assert [sensor.delivery().expected_bytes.min() for sensor in sensors] == [MIB] * 3
    add_row("instrument_status", f"{CTD},failed,2026-07-20,2026-07-27,,")
    second = build().name
    capsys.readouterr()
    assert [sensor.delivery().expected_bytes.min() for sensor in sensors] == [0, 0, MIB]
    said = capsys.readouterr().err
    assert (said.count("rebuilt"), second in said) == (2, True)


def test_a_what_if_on_an_imported_report_calls_nothing_reported(summer):
    found = open_report(DATE).what_if("instrument_status.csv", "*-CTDPFB901,failed,2026-06-01,,,")
    assert f"Its own figures are C1 {(3 * 90 + 10 * 88) / 13:.3f}" in found
    assert (found.count(": rescored "), "reported" in found) == (3, False)


def test_a_plot_says_why_it_is_empty_and_else_names_the_month_on_every_tick(scored):
    obs, ctd = map(open_report().instrument, (OBS, CTD))
    empty = draw.plot_delivery(OBS, obs.delivery(), obs.rules, obs.step)
    assert "none are expected" in empty.texts[-1].get_text()
    no_day = ctd.measurements("2027-01-01", "2027-01-01")
    assert "no record" in draw.plot_measurements(CTD, no_day).texts[-1].get_text()
    one_day = draw.plot_measurements(CTD, ctd.measurements("2026-07-15", "2026-07-15"))
    for figure in (one_day, draw.plot_scores(CTD, ctd.cells), draw.plot_flags(CTD, ctd.flags())):
        labels = [label.get_text() for label in figure.axes[-1].get_xticklabels()]
        assert labels
        assert all(re.search("Jul|Aug", label) for label in labels), labels
