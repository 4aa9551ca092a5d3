import io
from pathlib import Path

import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from kpibook.audit.changes import compare
from kpibook.audit.comparison import describe_changes
from kpibook.model.tables import CELLS
from kpibook.weeks import weeks_between
from support.observatory import CAMERA, CTD, DATE, MIB, add_row, home
from support.reports import read
from support.rules import derive, reconcile


def late(site):
    site.archive.add(f"{home(CTD)}/2026/07/late_20260721T0000.dat", MIB)


def removed(site):
    del site.archive.folders[f"/{home(CAMERA)}/2026/07/"]["22/"]


def reprocessed(site):
    zarr.open_array("zarr/ctd/temp_qartod_executed")[:] = "11"


def rebased(site):
    baseline = Path("config/original_expected.csv")
    baseline.write_text(baseline.read_text().replace(str(28 * MIB), str(56 * MIB)))


def given_a_store(site):
    Path("catalog.csv").write_text(Path("catalog.csv").read_text().replace("None", "ctd"))


def retired(site):
    Path("catalog.csv").write_text(Path("catalog.csv").read_text().replace(f"{CAMERA},None\n", ""))


@pytest.mark.parametrize(
    ("change", "cause", "cells", "detail"),
    [
        (late, "late_data", 2, "6 MiB to 7 MiB"),
        (removed, "removed_data", 2, "28 MiB to 24 MiB"),
        (reprocessed, "reprocessed_flags", 1, ""),
        (rebased, "new_baseline", 6, "28 MiB to 56 MiB"),
        (given_a_store, "joined", 3, "was no_store"),
        (retired, "left", 6, "gone from the catalog"),
        (
            lambda _: add_row("instrument_status", f"{CTD},failed,2026-07-27,,,leak"),
            "curated_row",
            1,
            "instrument_status.csv:2 (failed, from 2026-07-27): leak",
        ),
        (
            lambda _: add_row("instrument_status", f"{CTD},reduced,2026-07-27,,6 MiB,"),
            "curated_row",
            1,
            "instrument_status.csv:2 (reduced to 6 MiB a week, from 2026-07-27)",
        ),
        (
            lambda _: add_row("baseline_overrides", f"{CTD},,,8 MiB,"),
            "curated_row",
            6,
            "baseline_overrides.csv:2 (capacity 8 MiB a week, always)",
        ),
        (
            lambda _: add_row("instrument_overrides", f"{CTD},,,,,exclude,"),
            "curated_row",
            3,
            "instrument_overrides.csv:3 (C2 exclude, always)",
        ),
    ],
)
def test_each_changed_cell_has_its_one_cause(sealed, site, change, cause, cells, detail):
    change(site)
    changes = read(reconcile(refresh=True, accept_removals=True) / "changes.csv")
    own = changes[changes.refDes != ""]
    assert (own.cause.tolist(), set(own.detail)) == ([cause] * cells, {detail})


grids = st.dictionaries(
    st.tuples(st.sampled_from("ABCD"), st.sampled_from(weeks_between("2026-07-06", "2026-08-03"))),
    st.none() | st.integers(0, 1200).map(lambda tenths: tenths / 10),
    min_size=1,
).filter(lambda grid: any(value is not None for value in grid.values()))


def frame(grid):
    blank = {column: "" if kind in ("", "text") else None for column, kind in CELLS.kinds.items()}
    rows = (
        blank
        | {
            "refDes": refdes,
            "week": week,
            "metric": "science",
            "value": value,
            "reason": "no_data" if value is None else "measured",
        }
        for (refdes, week), value in grid.items()
    )
    return CELLS.frame(row.values() for row in rows)


def figures(grid):
    weeks = {}
    for (_, week), value in grid.items():
        if value is not None:
            weeks.setdefault(week, []).append(round(min(value, 100) * 10))
    means = [sum(tenths) / (10 * len(tenths)) for tenths in weeks.values()]
    return sum(map(round, means)) / len(means), sum(means) / len(means)


@given(grids, grids)
def test_the_causes_add_up_to_the_change_in_the_headline(before, after):
    changes = compare(frame(before), frame(after))
    reported, unrounded = (
        new - old for old, new in zip(figures(before), figures(after), strict=True)
    )
    assert changes.points.sum() == pytest.approx(reported, abs=1e-6)
    assert changes.points[changes.cause != "rounding"].sum() == pytest.approx(unrounded, abs=1e-6)


def test_between_the_real_july_and_august_only_one_adcp_changed(imported, monkeypatch, kpibook):
    changes = read(imported / "results/2026-08-03/changes.csv")
    own = changes[changes.refDes != ""]
    assert (
        own[["metric", "refDes", "before", "cause"]].to_numpy().tolist()
        == [["science", "CE04OSBP-LJ01C-05-ADCPSI103", "", "joined"]] * 11
    )
    monkeypatch.chdir(imported)
    printed = kpibook("diff", "2026-07-20", "2026-08-03")
    assert printed.count("No weekly score changed") == 2
    assert "11 weekly scores of ADCPSI103" in printed


@pytest.mark.parametrize(
    ("file", "column", "was", "now", "cause"),
    [
        ("weekly_science.csv", "pct_science", 90, 80, "unknown"),
        ("weekly_delivery.csv", "delivered_bytes", 7 * MIB, 5 * MIB, "unknown"),
        ("weekly_delivery.csv", "delivered_bytes", 5 * MIB, 7 * MIB, "late_data"),
    ],
)
def test_without_receipts_a_cause_is_not_guessed(site, kpibook, file, column, was, now, cause):
    for name, value in ("2026-08-03", was), ("2026-08-04", now):
        Path("results", name).mkdir(parents=True)
        for table in ("weekly_delivery.csv", "delivered_bytes", MIB), (file, column, value):
            text = f"refDes,week,{table[1]}\n{CTD},2026-08-03,{table[2]}\n"
            Path("results", name, table[0]).write_text(text)
        derive(name, accept_removals=True, may_read=[])
    changes = read(io.StringIO(kpibook("diff", "2026-08-03", "2026-08-04", "--csv")))
    assert set(changes.cause[changes.refDes != ""]) == {cause}


def test_a_fixed_c2_that_is_now_measured_has_no_guessed_cause_if_its_store_was_not_read():
    before = frame({("A", DATE): 100.0}).assign(reason="fixed")
    after = frame({("A", DATE): 50.0}).assign(flags="x: 1 pass, 1 fail", days_with_data=7)
    [change] = compare(before, after).query("refDes == 'A'").itertuples()
    assert change.cause == "unknown"
    assert change.detail == "was fixed; one report did not read its store"


def test_past_eight_groups_the_smallest_changes_share_a_line():
    """Each instrument falls in a week of its own, by 10 points more than the last."""
    keys = list(zip("ABCDEFGHI", weeks_between("2026-06-08", DATE), strict=True))
    before = frame(dict.fromkeys(keys, 100.0))
    after = frame({key: 90.0 - 10 * number for number, key in enumerate(keys)})
    assert "-1.111 in other weeks: A" in describe_changes(before, after)
