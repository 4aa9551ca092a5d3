import json
import re
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpibook.config.settings import load_settings
from kpibook.record.manifest import Manifest
from kpibook.runner.inputs import Inputs
from kpibook.runner.site import write_site
from kpibook.scoring.periods import Candidate, PeriodSources, assemble
from kpibook.scoring.series import time_series
from support.earlier_tool import check_out
from support.observatory import CAMERA, CTD, DATE, MIB, add_row, home
from support.quick import build, make, score
from support.reports import cells, read, snapshot

PUBLISHED = Path("results/published")


def list_only(*names):
    """Make the manifest list just these of the imported reports, with June's as published."""
    listed = Path("whole manifest")
    if not listed.exists():
        shutil.copytree(PUBLISHED, listed, ignore=shutil.ignore_patterns("2???-*"))
    whole, manifest = Manifest.read(listed), Manifest.read(PUBLISHED)
    june = whole.periods["2026-06-29"]
    june.current = june.revisions[0].revision
    periods = {name: entry for name, entry in manifest.periods.items() if name not in whole.periods}
    manifest.periods = periods | {name: whole.periods[name] for name in names or whole.periods}
    shutil.rmtree(PUBLISHED / "journal", ignore_errors=True)
    (PUBLISHED / "manifest.json").write_bytes(manifest.encode())


def summary(folder, column="reported"):
    return read(folder / "summary.csv")[column].astype(float).round(3).tolist()


def test_june_alone_gives_the_quarters_that_went_to_the_funder(imported, copy_here):
    copy_here(imported)
    list_only("2026-06-29")
    first, second, third = (make(f"fy-2026-q{n}", "summary.csv").folder for n in (1, 2, 3))
    assert summary(first) == [96.538, 96.000, 92.077]
    assert summary(second) == [97.769, 96.615, 91.385]
    assert (summary(third), summary(third, "unrounded")) == (
        [98.000, 94.615, 91.154],
        [98.162, 94.638, 91.303],
    )
    drivers = read(third / "drivers.csv")[:3]
    assert [
        (row.refDes[-9:], round(float(row.points_lost), 3)) for row in drivers.itertuples()
    ] == [("CAMDSB103", 0.451), ("CAMDSB106", 0.433), ("PRESTB102", 0.201)]
    assert read(third / "comparison.csv").change.astype(float).round(3).tolist() == [
        0.231,
        -2.0,
        -0.231,
    ]


def test_a_report_with_no_science_run_does_not_speak_for_c2(summer):
    list_only("2026-06-29", "2026-07-06")
    sources = read(score("fy-2026-q3").folder / "sources.csv").groupby("metric").report.agg(list)
    assert sources["science"] == ["2026-06-29"] * 13
    assert sources["technical"] == ["2026-06-29"] + ["2026-07-06"] * 12


def test_a_quarter_that_was_sent_shows_how_later_reports_restate_it(june, kpibook):
    first = Manifest.read(PUBLISHED).periods["fy-2026-q3"].current
    kpibook("sent", "fy-2026-q3")
    kpibook("import", check_out("2026-07-20"))
    printed = kpibook("period", "FY-2026-Q3")
    assert "C2 Science 81.3%" in printed
    assert f"restates revision {first}" in printed
    changes = read("results/fy-2026-q3/restatement.csv").astype({"points": float})
    science = changes[changes.metric == "science"]
    assert science.points.sum() == pytest.approx((1057 - 1222) / 13, abs=1e-3)
    assert science.groupby("cause").points.sum().idxmin() == "joined"
    assert "which was sent to the funder" in Path("results/fy-2026-q3/index.html").read_text()
    note = Path("results/fy-2026-q3/kpi_notes.md").read_text()
    assert "restates the 94.0% that was sent, as 81.3%" in note
    assert "(SPKIRA902) joined C2 in the week to 2026-04-13" in note
    for bag in PUBLISHED.glob("fy-2026-q3/*.zip"):
        assert kpibook("verify", bag).startswith("Verified")


def test_missing_weeks_are_named_and_the_manifest_has_the_latest_complete_month(summer):
    build("2026-07")
    august = build("2026-08")
    row = read(august / "data/summary.csv").iloc[0]
    assert (row.weeks, row.complete, row.missing_weeks) == (
        "1",
        "false",
        "2026-08-10 to 2026-08-31",
    )
    assert "Partial" in (august / "README.txt").read_text()
    assert Manifest.read(PUBLISHED).latest_complete_month == "2026-07"


def test_only_the_cells_of_a_gap_come_from_an_earlier_report(sealed, site):
    site.faults["CAMDSB901/2026/07/22/"] = 500
    site.archive.add_day(home(CTD), CTD[-9:], date(2026, 7, 21), [MIB])
    build(later := "2026-08-04")
    month = score("2026-07").folder
    sources = read(month / "sources.csv").query("metric == 'technical'")[["report", "refDes"]]
    assert sources.to_numpy().tolist() == [[later, ""], [later, ""], [DATE, CAMERA]]
    assert cells(CTD, "technical", month) == cells(CAMERA, "technical", month) == [100, 100]


def test_a_period_names_the_dates_that_todays_config_would_score_differently(sealed):
    add_row("instrument_status", f"{CTD},failed,2026-07-27,,,")
    rescore = [
        json.loads((make(month, "metrics.json").folder / "metrics.json").read_text())["context"][
            "rescore"
        ]
        for month in ("2026-07", "2026-08")
    ]
    assert rescore == [[], [DATE]]


def test_a_second_name_is_refused_in_a_sentence(site, kpibook):
    assert "Run it again for '2026-08'" in kpibook("period", "2026-07", "2026-08", status=1)


@pytest.mark.long
def test_with_no_name_only_the_periods_that_were_touched_are_built(sealed, kpibook):
    names = ["2026-07", "2026-08", "all", "fy-2026", "fy-2026-q4"]
    assert Manifest.read(PUBLISHED).periods_behind(10) == names
    printed = kpibook("period")
    assert f"Building 5 periods: {', '.join(names)}" in printed
    assert re.search(r"\n13 of 26 steps done\n(.|\n)*\n26 of 26 steps done\n", printed)
    assert "Every period is up to date" in kpibook("period")
    build("2026-08-10", start="2026-07-27")
    assert Manifest.read(PUBLISHED).periods_behind(10) == names[1:]


@given(st.lists(st.lists(st.none() | st.integers(0, 1000), min_size=3, max_size=3), max_size=9))
def test_a_time_series_has_numpys_mean_and_quartiles(rows):
    for number, point in enumerate(
        time_series(pd.DataFrame(rows, columns=list("abc"), dtype=float))
    ):
        known = [row[number] / 10 for row in rows if row[number] is not None]
        expected = [np.mean(known), *np.percentile(known, [25, 50, 75])] if known else [None] * 4
        assert [point[key] for key in ("mean", "q1", "median", "q3", "count")] == pytest.approx(
            [*expected, len(known)], abs=1e-6
        )


def series():
    write_site(Inputs.of("", load_settings()))
    return snapshot(Path("results/series"))


def test_lenses_come_by_site_by_class_and_from_the_settings(sealed, site):
    site.configure(lenses={"Optics": "*-cam*"})
    files = {path.as_posix(): json.loads(data) for path, data in series().items()}
    assert {name.split("/")[0] for name in files} == {
        "array",
        "optics",
        "site-sy01test",
        "site-sy02test",
        "class-camds",
        "class-ctdpf",
        "class-obsbb",
    }
    assert files["optics/technical.json"]["instruments"] == [CAMERA]
    assert [point["mean"] for point in files["site-sy01test/technical.json"]["points"]] == [
        100,
        92.85,
        100,
    ]
    assert [part["count"] for part in files[f"array/{DATE}/technical.json"]["bins"]] == [0] * 8 + [
        1,
        8,
    ]


def test_adding_a_date_gives_the_same_series_as_building_them_afresh(summer):
    shutil.rmtree("results/series")
    list_only("2026-06-29", "2026-07-20")
    series()
    list_only()
    added = series()
    shutil.rmtree("results/series")
    assert series() == added


def test_backfill_rebuilds_only_what_is_missing_and_never_reseals_an_import(summer, kpibook):
    def times():
        return {path: path.stat().st_mtime_ns for path in Path("results/series").rglob("*.json")}

    assert kpibook("dates", "2026-07-01") == "2026-07-06\n2026-07-20\n2026-08-03\n"
    sealed, before = snapshot(PUBLISHED), times()
    lost, table = (
        Path("results/series/array/2026-07-20/science.json"),
        Path("results/2026-07-20/kpi.csv"),
    )
    lost.unlink()
    table.unlink()
    kpibook("backfill", stdin=kpibook("dates"))
    assert {path for path, time in times().items() if before[path] != time} == {lost}
    assert table.exists()
    before = times()
    kpibook(
        "backfill",
        "2026-07-20",
        "--force",
        "--histograms",
        "--lens",
        "array",
        "--metric",
        "*t*",
    )
    assert {path.stem for path, time in times().items() if before[path] != time} == {
        "technical",
        "retention",
    }
    kpibook("backfill", "--force", "--from", "2026-06-01", "--to", "2026-08-31")
    assert snapshot(PUBLISHED) == sealed


def test_backfill_reads_a_source_only_for_a_date_with_no_capture(site, kpibook):
    site.configure(start=None)
    build()
    site.requests.clear()
    kpibook("backfill", "--from", "2026-07-01", "--to", "2026-08-31")
    assert list(Manifest.read(PUBLISHED).reports) == ["2026-07-06", DATE]
    assert site.requests
    assert not [path for path in site.requests if "/2026/08/" in path]


def choose_naively(reports):
    """The rule for one week and metric, on each report's reasons by instrument, latest first."""
    scoring = [name for name in reports if {"measured", "fixed"} & set(reports[name].values())]
    if not scoring:
        return {}
    chosen = scoring[0]
    found = {}
    for refdes in "abc":
        own = reports[chosen].get(refdes)
        found |= {refdes: (chosen, own)} if own else {}
        if own in (None, "unobserved", "store_behind", "fixed"):
            usable = ["measured", "fixed", "excluded"][: {"fixed": 1, None: 3}.get(own, 2)]
            earlier = [
                name for name in scoring if name < chosen and reports[name].get(refdes) in usable
            ]
            found |= {refdes: (earlier[0], reports[earlier[0]][refdes])} if earlier else {}
    return found


@given(
    st.lists(
        st.dictionaries(
            st.sampled_from("abc"),
            st.sampled_from(
                ["measured", "fixed", "excluded", "no_data", "store_behind", "unobserved"]
            ),
            min_size=1,
        ),
        max_size=5,
    )
)
def test_a_blank_that_only_waits_never_displaces_an_earlier_score(reasons):
    reports = {str(9 - number): cells for number, cells in enumerate(reasons)}
    columns = ["refDes", "reason"]
    candidates = (
        Candidate(
            name,
            "r",
            pd.DataFrame(cells.items(), columns=columns).assign(week=DATE, metric="science"),
        )
        for name, cells in reports.items()
    )
    found, sources = assemble(candidates, [DATE])
    assert found.refDes.is_unique
    assert choose_naively(reports) == {
        cell.refDes: (PeriodSources(sources).find(cell).report, cell.reason)
        for cell in found.itertuples()
    }
