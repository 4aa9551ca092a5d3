"""`kpibook adopt` and `kpibook acknowledge`."""

import json
from pathlib import Path

import pytest
import zarr

from kpibook.config.amend import amend
from kpibook.errors import UserError
from kpibook.record.manifest import Manifest
from kpibook.record.report import Report
from kpibook.views.notes import fit_note
from support.observatory import CAMERA, CTD, DATE, MIB, add_row, home
from support.quick import build
from support.reports import cells, read, snapshot
from support.rules import derive, reconcile

CAUSES, STATUS = Path("config/causes.csv"), Path("config/instrument_status.csv")
CAUSE = "=A seal leaked, <b>twice</b>"


def deliver(site, share, month, days):
    """The camera's usual day is 4 MiB."""
    for day in days:
        site.archive.folders[f"/{home(CAMERA)}/2026/{month:02}/"].pop(f"{day:02}/", None)
        site.archive.folders.pop(f"/{home(CAMERA)}/2026/{month:02}/{day:02}/", None)
        name = f"{home(CAMERA)}/2026/{month:02}/{day:02}/x_2026{month:02}{day:02}T0.jpg"
        site.archive.add(name, round(4 * MIB * share))


def fall(site, share):
    deliver(site, share, 7, range(20, 32))
    deliver(site, share, 8, range(1, 10))


def listed(kpibook):
    return [
        alert["id"] for alert in json.loads(kpibook("health", "--json", status=None)[1])["alerts"]
    ]


@pytest.mark.long
def test_an_acknowledged_incident_is_quiet_until_it_gets_worse(site, kpibook):
    fall(site, 0.5)
    first = build()
    [key] = listed(kpibook)
    kpibook("acknowledge", key[-8:], CAUSE)
    assert read(CAUSES).to_numpy().tolist() == [[CAMERA, "2026-07-20", "", "delivery", f"'{CAUSE}"]]
    assert (listed(kpibook), key in kpibook("alerts")) == ([], False)

    second = build() / "data"
    assert second.parent.name != first.name
    assert (second / "cells.csv").read_bytes() == (first / "data/cells.csv").read_bytes()
    page, note = ((second / name).read_text() for name in ("index.html", "kpi_notes.md"))
    assert key not in page
    assert "A seal leaked, &lt;b&gt;twice" in page
    assert "Cause: =A seal leaked, &lt;b>twice" in note
    assert "Before sending" in (first / "data/kpi_notes.md").read_text()
    assert "Before sending" not in note
    assert "A seal leaked" in kpibook("explain", CAMERA, DATE)
    assert "A seal leaked" in kpibook("alerts", "--all")
    kpibook("verify", second.parent)

    build("2026-08-10")
    assert listed(kpibook) == []
    deliver(site, 0.25, 8, range(3, 10))
    worse = read(build("2026-08-10", refresh=True) / "data/alerts.csv").iloc[0]
    assert (worse.id, worse.new, worse.worse_since) == (key, "true", "2026-08-10")
    assert listed(kpibook) == [key]
    kpibook("acknowledge", key, "It leaked again")
    assert read(reconcile("2026-08-10") / "alerts.csv").acknowledged[0] == "true"


def test_a_trickle_that_was_acknowledged_alerts_again_when_it_stops(site, kpibook):
    fall(site, 0.125)
    deliver(site, 0, 8, range(3, 10))
    kpibook("acknowledge", read(build() / "data/alerts.csv").id[0], "Its lamp is ageing")
    alert = read(reconcile("2026-08-10") / "alerts.csv").iloc[0]
    assert (alert.rule, alert.acknowledged, alert.new) == ("stopped", "false", "true")


def test_a_cause_with_no_end_does_not_explain_a_later_loss(site, kpibook):
    CAUSES.write_text("refdes;Start date;cause\n*-cam*;1.1.2026;firmware; old\n")
    build("2026-07-27")
    deliver(site, 0.5, 7, range(27, 32))
    assert read(reconcile() / "incidents.csv").cause.tolist() == [""]
    CAUSES.write_text("refDes,start_date,end_date,cause\n*-CAM*,2026-07-29,2026-07-30,a, b\n")
    assert read(reconcile() / "incidents.csv").cause.tolist() == ["a, b"]


def test_a_period_seals_a_new_cause_and_its_bundle_builds_the_same(site, kpibook, monkeypatch):
    fall(site, 0.5)
    build()
    printed = kpibook("period", "2026-07")
    key = read("results/2026-07/incidents.csv").id[0]
    assert f"{key}  {CAMERA}" in printed
    kpibook("acknowledge", key, "Fouling", "--date", "2026-07")
    bag = build("2026-07")
    assert "Cause: Fouling." in (bag / "data/kpi_notes.md").read_text()
    assert len(Manifest.read(Path("results/published")).periods["2026-07"].revisions) == 2
    kpibook("bundle", "2026-07", "--out", "july.zip")
    kpibook("restore", "july.zip", "elsewhere")
    monkeypatch.chdir("elsewhere")
    assert build("2026-07").name == bag.name


@pytest.mark.parametrize("first", ["", "by hand"])
def test_two_losses_from_one_day_each_keep_their_own_cause(site, kpibook, first):
    add_row("baseline_overrides", f"{CTD},2026-07-20,,70 MiB,")
    zarr.open_array("zarr/ctd/temp_qartod_executed")[140:] = "41"
    ids = dict(read(build() / "data/incidents.csv")[["kind", "id"]].to_numpy())
    if first:
        CAUSES.write_text(f"refDes,start_date,cause\n{CTD},2026-07-20,Cable -- bill them\n")
    else:
        kpibook("acknowledge", ids["delivery"], "Cable -- bill them")
        assert len(listed(kpibook)) == 1
    printed = kpibook("acknowledge", ids["science"], "Fouling -- ask the diver")
    assert printed.startswith("The funder will read: Fouling\n")
    assert "This replaces the cause: Fouling\n" in kpibook("acknowledge", ids["science"], "Algae")
    causes = dict(read((folder := reconcile()) / "incidents.csv")[["kind", "cause"]].to_numpy())
    assert "(C2 -66.7). Cause: Algae." in fit_note(Report(folder)).markdown
    assert causes == {"delivery": "Cable", "science": "Algae"}
    assert read(CAUSES).cause.tolist() == ["Cable -- bill them", "Algae -- ask the diver"]


def test_a_date_that_is_rerun_after_an_edit_does_not_call_itself_out_of_date(sealed):
    add_row("instrument_status.csv", f"{CTD},failed,2026-07-20,,,")
    assert "would score" not in (build() / "data/index.html").read_text()


def test_a_slip_in_the_causes_is_named(site):
    CAUSES.write_text("refDes,start_date,end_date,cause\n*-CAMX*,,,why\n*-CAM*,,,\n")
    with pytest.raises(
        UserError, match=r"(?s)causes.csv:3: cause is empty.*csv:2: \*-CAMX\* matches"
    ):
        derive()


@pytest.mark.parametrize(("flags", "reason"), [((), "failed"), (("--exclude",), "excluded")])
def test_a_stopped_instrument_is_adopted_as_failed_or_excluded(site, kpibook, flags, reason):
    fall(site, 0)
    key, before = read(build() / "data/alerts.csv").id[0], snapshot(Path("config"))
    assert "Nothing was written" in kpibook("adopt", key, *flags, "--dry-run")
    assert snapshot(Path("config")) == before
    assert "the team's settings changed: 2 weekly scores of CAMDSB901" in kpibook(
        "adopt", key, *flags
    )
    after = snapshot(Path("config"))
    assert all(after[name].startswith(data) for name, data in before.items())
    assert "nothing was added" in kpibook("adopt", key, *flags, status=1)
    assert read(reconcile() / "alerts.csv").empty
    assert cells(CAMERA, "technical") == [100, reason, reason]


def test_a_failure_that_is_over_gets_its_end_date_in_a_file_that_stays_what_it_was(site, kpibook):
    add_row("instrument_status", f"{CTD},failed,2026-01-05,,,leak -- bill them")
    STATUS.symlink_to(kept := STATUS.rename("shared.csv").resolve())
    kept.chmod(0o660)
    alert = read(build() / "data/alerts.csv").iloc[0]
    assert "end its failed status on 2026-07-13" in alert.advice
    assert "bill" not in alert.to_json()
    assert "is no id" in kpibook("adopt", "nonesuch", status=1)
    assert "The funder will read: leak\n" in kpibook("adopt", alert.id)
    row = f"{CTD},failed,2026-01-05,2026-07-13,,leak -- bill them"
    assert kept.read_text().splitlines()[1:] == [row]
    assert (STATUS.is_symlink(), kept.stat().st_mode & 0o777) == (True, 0o660)


@pytest.mark.parametrize(
    ("encoding", "before", "after"),
    [
        (
            "utf-8",
            "refDes,status,effective_date\n*-A*,failed,2026-01-05",
            "refDes,status,effective_date,end_date\n*-A*,failed,2026-01-05\n"
            "*-B*,failed,2026-03-02,2026-03-09\n",
        ),
        (
            "utf-16",
            "Status\r\nrefDes;status;note\r\n# ours\r\n*-A*; failed ;café; or not\r\n",
            "Status\r\nrefDes;status;start_date;end_date;note\r\n# ours\r\n"
            "*-A*; failed ;;;café; or not\r\n"
            "*-B*;failed;2026-03-02;2026-03-09;\r\n",
        ),
        (
            "cp1252",
            'status,refDes,start_date,note\r\n"failed",*-A*,1/20/26,"é, ""so""\nit goes"\r\n',
            "status,refDes,start_date,end_date,note\r\n"
            '"failed",*-A*,1/20/26,,"é, ""so""\nit goes"\r\n'
            "failed,*-B*,2026-03-02,2026-03-09,\r\n",
        ),
    ],
)
def test_a_file_gains_its_row_and_columns_and_keeps_its_other_bytes(encoding, before, after):
    row = {
        "refDes": "*-B*",
        "status": "failed",
        "start_date": "2026-03-02",
        "end_date": "2026-03-09",
    }
    assert amend(STATUS.name, before.encode(encoding), "f", [row]) == after.encode(encoding)
