from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpibook.errors import UserError
from kpibook.weeks import Period, Window, describe_runs, week_of

days = st.dates(date(2024, 1, 1), date(2027, 12, 31))


def test_a_week_is_labelled_by_the_monday_after_it():
    assert week_of("2026-07-27") == week_of("2026-08-02") == "2026-08-03"
    assert week_of("2026-08-03") == "2026-08-10"


@given(days, days, days)
def test_only_whole_weeks_that_are_over_count(start, end, now):
    mondays = (date(2024, 1, 1) + timedelta(weeks=n) for n in range(210))
    expected = [
        str(monday + timedelta(7))
        for monday in mondays
        if start <= monday and monday + timedelta(6) <= end and monday + timedelta(6) < now
    ]
    if expected:
        assert list(Window.between(start, end, now).weeks) == expected
    else:
        with pytest.raises(UserError, match="no whole week"):
            Window.between(start, end, now)


@pytest.mark.parametrize(
    ("name", "year_start", "first", "last", "before"),
    [
        ("2026-06", 10, "2026-06-01", "2026-06-29", "2026-05"),
        ("FY-2026-Q3", 10, "2026-04-06", "2026-06-29", "fy-2026-q2"),
        ("fy-2026-q1", 10, "2025-10-06", "2025-12-29", "fy-2025-q4"),
        ("fy-2026", 10, "2025-10-06", "2026-09-28", "fy-2025"),
        ("fy-2026", 1, "2026-01-05", "2026-12-28", "fy-2025"),
    ],
)
def test_a_period_holds_the_weeks_whose_labels_fall_in_it(name, year_start, first, last, before):
    period = Period.parse(name, year_start)
    weeks = period.weeks([])
    assert (weeks[0], weeks[-1], period.previous().name) == (first, last, before)


def test_runs_break_at_a_missing_week():
    weeks = ["2026-06-01", "2026-06-08", "2026-06-22"]
    assert describe_runs(weeks) == "2026-06-01 to 2026-06-08, 2026-06-22"
