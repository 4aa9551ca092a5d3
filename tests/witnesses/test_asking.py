"""When the witnesses are asked, and what is kept of it."""

import json
import shutil
from datetime import date
from pathlib import Path

from kpibook.extras.demo.witnesses import format_annotations
from kpibook.files import write_atomic
from kpibook.record.history import History
from kpibook.sources import NEREUS, WITNESSES
from kpibook.views.charts import Axis
from kpibook.views.site.events import Events
from support.forger import edit, recompute_checksums
from support.observatory import CAMERA, CTD, DATE, OBS, WEEKS, add_row, write_config
from support.quick import build, find_packet, make
from support.reports import read, snapshot
from support.rules import derive, hear, open_inputs, reconcile
from support.witnesses import availability

REPORT = Path("results", DATE)
AGAIN = {"refresh": True, "may_read": ["nereus", "mustang", "annotations"]}


def verdicts(folder=REPORT):
    return read(folder / "witness.csv").query("metric == 'technical'").verdict.tolist()


def backdate(time):
    for path in REPORT.glob("capture/*/capture.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"captured_at": time}))


def test_what_was_said_is_sealed_and_its_verdicts_are_replayed_with_no_service(
    heard, site, kpibook
):
    packet = build()
    assert (packet / "data/capture/mustang/reply.txt").read_bytes() == heard.replies["/mustang"]
    for data in snapshot("results").values():
        assert b"hunter2" not in data
        assert heard.url.encode() not in data

    shutil.rmtree(REPORT)
    assert build(force=["ask_witnesses"]) == packet
    assert verdicts((july := build("2026-07")) / "data") == ["delivered", "lost"]
    assert "follow from what the witnesses said" in kpibook("verify", july)
    assert len(heard.asked) == 1

    table = (bag := Path(shutil.copytree(packet, "bag"))) / "data/witness.csv"
    edit(table, b",lost,", b",diverted,")
    recompute_checksums(bag)
    assert "data/witness.csv:4 has" in kpibook("verify", bag, status=1)


def test_one_that_fails_stops_nothing_and_a_later_answer_is_a_new_revision(heard, site, kpibook):
    answer, heard.replies["/mustang"] = heard.replies["/mustang"], b"Error in /?key=hunter2"
    printed, without = kpibook("run"), find_packet(DATE)
    assert "the reply is not a table of availability. No score rests on that." in printed
    assert (REPORT / "unparsed/mustang.txt").read_bytes() == b"Error in /?key=(hidden)"
    assert "Could not be read" in (REPORT / "index.html").read_text()
    assert verdicts() == ["unknown"] * 3

    heard.replies["/mustang"], listed = answer, len(site.requests)
    assert (packet := build()) != without
    assert verdicts() == ["delivered", "lost", "delivered"]
    assert (packet / "data/kpi.csv").read_bytes() == (without / "data/kpi.csv").read_bytes()

    heard.replies["/mustang"] = 503
    assert "HTTP 503. What it said before stands" in kpibook("run", "--witnesses")
    assert verdicts() == ["delivered", "lost", "delivered"]
    assert len(site.requests) == listed


def test_a_settled_date_asks_nobody_unless_told_to(heard, site, kpibook):
    hear(mustang_url="null")
    backdate("2026-08-03T07:00:00Z")
    hear()
    assert not heard.asked
    kpibook("run", "--witnesses")
    assert verdicts() == ["delivered", "lost", "delivered"]

    heard.replies["/mustang"] = availability([100] * 7, [50] * 7)
    kpibook("run", "--witnesses")
    assert verdicts() == ["diverted", "lost", "delivered"]
    assert "28 figures from an earlier answer" in (REPORT / "index.html").read_text()
    assert [path.name for path in REPORT.glob("capture/mustang*")] == ["mustang"]

    site.configure(may_read=["archive"])
    assert "allows no witness" in kpibook("run", "--witnesses", status=1)


def test_nereus_speaks_only_for_a_report_of_its_time(site, service, kpibook, monkeypatch):
    def list_alerts():
        return {(alert.rule, alert.subject) for alert in read(REPORT / "alerts.csv").itertuples()}

    add_row("instrument_status", f"{CAMERA},failed,2026-08-03,,,")
    statuses = {CTD: "SOMETHING_NEW", CAMERA: "OPERATIONAL", OBS: "FAILED"}
    service.replies["/"] = json.dumps(statuses).encode()
    site.configure(nereus_url=service.url)
    make(DATE, "index.html")
    assert not list_alerts()
    assert "too long after these weeks" in (REPORT / "index.html").read_text()

    backdate("2026-08-04T07:00:00Z")
    reconcile()
    assert list_alerts() == {("fixed_but_down", OBS), ("failed_but_operational", CAMERA)}
    assert "Nereus      SOMETHING_NEW on 2026-08-04" in kpibook("explain", "CTD", DATE)
    build(DATE)
    events = Events(History(open_inputs().workspace), []).list_for(CTD, [], Axis(WEEKS))
    assert "Nereus listed it as SOMETHING_NEW on 2026-08-04." in [event.text for event in events]

    hear(**AGAIN)
    assert len(service.asked) == 1
    monkeypatch.setattr("kpibook.sources.policy.today", lambda: date(2026, 8, 5))
    hear(**AGAIN)
    assert len(service.asked) == 2


def test_a_failure_that_the_config_has_from_next_week_is_no_contradiction(site, service):
    add_row("instrument_status", f"{OBS},failed,2026-08-05,,,")
    service.replies["/"] = json.dumps({OBS: "FAILED"}).encode()
    hear(nereus_url=service.url)
    backdate("2026-08-06T07:00:00Z")
    assert read(reconcile() / "alerts.csv").empty


def test_an_annotation_is_only_a_suggestion_until_the_team_accepts_it(site, kpibook):
    for day in range(22, 27):
        del site.archive.folders["/SY01TEST/LJ01A/CAMDSB901/2026/07/"][f"{day}/"]
    notes = [
        (7, "SY01TEST", "2020-01-01T00:00", None, "The site was moved."),
        (8, CAMERA, "2026-07-22T01:00", "2026-07-26T23:00", "=Lamp <b>No. 2</b> blew. Ask a@b.org"),
        (9, CAMERA, "2026-07-13T00:00", "2026-07-14T00:00", "It was cleaned."),
    ]
    Path("zarr/annotations").mkdir()
    Path(f"zarr/annotations/{CAMERA}.json").write_bytes(format_annotations(notes))
    build()
    [incident] = read(REPORT / "incidents.csv").itertuples()
    assert (incident.annotations, incident.cause) == ("8", "")
    assert "Lamp" not in (REPORT / "kpi_notes.md").read_text()
    assert "=Lamp &lt;b&gt;No. 2" in (REPORT / "index.html").read_text()
    assert not any(
        b"@b.org" in data or b"@example" in data for data in snapshot("results").values()
    )
    assert "--annotation 8" in kpibook("alerts")
    assert "Those that fit its dates: 8." in kpibook(
        "acknowledge", incident.id, "--annotation", 1, status=1
    )
    kpibook("acknowledge", incident.id, "--annotation", 8)
    assert read(reconcile() / "incidents.csv").cause.tolist() == ["'=Lamp <b>No. 2</b> blew."]


def test_doctor_tries_them_and_finds_no_problem_in_one_that_fails(heard, site, kpibook):
    heard.replies["/nereus"] = b"<html>"
    site.configure(
        nereus_url=f"{heard.url}/nereus",
        mustang_url=f"{heard.url}/mustang",
        qc_lookup_url=heard.url,
        stations={OBS: "SYN01", "OBSSPA310": "SYN02", "OBSSPA301": None},
    )
    printed = kpibook("doctor")
    for words in (
        "Nereus FAILED: the reply is not JSON",
        "MUSTANG: 1 of 1 station",
        "Annotations: off",
    ):
        assert words in printed
    assert "QARTOD limits FAILED: `qc_lookup_url` has no table for camds, ctdpf" in printed
    assert "OBSSPA310 fits no instrument" in printed
    assert "no problem that would stop a run, and 2 failures that would not" in printed
    assert not REPORT.exists()


def test_a_sealed_date_asks_no_witness_that_its_settings_have_gained(heard):
    packet = build(mustang_url="null")
    hear()
    assert derive().document.revision == packet.name
    assert not heard.asked


def test_a_report_of_placed_tables_is_due_to_ask_only_a_witness_that_is_named():
    write_config(Path())
    write_atomic(
        REPORT / "weekly_delivery.csv", f"refDes,week,delivered_bytes\n{CTD},{DATE},9".encode()
    )
    open_inputs().prepare()
    for settings, due in (({}, []), ({"nereus_url": "reply.json"}, [NEREUS])):
        inputs = open_inputs(**settings)
        assert [witness for witness in WITNESSES.values() if inputs.decide(witness).reads] == due
