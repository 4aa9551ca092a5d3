"""No fault becomes a number, as the commands show it."""

import json
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import zarr

from kpibook.synthetic.stores import seconds, write_store
from support.commands import shell
from support.observatory import CAMERA, CTD, DATE, MIB, WEEKS, add_row, home
from support.quick import build, score
from support.reports import cells, read, snapshot

REPORT, LATER = Path("results", DATE), "2026-08-04"
PUBLISHED = Path("results/published")


def lose_chunks(site):
    for kind in ("executed", "results"):
        Path(f"zarr/ctd/temp_qartod_{kind}/2").unlink()


def rebuild_half(site):
    """The store is sound, but has got only as far as 28 July."""
    group = zarr.open_group("zarr/ctd")
    write_store(Path("zarr/ctd"), {name: it[:230] for name, it in group.arrays()}, rows=100)


def tear_and_append(site):
    arrays = {name: it[:] for name, it in zarr.open_group("zarr/ctd").arrays()}
    torn = {name: np.delete(it, np.s_[50:120]) for name, it in arrays.items() if "qartod" in name}
    write_store(Path("zarr/ctd"), arrays | torn, rows=100)


def rename_the_year(site):
    folder = site.archive.folders[f"/{home(CAMERA)}/"]
    folder |= {"2025/": None, "2026_old/": folder.pop("2026/")}


@pytest.mark.parametrize(
    ("fault", "refdes", "metric", "expected", "said"),
    [
        (
            lose_chunks,
            CTD,
            "science",
            [100, "unobserved", "unobserved"],
            "chunks are missing (temp_",
        ),
        (rebuild_half, CTD, "science", [100, 100, "unobserved"], "20 flags in the week labelled"),
        (tear_and_append, CTD, "science", ["unobserved"] * 3, "the store is torn"),
        (rename_the_year, CAMERA, "technical", ["unobserved"] * 3, f"of {DATE} had 84 MiB"),
    ],
)
def test_what_a_source_has_lost_stops_the_seal_and_never_reaches_the_month(
    site, fault, refdes, metric, expected, said, kpibook
):
    build()
    month, sealed = snapshot(build("2026-07") / "data", "kpi*.csv"), snapshot(PUBLISHED)
    fault(site)
    printed = kpibook("run", "--date", LATER, status=1)
    assert said in printed
    assert "A rerun will not mend this." in printed
    assert "Run it again" not in printed
    assert cells(refdes, metric, f"results/{LATER}") == expected
    assert snapshot(PUBLISHED) == sealed
    build(LATER, allow_incomplete=True)
    assert snapshot(build("2026-07") / "data", "kpi*.csv") == month


def test_an_instrument_gone_from_the_catalog_stops_the_run_until_that_is_accepted(site, kpibook):
    build()
    Path("catalog.csv").write_text(Path("catalog.csv").read_text().replace(f"{CTD},ctd\n", ""))
    site.requests.clear()
    (line,) = kpibook("run", "--date", LATER, status=1).splitlines()
    assert line.startswith(f"The catalog has lost 1 instrument since the report of {DATE}: {CTD}.")
    assert site.requests == []
    printed = kpibook("run", "--date", LATER, "--accept-removals")
    assert f"Removals accepted: 1 instrument lost data or left\n  {CTD} has left\n" in printed

    kpibook("period", "2026-07")
    assert cells(CTD, "technical", "results/2026-07") == [100, 85.7]
    sources = read("results/2026-07/sources.csv").query("metric == 'technical'")
    assert sources[["report", "refDes"]].to_numpy().tolist() == [[LATER, ""], [DATE, CTD]] * 2
    assert f"the report of {DATE}" in kpibook("explain", CTD, WEEKS[1], "--date", "2026-07")
    assert kpibook("verify", next(PUBLISHED.glob("2026-07/*.zip"))).startswith("Verified")


def test_a_store_six_days_behind_is_a_blank_that_is_counted_beside_every_headline(site, kpibook):
    time = np.arange(seconds(date(2026, 7, 13)), seconds(date(2026, 7, 28)), 3600)
    write_store(Path("zarr/ctd"), {"time": time, "t_qartod_results": np.ones(len(time), "u1")}, 500)
    caveat = "3 cells excluded, 1 behind"
    assert f"C2 has {caveat}." in kpibook("run")
    assert cells(CTD, "science") == [100, 100, "store_behind"]
    assert "3 left out, 1 not yet processed for C2" in (REPORT / "kpi_notes.md").read_text()
    for page in (REPORT / "index.html", Path("results/index.html")):
        assert caveat in page.read_text()
    assert read(REPORT / "summary.csv").cells_store_behind.tolist() == ["0", "1", "0"]
    assert read(REPORT / "alerts.csv").rule.tolist() == ["store_stalled"]
    explained = kpibook("explain", CTD, DATE)
    assert "100.0% on those days alone" in explained
    assert "on 1 of 7 days" in explained


def test_a_baseline_refresh_two_years_after_a_failure_leaves_the_instrument_in_c3(site):
    del site.archive.folders[f"/{home(CAMERA)}/"]["2026/"]
    site.archive.add_day(home(CAMERA), CAMERA[-9:], date(2024, 5, 1), [MIB])
    add_row("instrument_status", f"{CAMERA},failed,2024-05-06,,,")
    assert f"{CAMERA} (0 weeks)" in shell("crawl_baseline")
    score()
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
def test_a_date_a_year_ahead_is_refused_and_leaves_nothing(site, command):
    ahead = datetime.now(UTC).date() + timedelta(365)
    assert shell(*command, "--date", ahead, status=1).startswith(f"The date {ahead} is 36")
    assert (site.requests, list(Path("results").glob("2*"))) == ([], [])


def test_a_report_that_was_sealed_far_ahead_does_not_pass_for_a_fresh_one(
    site, kpibook, monkeypatch
):
    build()
    build("2026-12-07", end="2026-08-02")
    for module in ("kpibook.weeks", "kpibook.ops.health"):
        monkeypatch.setattr(f"{module}.today", lambda: date(2026, 10, 8))
    assert f"{DATE}, 66 days old" in kpibook("health", status=1)


def test_slips_that_leave_well_formed_rows_are_all_told_before_any_crawl(site):
    for row in ("*-CAMDS,,,,,exclude,", f"{CTD},,,,100,100,exclude,why", f"{CAMERA},,,1,1,,"):
        add_row("instrument_overrides", row)
    lines = shell("kpibook", "run", status=1).splitlines()[1:]
    assert sorted(line.split(":")[1] for line in lines) == ["3", "4", "5", "5"]
    assert site.requests == []


def test_a_narrower_window_keeps_the_only_copy_of_a_capture(site):
    score()
    before = snapshot(REPORT / "capture/archive")
    shell("crawl_archive", "--start", "2026-07-27")
    assert [snapshot(it) for it in REPORT.glob("capture/archive.superseded-*")] == [before]


def test_a_refresh_on_empty_indexes_replaces_nothing(site, kpibook):
    score()
    before = snapshot(REPORT / "capture/archive")
    for refdes in (CTD, CAMERA):
        site.archive.folders[f"/{home(refdes)}/2026/"].clear()
    assert "the earlier one stands" in kpibook("run", "--refresh", status=1)
    assert snapshot(REPORT / "capture/archive") == before
    record = json.loads((REPORT / "capture/archive.unfinished/capture.json").read_text())
    assert len(record["removals"]) == 6


@pytest.mark.parametrize("everywhere", [True, False])
def test_the_crawl_keeps_the_first_reply_that_it_could_not_parse(site, everywhere):
    page = b"<HTML><BODY>Back soon</BODY></HTML>"
    site.faults["/" if everywhere else "2026/07/22/"] = lambda handler: handler.reply(200, page)
    kept = REPORT / "unparsed/archive.txt"
    assert f"is kept in {kept}." in shell("crawl_archive", status=1)
    assert kept.read_bytes() == page
