"""Instruments that come and go, and a catalog that cannot be had."""

import shutil
from datetime import date
from pathlib import Path

import pytest

from kpibook.record.report import Report
from kpibook.scoring.periods import Candidate, assemble
from support.observatory import CAMERA, CTD, DAYS, MIB, OBS, add_row, home
from support.quick import build
from support.reports import cells
from support.rules import derive, reconcile

NEW, LATER, NOT_YET = "SY01TEST-LJ01A-04-CTDPFB902", "2026-08-10", "not_deployed"
THEN = f"results/{LATER}"


def install(site, first_day, store="", refdes=NEW):
    """The new instrument delivers 1 MiB a day. `LATER` has the weeks from 13 July to 9 August."""
    with Path("catalog.csv").open("a") as catalog:
        catalog.write(f"{refdes},{store}\n")
    for day in DAYS:
        if str(day) >= first_day:
            site.archive.add_day(home(refdes), refdes[-9:], day, [MIB])


def give_baseline():
    add_row("original_expected", f"{NEW},{7 * MIB}")


def unlist(refdes):
    lines = Path("catalog.csv").read_text().splitlines(True)
    Path("catalog.csv").write_text("".join(line for line in lines if refdes not in line))


def list_alerts(subject):
    return [alert for alert in Report(Path(THEN)).alerts if alert.subject == subject]


def test_a_new_instrument_raises_one_alert_and_never_moves_a_report_before_it(
    sealed, site, kpibook
):
    install(site, "2026-07-29", store="none-yet")
    assert "is new, and has no store yet" in kpibook("doctor", "--date", LATER)
    reconcile(LATER)
    assert cells(NEW, "science", THEN) == [NOT_YET] * 3 + ["store_behind"]
    (alert,) = list_alerts(NEW)
    assert alert.rule == "no_baseline"
    kpibook("adopt", alert.id, "--date", LATER)
    later = build(LATER)
    assert (cells(NEW, "technical", THEN), list_alerts(NEW)) == ([NOT_YET] * 3 + [100], [])

    assert "Not scored before a first full week" in (later / "data/kpi_notes.md").read_text()
    assert kpibook("verify", later).startswith("Verified")

    give_baseline()
    refreshed = derive(refresh=True)
    assert cells(NEW, "retention") == [NOT_YET] * 3
    assert refreshed.means == Report(sealed / "data").means
    derive("2026-08-11")
    assert cells(NEW, "technical", "results/2026-08-11") == [NOT_YET] * 3 + [100]


def test_a_week_that_starts_with_the_first_file_is_a_full_one(sealed, site):
    install(site, "2026-07-27")
    give_baseline()
    derive(LATER)
    assert cells(NEW, "technical", THEN) == [NOT_YET, NOT_YET, 100, 100]


@pytest.mark.parametrize("evidence", ["archive", "baseline", "report", "status"])
def test_an_instrument_that_existed_and_was_silent_scores_0(sealed, site, evidence):
    install(site, "2026-08-03")
    if evidence == "archive":
        site.archive.add(f"{home(NEW)}/2024", None)
        site.archive.add_day(home(NEW), NEW[-9:], date(2025, 3, 1), [MIB])
    give_baseline()
    if evidence == "baseline":
        rows = [f"{CAMERA},{28 * MIB},", f"{CTD},{7 * MIB},", f"{NEW},{7 * MIB},20250301"]
        text = "\n".join(["refDes,original_p95_weekly_bytes,first_day", *rows, ""])
        Path("config/original_expected.csv").write_text(text)
    if evidence == "report":
        shutil.rmtree("results")
        build()  # A first report takes an undated baseline to mean that it was there.
    if evidence == "status":
        add_row("instrument_status", f"{NEW},failed,,2026-08-03,,dead on arrival")
    derive(LATER)
    assert cells(NEW, "retention", THEN) == [0, 0, 0, 100]


def test_an_earlier_folder_that_cannot_be_listed_is_no_evidence_either_way(sealed, site):
    install(site, "2026-08-03")
    give_baseline()
    site.archive.add(f"{home(NEW)}/2025", None)
    site.faults[f"{home(NEW)}/2025/"] = 500
    derive(LATER)
    assert cells(NEW, "technical", THEN) == ["unobserved"] * 3 + [100]
    site.faults.clear()
    derive(LATER)
    assert cells(NEW, "technical", THEN) == [NOT_YET] * 3 + [100]


def test_a_fixed_score_waits_for_a_new_instrument_and_a_missing_folder_is_told(sealed, site):
    install(site, "2027")
    add_row("instrument_overrides", f"{NEW},,,100,100,exclude,diverted")
    reconcile(LATER)
    assert cells(NEW, "technical", THEN) == [NOT_YET] * 4
    assert cells(NEW, "science", THEN) == ["excluded"] * 4
    assert cells(OBS, "technical", THEN) == [100] * 4
    assert [alert.rule for alert in list_alerts(NEW)] == ["missing_folder"]


def test_a_store_that_never_comes_is_told_once_its_instrument_has_a_whole_window(sealed, site):
    install(site, "2026-07-06", store="none-yet")
    give_baseline()
    assert Report(reconcile(LATER)).document.complete
    assert [alert.rule for alert in list_alerts(NEW)] == ["missing_store"]


def test_an_instrument_that_leaves_is_scored_until_its_one_alert_is_adopted(sealed, site, kpibook):
    unlist(CTD)
    files = site.archive.folders[f"/{home(CTD)}/2026/08/"]
    for name in sorted(files)[4:]:  # Its last file is that of Tuesday 4 August.
        del files[name]
    assert "scored until an exclusion ends it: CTDPFB901" in kpibook("doctor", "--date", LATER)
    reconcile(LATER)
    assert cells(CTD, "technical", THEN) == [100, 85.7, 100, 28.6]
    assert cells(CTD, "science", THEN) == [100, 100, 90, 90]
    (alert,) = list_alerts(CTD)
    assert alert.curated_row.startswith(f"{CTD},2026-08-03,,exclude,exclude,exclude,")
    kpibook("adopt", alert.id, "--date", LATER)
    build(LATER)
    assert (cells(CTD, "technical", THEN), list_alerts(CTD)) == ([100, 85.7, 100, "excluded"], [])

    # The row that ends it stays sound, even if the baseline never had it.
    baseline = Path("config/original_expected.csv")
    baseline.write_text(baseline.read_text().replace(f"{CTD},{7 * MIB}\n", ""))
    assert derive("2026-08-11", start="2026-08-03").instruments == [CAMERA, OBS]


def test_an_instrument_that_leaves_while_it_still_delivers_can_be_ended(sealed, kpibook):
    unlist(CAMERA)
    reconcile(LATER)
    (alert,) = list_alerts(CAMERA)
    assert alert.curated_row.startswith(f"{CAMERA},{LATER},,exclude,")
    kpibook("adopt", alert.id, "--date", LATER)
    assert "adopted already" in kpibook("adopt", alert.id, "--date", LATER, status=1)
    reconcile(LATER)
    assert list_alerts(CAMERA) == []


def test_the_last_catalog_stands_in_for_one_that_cannot_be_parsed(sealed, kpibook):
    Path("catalog.csv").write_text("<<<<<<< HEAD\n")
    assert "A run takes the catalog of" in kpibook("doctor", "--date", LATER)
    reconcile(LATER)
    assert cells(CTD, "science", THEN) == [100, 100, 90, 90]
    assert [alert.rule for alert in list_alerts("catalog")] == ["old_catalog"]


def test_a_placed_table_and_a_period_keep_the_weeks_before_an_instrument_came(sealed, site):
    install(site, "2026-07-29")
    give_baseline()
    table = (build(LATER) / "data/weekly_delivery.csv").read_bytes()
    (placed := Path("results/2026-08-11")).mkdir()
    (placed / "weekly_delivery.csv").write_bytes(table)
    later = derive("2026-08-11")
    assert cells(NEW, "technical", placed) == [NOT_YET] * 3 + [100]

    blind = later.cells.assign(reason=later.cells.reason.replace(NOT_YET, "unobserved"))
    reports = [Candidate("2026-08-11", "", blind), Candidate(LATER, "", Report(Path(THEN)).cells)]
    joined, _ = assemble(reports, later.scored_weeks)
    assert "unobserved" not in set(joined.reason)
