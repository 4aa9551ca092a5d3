"""The sum behind a weekly score, for each reason that a score can have."""

import pytest

from kpibook.model.tables import CELLS, WEEKLY_FLAGS, records
from kpibook.views.sums import describe_sum, list_shares

KEY = "SY01TEST-MJ01A-01-CTDPFB901", "2026-08-03"
HALF = {"delivered_bytes": 1024, "expected_bytes": 2048, "computed": 50.0}
DIVISION = "1,024 bytes delivered ÷ 2,048 expected"
AT_FULL_RATE = f"{DIVISION} (its full rate in original_expected.csv) = 50.0%."


def describe(metric, reason, value=None, flags=(), **fields):
    cell = {name: "" if kind in ("", "text") else None for name, kind in CELLS.kinds.items()}
    cell |= {"refDes": KEY[0], "week": KEY[1], "metric": metric, "reason": reason, "value": value}
    shares = list_shares(WEEKLY_FLAGS.frame((*KEY, *row) for row in flags))
    return describe_sum(records(CELLS.frame([list((cell | fields).values())]))[0], shares)


def test_what_was_expected_names_the_file_that_set_it():
    reduced = HALF | {"status": "reduced", "status_note": "One lamp."}
    assert describe("technical", "measured", 50.0, **reduced) == (
        "50.0%",
        f"{DIVISION} = 50.0%. The team set that rate in instrument_status.csv: “One lamp”.",
    )
    assert describe("retention", "measured", 50.0, **reduced) == ("50.0%", AT_FULL_RATE)
    corrected = describe("retention", "measured", 50.0, **HALF, baseline_row="a row")
    assert "in baseline_overrides.csv" in corrected[1]


def test_a_score_over_100_says_what_it_counts_as():
    sizes = {"delivered_bytes": 7977, "expected_bytes": 1000, "computed": 797.7}
    score, working = describe("technical", "measured", 797.7, **sizes)
    assert score == "797.7%"
    assert working.endswith("= 797.7%. It counts as 100% in the means.")


@pytest.mark.parametrize(
    ("reason", "value", "score"),
    [("fixed", 100.0, "100.0%, typed in"), ("excluded", None, "Left out")],
)
def test_a_sum_that_the_team_overrode_is_given_as_not_used(reason, value, score):
    assert describe("technical", reason, value, **HALF, override_note="Diverted") == (
        score,
        f"Set in instrument_overrides.csv: “Diverted”. This sum is not used: {AT_FULL_RATE}",
    )


@pytest.mark.parametrize(
    ("sizes", "why"),
    [({"expected_bytes": 2048}, "has lost data"), ({"delivered_bytes": 9}, "rate is not known")],
)
def test_a_week_that_could_not_be_measured_has_no_sum(sizes, why):
    score, working = describe("technical", "unobserved", **sizes)
    assert (score, why in working, "÷" in working) == ("No score", True, False)


def test_c2_is_the_mean_over_the_parameters_that_have_a_flag_present():
    flags = [
        ("oxygen", "gross_range_test", 0, 0, 0, 0, 50, 0),
        ("salinity", "gross_range_test", 1, 0, 0, 1, 0, 0),
        ("temp", "climatology_test", 0, 0, 0, 1000, 0, 0),
        ("temp", "gross_range_test", 800, 60, 40, 100, 7, 3),
    ]
    assert describe("science", "measured", 70.0, flags, computed=70.0)[1] == (
        "Flags that did not fail: (1 ÷ 2 for salinity + 900 ÷ 1,000 for temp) ÷ 2 parameters "
        "= 70.0%."
    )
    assert "no flag counts" in describe("science", "measured", 70.0, computed=70.0)[1]
