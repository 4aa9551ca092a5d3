from decimal import ROUND_HALF_EVEN, Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpibook.config.curated import Curated
from kpibook.model.tables import CELLS, DAILY_DELIVERY
from kpibook.scoring.cells import Weekly, score_cells
from kpibook.scoring.delivery import take_p95
from kpibook.scoring.pivots import make_pivot
from support.observatory import CTD, write_config

WEEK = "2026-08-03"
FAILED, HALVED = f"{CTD},failed,,,,", f"{CTD},reduced,,,500 B,"
KEY = CTD, WEEK


def score_week(delivered, science, why_blank, status, override, **detail):
    """The three cells of one week, against a baseline of 1000 bytes."""
    overrides = [f"{CTD},,,{override},"] if override else []
    write_config(
        Path(), instrument_status=[status] if status else [], instrument_overrides=overrides
    )
    Path("config/original_expected.csv").write_text(f"refDes,original_p95_weekly_bytes\n{CTD},1000")
    observed = {KEY: delivered}, "unobserved", {KEY: (science, None)}, lambda *_: why_blank
    return score_cells(
        Weekly([CTD], [WEEK], *observed, **detail), Curated.read(Path("config")).check()
    )


@pytest.mark.parametrize(
    ("delivered", "science", "status", "override", "expected"),
    [
        (400, 90.0, None, None, [40, 90, 40]),
        (400, 90.0, HALVED, None, [80, 90, 40]),
        (400, 90.0, FAILED, None, ["failed", 90, 40]),
        (400, 90.0, None, "100,100,100", [100, 90, 100]),
        (400, None, None, "100,100,100", [100, 100, 100]),
        (400, 90.0, FAILED, "100,100,", ["failed", 90, 40]),
        (400, 90.0, FAILED, "exclude,exclude,exclude", ["excluded"] * 3),
        (None, None, None, None, ["unobserved"] * 3),
        (None, None, None, "100,exclude,50", [100, 50, "excluded"]),
        (None, None, FAILED, "100,100,", ["failed", "unobserved", "unobserved"]),
        (1500, 90.0, None, None, [150, 90, 150]),
    ],
)
def test_precedence(delivered, science, status, override, expected):
    cells = score_week(delivered, science, "unobserved", status, override)
    assert [
        row.value if row.value == row.value else row.reason for row in cells.itertuples()
    ] == expected


def pivot_of(values):
    rows = [
        {"refDes": f"A-B-C-D{n:03}", "week": WEEK, "metric": "science", "value": value}
        for n, value in enumerate(values)
    ]
    frame = CELLS.frame([row.get(column) for column in CELLS.columns] for row in rows)
    return make_pivot(frame, "science")[WEEK].tolist()


def test_pivot_cells_round_half_to_even_and_mark_over_delivery():
    assert pivot_of([100.1, 100.0, 98.5, 99.5, None]) == ["100+", "100", "98", "100", "", "100"]


@given(st.lists(st.integers(0, 1300), min_size=1, max_size=12))
def test_the_mean_row_is_exact(tenths):
    mean = Decimal(sum(min(tenth, 1000) for tenth in tenths)) / (10 * len(tenths))
    assert pivot_of([tenth / 10 for tenth in tenths])[-1] == str(
        mean.quantize(Decimal(1), ROUND_HALF_EVEN)
    )


def test_the_baseline_is_the_interpolated_p95_of_weeks_with_data():
    days = {
        "2026-06-01": 100,
        "2026-06-02": 100,
        "2026-06-08": 300,
        "2026-06-15": 0,
        "2026-06-29": 1000,
    }
    daily = DAILY_DELIVERY.frame((CTD, day, 1, size, size, size, 0) for day, size in days.items())
    # The weeks are 200, 300 and 1000, and the p95 is nine tenths of the way from 300 to 1000.
    assert take_p95(daily, [CTD, "silent"]).to_numpy().tolist() == [
        [CTD, "20260601", "20260629", 3, 930, "930 bytes"],
        ["silent", "", "", 0, 0, "0 B"],
    ]


@pytest.mark.parametrize(
    ("delivered", "raw_days", "record_days", "fixed", "expected"),
    [
        (1000, 7, 3, "", "store_behind"),
        (1000, 7, 4, "", "measured"),
        (1000, 6, 3, "", "measured"),
        (100, 1, 0, "", "store_behind"),
        (99, 7, 1, "", "measured"),
        (99, 7, 0, "", "no_data"),
        (None, None, 1, "", "measured"),
        (1000, None, 0, "", "store_behind"),
        (1000, None, 1, "", "measured"),
        (1000, 7, 1, "80", "fixed"),
    ],
)
def test_a_store_is_behind_with_records_on_under_half_of_the_days_of_raw_files(
    delivered, raw_days, record_days, fixed, expected
):
    detail = {
        "delivery_detail": {KEY: {"days_with_data": raw_days}} if raw_days else {},
        "record_days": {KEY: record_days},
    }
    science = 90.0 if record_days else None
    cells = score_week(delivered, science, "no_data", None, f"100,100,{fixed}", **detail)
    assert cells.reason[1] == expected
