"""When a source is read again, and what becomes of the capture that was there."""

import io
import shutil
from contextlib import redirect_stderr
from datetime import date
from pathlib import Path

import pytest

from kpibook.cli.launch import launch
from kpibook.errors import UserError
from kpibook.runner import baseline
from kpibook.sources import ARCHIVE
from kpibook.sources.capture import Capture
from support.observatory import CAMERA, CTD, DATE, DAYS, MIB, OBS, add_row, home
from support.quick import build, score
from support.reports import cells, read
from support.rules import capture, derive, reconcile, tell_gaps

REPORT = Path("results", DATE)
DAY = "CAMDSB901/2026/07/22/"


def deliver_late(site):
    site.archive.add(f"{home(CTD)}/2026/07/CTDPFB901_20260721T0000_UTC.dat", MIB)


def test_only_a_refresh_or_another_window_reads_again(scored, site):
    deliver_late(site)
    site.requests.clear()
    site.configure(start=None, archive_url=site.url + "elsewhere/", ignore=["*20260714T*"])
    derive()
    assert (cells(CTD, "technical"), site.requests) == ([85.7, 85.7, 100], [])
    site.configure(start=None)
    derive(refresh=True)
    assert cells(CTD, "technical") == [100, 100, 100]
    derive(start="2026-07-06")
    assert (cells(CTD, "technical"), cells(CTD, "science")) == ([100] * 4, [100, 100, 100, 90])


def test_the_default_window_starts_on_the_first_of_the_month_three_months_before(site):
    site.configure(start=None)
    weeks = capture().captures[ARCHIVE].weeks
    assert (weeks[0], weeks[-1]) == ("2026-05-11", "2026-08-03")


def test_a_refresh_takes_what_it_can_and_the_rest_keep_their_receipts(scored, site, run):
    deliver_late(site)
    site.faults[DAY] = 500
    assert f"earlier receipts:\n  archive, HTTP 500: {CAMERA}" in run("crawl_archive")
    assert derive().document.complete
    assert cells(CTD, "technical") == cells(CAMERA, "technical") == [100] * 3
    assert Capture.read(REPORT / "capture/archive.unfinished").gaps == {CAMERA: ["2026-07-27"]}
    site.faults.clear()
    capture(refresh=True)
    assert sorted(path.name for path in (REPORT / "capture").iterdir()) == ["archive", "zarr"]


def test_a_refresh_cannot_widen_a_gap_that_was_already_there(site):
    site.faults[DAY] = 500
    capture()
    site.faults["CAMDSB901/"] = 500
    derive(refresh=True)
    assert cells(CAMERA, "technical") == [100, "unobserved", 100]


def test_a_window_that_grows_past_a_fault_has_a_gap_only_in_its_new_weeks(site):
    capture(end="2026-07-26")
    site.faults["CAMDSB901/"] = 500
    Path("zarr/ctd").rename("away")
    assert f"HTTP 500, for the week labelled {DATE}: {CAMERA}" in tell_gaps(end=DATE)
    assert cells(CAMERA, "technical") == cells(CTD, "science") == [100, 100, "unobserved"]
    site.faults.clear()
    Path("away").rename("zarr/ctd")
    derive()
    assert (cells(CAMERA, "technical"), cells(CTD, "science")) == ([100] * 3, [100, 100, 90])


def test_a_fixed_c2_does_not_let_a_failed_refresh_replace_a_measured_one(scored):
    add_row("instrument_overrides", f"{CTD},,,,,100,")
    Path("catalog.csv").write_text(Path("catalog.csv").read_text().replace(",ctd", ",misspelt"))
    derive(refresh=True)
    assert cells(CTD, "science") == [100, 100, 90]


def test_fixed_scores_alone_do_not_pass_for_c2(site):
    add_row("instrument_overrides", f"{CTD},,,,,100,")
    REPORT.mkdir(parents=True)
    (REPORT / "weekly_delivery.csv").write_text(f"refDes,week,delivered_bytes\n{CTD},{DATE},1\n")
    derive(start="2026-07-27", accept_removals=True)
    assert cells(CTD, "science") == ["not_recorded"]


def test_only_the_store_that_failed_is_scanned_again(site):
    Path("catalog.csv").write_text(f"refDes,zarrFile\n{CTD},ctd\n{CAMERA},late\n{OBS},\n")
    assert f"zarr, the store does not exist: {CAMERA}" in tell_gaps()
    Path("zarr/ctd").rename("zarr/late")
    resumed = derive().document.revision
    assert cells(CTD, "science") == cells(CAMERA, "science") == [100, 100, 90]
    shutil.copytree("zarr/late", "zarr/ctd")
    assert derive(refresh=True).document.revision == resumed


def test_a_gap_that_an_override_covers_is_neither_incomplete_nor_fetched_again(site):
    site.faults[DAY] = 500
    add_row("instrument_overrides", f"{CAMERA},,,100,exclude,,")
    capture()
    site.requests.clear()
    assert derive().document.complete
    assert site.requests == []


def test_a_kill_between_the_two_renames_leaves_the_old_capture_in_force(scored, site):
    (REPORT / "capture/archive").rename(REPORT / "capture/archive.outgoing")
    site.requests.clear()
    score()
    assert (cells(CTD, "technical"), site.requests) == ([100, 85.7, 100], [])
    capture(refresh=True)
    assert Capture.find(REPORT, ARCHIVE).folder.name == "archive"


def test_a_hand_edit_to_a_derived_table_is_neither_used_nor_lost(scored):
    table = REPORT / "weekly_delivery.csv"
    table.write_text(edited := table.read_text().replace(str(6 * MIB), "1"))
    with pytest.raises(UserError, match="changed by hand, but this date has receipts"):
        score()
    assert table.read_text() == edited


def test_a_placed_table_can_be_replaced_and_comes_back_if_deleted(site):
    REPORT.mkdir(parents=True)
    table = REPORT / "weekly_delivery.csv"
    for size in (7 * MIB, 0):
        table.write_text(
            f"refDes,week,delivered_bytes\n{CTD},2026-07-27,\n{CTD},2026-08-03,{size}\n"
        )
        score(start="2026-07-20", accept_removals=bool(size))  # Once is enough.
    table.unlink()
    score(start="2026-07-20")
    assert (cells(CTD, "technical"), site.requests) == (["not_recorded", 0], [])
    assert len(list(REPORT.glob("capture/archive.superseded-*"))) == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"{CTD},2026-08-02,1", "is a Sunday"),
        (f"{CTD},2026-08-03,6.75E+08", "has lost digits"),
        (f"{CTD},2026-07-27,2", "is on line 2 too"),
    ],
)
def test_a_slip_in_a_placed_table_is_named(site, row, message):
    REPORT.mkdir(parents=True)
    (REPORT / "weekly_delivery.csv").write_text(
        f"refDes,week,delivered_bytes\n{CTD},2026-07-27,1\n{row}\n"
    )
    with pytest.raises(UserError, match=f"weekly_delivery.csv:3: .*{message}"):
        capture()


def refresh_baseline(start="2026-07-06"):
    try:
        with redirect_stderr(printed := io.StringIO()):
            launch({"start": start}, ["crawl_baseline"])
    except SystemExit:
        raise UserError(printed.getvalue()) from None
    rows = read("config/original_expected.csv").set_index("refDes").original_p95_weekly_bytes
    return rows.to_dict(), (REPORT / baseline.SUMMARY).read_text()


@pytest.mark.parametrize("fault", [(DAY, 500), ("CAMDSB901/", 404)])
def test_a_baseline_refresh_keeps_the_row_of_an_instrument_that_it_could_not_observe(
    share, site, fault
):
    def seal_with_another_baseline():
        Path("config/original_expected.csv").write_text(
            f"refDes,original_p95_weekly_bytes\n{CAMERA},5\n{CTD},{14 * MIB}\n"
        )
        build()

    share(seal_with_another_baseline)
    site.faults.update([fault])
    rows, summary = refresh_baseline()
    assert rows == {CAMERA: "5", CTD: str(7 * MIB), OBS: "0"}
    assert f"keep their old rows: {CAMERA}" in summary
    assert f"| {CTD} | 14 MiB | 7 MiB | -50.0% |" in summary
    assert "the full rate was measured again: 3 weekly scores" in summary


def test_a_first_baseline_that_could_not_observe_an_instrument_leaves_it_unknown(site):
    Path("config/original_expected.csv").unlink()
    site.faults[DAY] = 500
    assert refresh_baseline()[0][CAMERA] == ""
    site.faults["CAMDSB901/"] = 404
    assert refresh_baseline()[0][CAMERA] == ""
    site.faults.clear()
    assert f"baseline is unknown: {CAMERA}\n    Run crawl_baseline" in tell_gaps()
    assert cells(CAMERA, "retention") == ["unobserved"] * 3


@pytest.mark.parametrize(
    ("start", "marked_from", "expected"),
    [
        ("2026-07-06", "2026-07-20", 14),  # Two sound weeks are half of four.
        ("2026-06-29", "2026-07-20", 99),  # They are under half of five.
        ("2026-07-06", "2026-07-06", 99),
    ],
)
def test_weeks_under_a_status_row_are_no_part_of_the_baseline(site, start, marked_from, expected):
    for day in DAYS:
        sizes = [2 * MIB] if day < date(2026, 7, 20) else [9 * MIB]
        site.archive.add_day(home(CTD), CTD[-9:], day, sizes)
    Path("config/original_expected.csv").write_text(
        f"refDes,original_p95_weekly_bytes\n{CTD},{99 * MIB}\n"
    )
    add_row("instrument_status", f"{CTD},reduced,{marked_from},,1 MiB,")
    rows, summary = refresh_baseline(start)
    assert rows[CTD] == str(expected * MIB)
    assert (f"keep their old rows: {CTD}" in summary) == (expected == 99)


def test_a_first_baseline_does_not_take_a_reduced_rate_for_the_original_capacity(site):
    Path("config/original_expected.csv").unlink()
    add_row("instrument_status", f"{CAMERA},reduced,,,28 MiB,")
    assert f"until baseline_overrides.csv gives one: {CAMERA}" in refresh_baseline()[1]
    (alert,) = read(reconcile() / "alerts.csv").itertuples()
    assert (alert.rule, alert.curated_row) == ("no_baseline", "")
    assert cells(CAMERA, "retention") == ["no_baseline"] * 3


def test_a_wrong_archive_url_does_not_write_a_baseline_of_zeros(site):
    Path("config/original_expected.csv").unlink()
    site.configure(archive_url=site.url + "wrong/")
    with pytest.raises(UserError, match="left alone"):
        refresh_baseline()
    assert not Path("config/original_expected.csv").exists()
