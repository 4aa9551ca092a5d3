"""No fault becomes a number, as the commands show it."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from kpibook.extras.demo.stores import seconds, write_store
from support.observatory import CAMERA, CTD, DATE, MIB, add_row, home
from support.quick import build
from support.reports import cells, read
from support.rules import derive

REPORT = Path("results", DATE)


def test_a_store_six_days_behind_is_a_blank_that_is_counted_beside_every_headline(site, kpibook):
    time = np.arange(seconds(date(2026, 7, 13)), seconds(date(2026, 7, 28)), 3600)
    write_store(Path("zarr/ctd"), {"time": time, "t_qartod_results": np.ones(len(time), "u1")}, 500)
    caveat = "3 weekly scores left out, 1 not yet processed"
    assert f"C2 has {caveat}." in kpibook("run")
    assert cells(CTD, "science") == [100, 100, "store_behind"]
    assert f"C2: {caveat}." in (REPORT / "kpi_notes.md").read_text()
    for page in (REPORT / "index.html", Path("results/index.html")):
        assert caveat in page.read_text()
    assert read(REPORT / "summary.csv").cells_store_behind.tolist() == ["0", "1", "0"]
    assert read(REPORT / "alerts.csv").rule.tolist() == ["store_stalled"]
    explained = kpibook("explain", CTD, DATE)
    assert "100.0% on those days alone" in explained
    assert "on 1 of 7 days" in explained


def test_a_baseline_refresh_two_years_after_a_failure_leaves_the_instrument_in_c3(site, run):
    del site.archive.folders[f"/{home(CAMERA)}/"]["2026/"]
    site.archive.add_day(home(CAMERA), CAMERA[-9:], date(2024, 5, 1), [MIB])
    add_row("instrument_status", f"{CAMERA},failed,2024-05-06,,,")
    assert f"{CAMERA} (0 weeks)" in run("crawl_baseline")
    derive()
    assert cells(CAMERA, "retention") == [0, 0, 0]


def test_a_date_built_too_early_gains_its_last_week_in_the_first_run_after_six(
    site, kpibook, monkeypatch
):
    def at(moment, command):
        class Stopped(datetime):
            now = classmethod(lambda cls, zone: cls.fromisoformat(f"{moment}Z"))

        monkeypatch.setattr("kpibook.weeks.datetime", Stopped)
        return kpibook(command)

    assert f"labelled {DATE} was not over" in at("2026-08-02 21:00", "run")
    assert cells(CTD, "technical") == [100, 85.7]
    assert f"{DATE}, 0 days old" in at("2026-08-02 22:00", "health")
    site.requests.clear()
    at("2026-08-03 05:55", "run")
    assert site.requests == []
    assert "was not over" not in at("2026-08-03 06:00", "run")
    assert (cells(CTD, "technical"), cells(CTD, "science")) == ([100, 85.7, 100], [100, 100, 90])


@pytest.mark.parametrize("command", [("kpibook", "run"), ("crawl_baseline",)])
def test_a_date_a_year_ahead_is_refused_and_leaves_nothing(site, run, command):
    ahead = datetime.now(UTC).date() + timedelta(365)
    assert run(*command, "--date", ahead, status=1).startswith(f"The date {ahead} is 36")
    assert (site.requests, list(Path("results").glob("2*"))) == ([], [])


def test_a_report_that_was_sealed_far_ahead_does_not_pass_for_a_fresh_one(
    sealed, kpibook, monkeypatch
):
    build("2026-12-07", end="2026-08-02")
    for module in ("kpibook.weeks", "kpibook.extras.backup.health"):
        monkeypatch.setattr(f"{module}.today", lambda: date(2026, 10, 8))
    assert f"{DATE}, 66 days old" in kpibook("health", status=1)


def test_slips_that_leave_well_formed_rows_are_all_told_before_any_crawl(site, run):
    for row in ("*-CAMDS,,,,,exclude,", f"{CTD},,,,100,100,exclude,why", f"{CAMERA},,,1,1,,"):
        add_row("instrument_overrides", row)
    lines = run("kpibook", "run", status=1).splitlines()[1:]
    assert sorted(line.split(":")[1] for line in lines) == ["3", "4", "5", "5"]
    assert site.requests == []


@pytest.mark.parametrize("everywhere", [True, False])
def test_the_crawl_keeps_the_first_reply_that_it_could_not_parse(site, run, everywhere):
    page = b"<HTML><BODY>Back soon</BODY></HTML>"
    site.faults["/" if everywhere else "2026/07/22/"] = lambda handler: handler.reply(200, page)
    kept = REPORT / "unparsed/archive.txt"
    assert f"is kept in {kept}." in run("crawl_archive", status=int(everywhere))
    assert kept.read_bytes() == page
