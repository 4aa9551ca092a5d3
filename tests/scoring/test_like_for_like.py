"""A change between two periods, split by who stayed in the mean."""

import io

import pandas as pd
import pytest

from kpibook.model.tables import records
from kpibook.scoring.like_for_like import compare_headlines
from kpibook.views.movement import describe_change
from kpibook.weeks import weeks_between
from support.reports import read

WEEKS = weeks_between("2026-01-05", "2026-02-23")


def compare(**scores):
    """C2 in two periods of four weeks. A blank is given by its reason."""
    rows = [
        (f"SITE-NODE-{name}", week, "science", *((None, s) if isinstance(s, str) else (s, "")))
        for name, own in scores.items()
        for week, s in zip(WEEKS, own, strict=True)
    ]
    cells = pd.DataFrame(rows, columns=["refDes", "week", "metric", "value", "reason"])
    halves = cells[cells.week < WEEKS[4]], cells[cells.week >= WEEKS[4]]
    return records(compare_headlines("before", *halves))[1]


def word(split):
    earlier = {"name": "2026-01", "reported": {"science": split.previous}}
    earlier["like_for_like"] = {"science": split._asdict()}
    return describe_change(earlier, "science", split.reported)


def test_a_poor_instrument_that_leaves_in_the_last_week_does_not_pass_for_a_rise():
    split = compare(a=[100] * 4 + [96] * 4, b=[20] * 7 + ["excluded"])
    assert (split.previous, split.reported) == (60, 67.5)
    assert (split.change_alike, split.change_joined_or_left) == (-4, 11.5)
    assert word(split) == "Up from 60.0% in January 2026, but down 4.0 like for like."


@pytest.mark.parametrize(
    ("scores", "joined", "left"),
    [
        (["no_data", 50, 50, "excluded", 50, 50, "unobserved", "store_behind"], "", ""),
        ([50] * 5 + ["no_data"] * 3, "", "SITE-NODE-b"),
        (["not_deployed"] + [50] * 7, "SITE-NODE-b", ""),
        (["failed"] * 6 + [50] * 2, "SITE-NODE-b", ""),
    ],
)
def test_a_blank_week_is_no_departure(scores, joined, left):
    split = compare(a=[100] * 8, b=scores)
    assert (split.joined, split.left) == (joined, left)
    assert split.change_alike + split.change_joined_or_left == split.change


def test_with_no_instrument_in_both_there_is_no_change_like_for_like():
    split = compare(a=[90] * 4 + ["excluded"] * 4, b=["not_deployed"] * 4 + [70] * 4)
    assert (split.change_alike, split.change_joined_or_left) == (None, -20)
    assert word(split) == "Down from 90.0% in January 2026, with no instrument in common."


def test_the_real_fourth_quarter_fell_though_its_c2_rose(real_year, real_workbook, kpibook):
    split = read("results/fy-2026-q4/comparison.csv").set_index("metric").loc["science"]
    assert float(split.change) == pytest.approx(1.3, abs=0.05)
    # The mean of the same instruments, straight from the pivots.
    means = []
    for quarter in ("q3", "q4"):
        pivot = pd.read_csv(f"results/fy-2026-{quarter}/kpi_pivot_science.csv", index_col="refDes")
        gone = pivot.index.str.contains("SF01|MEAN|OPTAAC103|CTDBPN106|HPIESA101|ADCPTE101")
        means.append(pivot[~gone].mean().round().mean())
    assert float(split.change_alike) == pytest.approx(means[1] - means[0], abs=0.16)
    assert means[1] - means[0] < -0.8

    kpibook("sent", "fy-2026-q3", "--workbook", real_workbook)
    printed = kpibook("diff", "fy-2026-q3", "fy-2026-q4")
    assert "C2: This restates the 94.2% that was sent." in printed
    assert "No weekly score changed" not in printed
    assert "Nitrate sensor, Axial Base profiler (NUTNRA301): 83.3 to 41.0" in printed
    # The radiometer's store has no score for 2026-04-06.
    assert "(SPKIRA301): 39.1 to 36.1 (blank in 1 week, then in 0)" in printed
    table = pd.read_csv(io.StringIO(kpibook("diff", "fy-2026-q3", "fy-2026-q4", "--csv")))
    assert table.points[table.metric == "science"].sum() == pytest.approx(float(split.change))
