"""Packets of every origin, as earlier releases sealed them from synthetic data.

Each archive has `config/` and `results/published/`, without the ZIPs. Its six instruments have
real codes, so that the pages hold plain names. Its eight packets are:

- 2026-06-29, imported with the team's own note, and then with its science table relabelled.
- 2026-07-27, from receipts, with witnesses, a cause, status rows, fixed scores and exclusions.
- 2026-08-03, from receipts. It is incomplete, and has late data for the week labelled 2026-07-27.
- 2026-08-17, from placed tables.
- 2026-07 as it was sent, and as it was restated for those late data.
- fy-2026, which is partial, and rests on the current revision of each date.

These tests use only the commands and `kpibook.api`, and take what they expect from the packets.
"""

import csv
import io
import json
import tarfile
from pathlib import Path

import pytest

from kpibook.api import open_history, open_report

DATA = Path(__file__).parents[1] / "data"
PUBLISHED = Path("results/published")
TITLES = {"technical": "C1 Technical", "science": "C2 Science", "retention": "C3 Retention"}
PH = "RS01SBPS-SF01A-2D-PHSENA101"


@pytest.fixture(autouse=True, params=["0.2.0", "0.3.0"])
def stored(request, tmp_path, monkeypatch):
    """The current folder is that release's. Gives each name's `NAME/REVISION`s, oldest first."""
    monkeypatch.chdir(tmp_path)
    with tarfile.open(DATA / f"packets-{request.param}.tar.xz") as archive:
        archive.extractall(filter="data")
    periods = json.loads((PUBLISHED / "manifest.json").read_bytes())["periods"]
    return {
        name: [f"{name}/{listed['revision']}" for listed in entry["revisions"]]
        for name, entry in periods.items()
    }


def list_all(stored):
    return [packet for revisions in stored.values() for packet in revisions]


def read_rows(packet, name, root=PUBLISHED):
    with (root / packet / "data" / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def spell_headline(packet, root=PUBLISHED):
    rows = read_rows(packet, "summary.csv", root)
    return ", ".join(f"{TITLES[row['metric']]} {float(row['reported']):.1f}%" for row in rows)


def test_the_archive_has_every_origin_and_mark(stored):
    documents = [json.loads(path.read_bytes()) for path in PUBLISHED.glob("*/*/data/report.json")]
    assert len(documents) == len(list_all(stored)) == 8
    assert {document["origin"] for document in documents} == {
        "receipts",
        "weekly_tables",
        "imported",
        "reports",
    }
    assert all(document["synthetic"] for document in documents)
    assert not all(document["complete"] for document in documents)
    for mark in ("partial", "restates", "causes", "witnesses"):
        assert any(document.get(mark) for document in documents), mark


@pytest.mark.parametrize("has_manifest", [True, False], ids=["manifest", "no manifest"])
def test_every_packet_verifies(kpibook, stored, has_manifest):
    root = PUBLISHED
    if not has_manifest:
        root = PUBLISHED.rename("loose")
        (root / "manifest.json").unlink()
    periods = [*stored["2026-07"], *stored["fy-2026"]]
    verified_with_periods = {
        f"{row['report']}/{row['revision']}"
        for period in periods
        for row in read_rows(period, "sources.csv", root)
    }
    for packet in sorted(set(list_all(stored)) - verified_with_periods):
        printed = kpibook("verify", root / packet)
        assert printed.startswith("Verified: {}, revision {}".format(*packet.split("/")))
        assert spell_headline(packet, root) in printed


def test_a_packet_restores(kpibook, stored, monkeypatch):
    [packet] = stored["2026-07-27"]
    cells, headline = (PUBLISHED / packet / "data/cells.csv").read_bytes(), spell_headline(packet)
    assert kpibook("restore", PUBLISHED / packet, "again").startswith("Restored 2026-07-27")
    monkeypatch.chdir("again")
    assert (PUBLISHED / packet / "data/cells.csv").read_bytes() == cells
    assert headline in kpibook("verify", PUBLISHED / packet)


def test_every_packet_opens_with_its_cells_and_incidents_and_explains_a_week(stored):
    for packet in list_all(stored):
        report, rows = open_report(packet), read_rows(packet, "cells.csv")
        scored = report.cells.dropna(subset="value")
        assert {
            (cell.refDes, cell.week, cell.metric): cell.value for cell in scored.itertuples()
        } == {
            (row["refDes"], row["week"], row["metric"]): float(row["value"])
            for row in rows
            if row["value"]
        }, packet
        assert list(report.incidents.id) == [
            row["id"] for row in read_rows(packet, "incidents.csv")
        ]
        own = [row for row in rows if row["refDes"] == PH and row["value"]]
        lowest = min(own, key=lambda row: float(row["value"]))
        told = report.instrument(PH).explain(lowest["week"])
        assert f"{TITLES[lowest['metric']]}: {float(lowest['value']):.1f}%" in told, packet


def test_the_history_has_the_weeks_of_every_date(stored):
    [year] = stored["fy-2026"]
    weeks = {row["week"] for row in read_rows(year, "cells.csv") if row["value"]}
    assert set(open_history().cells.dropna(subset="value").week) == weeks


def test_alerts_lists_the_sealed_alerts_and_their_cause(kpibook, stored):
    [packet] = stored["2026-07-27"]
    printed = kpibook("alerts", "--date", packet, "--all")
    alerts = read_rows(packet, "alerts.csv")
    assert alerts
    assert all(alert["id"] in printed for alert in alerts)
    assert "A port of the junction box tripped" in printed
    assert "Report of 2026-08-17" in kpibook("alerts")


@pytest.mark.parametrize(
    ("name", "cause"), [("2026-07", "data arrived late"), ("2026-06-29", "label")]
)
def test_diff_gives_both_revisions_figures_and_the_cause(kpibook, stored, name, cause):
    printed = kpibook("diff", *stored[name])
    for old, new in zip(
        *(read_rows(packet, "summary.csv") for packet in stored[name]), strict=True
    ):
        figures = f"{float(old['reported']):.3f} to {float(new['reported']):.3f}"
        assert f"{TITLES[old['metric']]}: reported {figures}" in printed
    assert cause in printed


def test_summary_gives_every_packets_sealed_figures(kpibook, stored):
    for packet in list_all(stored):
        printed = csv.DictReader(io.StringIO(kpibook("summary", packet, "--csv")))
        found = {row["metric"]: row for row in printed}
        for sealed in read_rows(packet, "summary.csv"):
            assert sealed.items() <= found[sealed["metric"]].items(), packet
