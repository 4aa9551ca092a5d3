"""The reports that the Regional Cabled Array's team published, from their own weekly tables."""

import shutil
from pathlib import Path

import pytest

from kpibook.bundled import ROOT
from support.reports import read
from support.rules import derive
from support.team import copy

TABLES = ["kpi.csv", *(f"kpi_pivot_{name}.csv" for name in ("technical", "retention", "science"))]


def place(rca, name, config="config"):
    copy(rca / config, "config")
    Path("results", name).mkdir(parents=True)
    for table in (rca / "reports" / name).glob("weekly_*.csv"):
        shutil.copyfile(table, Path("results", name, table.name))


def assert_same_bytes(rca, name):
    for table in TABLES:
        assert (
            Path("results", name, table).read_bytes()
            == (rca / "reports" / name / table).read_bytes()
        )


@pytest.mark.parametrize("config", ["config", "config-windowed"])
def test_the_published_reports_come_out_byte_for_byte(rca, config):
    for name in ("2026-07-06", "2026-07-20", "2026-08-03"):
        place(rca, name, config)
        derive(name)
        assert_same_bytes(rca, name)
    drivers = read("results/2026-08-03/drivers.csv").astype({"points_lost": float})
    losses = drivers.groupby("metric").points_lost.sum().round(3).to_dict()
    assert losses == {"technical": 2.147, "science": 8.778, "retention": 9.004}
    assert (drivers.refDes[0][-9:], round(drivers.points_lost[0], 3)) == ("CAMDSB103", 0.444)


def test_june_differs_in_exactly_the_cells_that_the_own_monday_rule_moves(rca):
    place(rca, "2026-06-29")
    derive("2026-06-29")
    ours, theirs = (
        read(root / "2026-06-29/kpi.csv").set_index(["refDes", "week"]).stack()
        for root in (Path("results"), rca / "reports")
    )
    moved = {
        (refdes[-9:], week, column): value
        for (refdes, week, column), value in ours[ours != theirs].items()
    }
    scores = {key: change for key, change in moved.items() if key[2].startswith("pct")}
    assert scores == {
        ("PHSENA106", "2025-10-20", "pct_technical"): "93.4",
        ("CAMDSB107", "2025-10-27", "pct_technical"): "48.7",
        ("OPTAAD106", "2025-11-17", "pct_technical"): "18.4",
        ("CTDBPN106", "2025-12-01", "pct_technical"): "100.0",
        ("HYDBBA105", "2026-02-23", "pct_technical"): "100.0",
        ("HYDBBA105", "2026-02-23", "pct_retention"): "100.0",
    }
    assert moved.keys() - scores.keys() == {
        (code, week, "c1_expected_human") for code, week, _ in scores
    }


def test_the_shipped_globs_cover_the_instruments_that_the_team_lists(rca):

    place(rca, "2026-08-03")
    overrides = Path("config/instrument_overrides.csv")
    own_rows = [line for line in overrides.read_text().splitlines() if "PARADA" in line]
    shipped = (ROOT / "config/instrument_overrides.csv").read_text()
    overrides.write_text(shipped + "\n".join(row.replace(",", ",,,", 1) for row in own_rows))
    derive("2026-08-03")
    assert_same_bytes(rca, "2026-08-03")
