"""Each ordinary event raises one alert, and one command closes it."""

import json
import shutil
from datetime import date
from pathlib import Path

import pytest
import zarr

from kpibook.audit.alerts import list_unacknowledged
from kpibook.config.curated import read_causes
from kpibook.extras.demo.stores import write_store
from kpibook.record.report import Report
from support.observatory import CAMERA, CTD, DATE, DAYS, MIB, add_row, home
from support.quick import build
from support.reports import cells, read
from support.rules import reconcile
from support.steps import LATER

NEXT = "2026-08-10"


def waiting(folder):
    """The alerts of a built report or a packet that nobody has acknowledged."""
    report = Report(folder / "data" if (folder / "data").exists() else folder)
    return list_unacknowledged(report, read_causes(Path("config")))


def resize(site, refdes, days, size):
    """Give each of these days one file of this size, or none."""
    for day in days:
        month = f"/{home(refdes)}/{day:%Y/%m}/"
        site.archive.folders.get(month, {}).pop(f"{day:%d}/", None)
        site.archive.folders.pop(f"{month}{day:%d}/", None)
        if size:
            site.archive.add_day(home(refdes), refdes[-9:], day, [size])


def span(first, last):
    return [day for day in DAYS if first <= f"{day:%m-%d}" <= last]


@pytest.mark.long
def test_a_gap_is_one_alert_that_stays_acknowledged_until_it_gets_worse(site, kpibook):
    site.configure(allow_incomplete=True, max_report_age_days=9999)
    site.faults["CTDPFB901/2026/07/"] = 500
    [alert] = waiting(build())
    assert (alert.rule, alert.subject, alert.weeks, alert.open) == ("gap", CTD, 3, "true")
    assert "raw data archive (HTTP 500" in alert.message
    [problem] = json.loads(kpibook("health", "--json", status=1))["problems"]
    assert CTD in problem["message"]
    kpibook("acknowledge", alert.id, "A bad disk")
    assert kpibook("health").startswith("Healthy.")

    for name in (NEXT, "2026-07"):
        [same] = Report(reconcile(name) if name == NEXT else build(name) / "data").alerts
        assert (same.id, same.acknowledged, same.cause) == (alert.id, "true", "A bad disk")
    shutil.rmtree("zarr/ctd")
    shutil.rmtree(f"results/{NEXT}")  # A refresh would keep the store's earlier receipts.
    [worse] = waiting(reconcile(NEXT))
    assert (worse.id, worse.worse_since, worse.new) == (alert.id, NEXT, "true")
    assert "zarr stores" in worse.message


@pytest.mark.long
def test_an_alert_that_ended_and_comes_back_is_news_again(site, kpibook):
    site.configure(allow_incomplete=True)
    site.faults["CAMDSB901/2026/07/22/"] = 500
    [first] = waiting(build())
    kpibook("acknowledge", first.id, "A bad disk")
    site.faults.clear()
    assert Report(build(LATER) / "data").alerts == []
    site.faults["CAMDSB901/2026/07/22/"] = 500
    [again] = waiting(reconcile("2026-08-05"))
    assert (again.new, again.id != first.id) == ("true", True)


def test_a_source_that_is_down_is_one_alert_that_names_its_instruments(site, kpibook):
    for code in ("CAMDSB901", "CTDPFB901"):
        site.faults[f"{code}/2026/07/"] = 500
    [alert] = waiting(reconcile())
    assert (alert.rule, alert.subject, alert.instruments) == ("gap", "archive", f"{CTD} {CAMERA}")
    assert f"{CTD}, {CAMERA}" in alert.message
    kpibook("acknowledge", alert.id, "An outage", "--date", DATE)
    assert read("config/causes.csv").refDes.tolist() == ["*"]
    assert Report(reconcile()).alerts[0].acknowledged == "true"


def test_a_store_that_is_half_rebuilt_is_one_removal(sealed):
    group = zarr.open_group("zarr/ctd")
    write_store(Path("zarr/ctd"), {name: rows[:230] for name, rows in group.arrays()}, rows=100)
    [alert] = waiting(reconcile(NEXT))
    assert (alert.rule, alert.subject, alert.first_week) == ("removal", CTD, DATE)


@pytest.mark.long
def test_adopting_a_removal_takes_that_loss_alone_as_real(sealed, site, kpibook):
    site.configure(allow_incomplete=True)
    resize(site, CAMERA, span("07-20", "07-23"), 0)
    zarr.open_array("zarr/ctd/temp_qartod_executed")[210:250] = "99"
    found = {alert.subject: alert for alert in waiting(build(LATER))}
    assert [alert.rule for alert in found.values()] == ["removal"] * 2
    assert "Nothing was written" in kpibook("adopt", found[CAMERA].id, "--dry-run")
    kpibook("adopt", found[CAMERA].id, "--note", "A disk failed")
    assert Report(Path("results", LATER)).document.removals_accepted == [CAMERA]
    for folder in (Path("results", LATER), reconcile("2026-08-05")):
        assert cells(CAMERA, "retention", folder) == [100, 42.9, 100]
        assert [alert.id for alert in waiting(folder)] == [found[CTD].id]


@pytest.mark.parametrize("is_accepted", [False, True])
def test_repackaged_files_under_a_fixed_score_are_never_a_loss(sealed, site, is_accepted):
    """Only the middle week loses over half. The last had not been reported."""
    add_row("instrument_overrides", f"{CAMERA},,,100,100,,")
    resize(site, CAMERA, span("07-24", "08-09"), MIB)
    bag = build(NEXT, accept_removals=is_accepted)
    assert [alert.rule for alert in waiting(bag)] == ([] if is_accepted else ["removal"])
    assert "Typed scores hide" not in (bag / "data/kpi_notes.md").read_text()
    later = reconcile("2026-08-11", start="2026-08-03")
    assert waiting(later) == []
    for folder in (bag / "data", later):
        assert "lost" not in set(read(folder / "witness.csv").verdict)


def adopt_by_hand(rule):
    """Put the one alert's row in place of its file's rows, and see that no alert follows."""
    [alert] = waiting(reconcile())
    path = Path("config", alert.curated_file)
    path.write_text(f"{path.read_text().splitlines()[0]}\n{alert.curated_row}\n")
    assert (alert.rule, waiting(reconcile())) == (rule, [])
    return alert.curated_row


def test_the_part_week_of_a_repair_stays_failed(site):
    add_row("instrument_status", f"{CAMERA},failed,2026-01-05,,,")
    resize(site, CAMERA, span("07-06", "07-23"), 0)
    assert adopt_by_hand("failed_but_delivering") == f"{CAMERA},failed,2026-01-05,2026-07-27,,"
    assert cells(CAMERA, "technical") == ["failed", "failed", 100]


def test_the_part_week_of_a_new_instrument_gets_no_baseline(site):
    new = "SY01TEST-LJ01A-04-PRESTA901"
    Path("catalog.csv").write_text(Path("catalog.csv").read_text() + f"{new},\n")
    resize(site, new, [day for day in DAYS if day >= date(2026, 7, 24)], 3 * MIB)
    assert adopt_by_hand("no_baseline") == f"{new},2026-07-27,,21 MiB,"


def test_a_halved_rate_gets_a_reduced_row(site):
    resize(site, CAMERA, span("07-22", "08-09"), 2 * MIB)
    assert adopt_by_hand("step_down") == f"{CAMERA},reduced,2026-07-20,,14 MiB,"
    assert cells(CAMERA, "technical") == [100, 128.6, 100]
