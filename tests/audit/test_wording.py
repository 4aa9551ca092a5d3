"""The words for an incident's level, course and dates."""

import pytest

from kpibook.config.rows import Cause
from kpibook.incidents.causes import attach_causes
from kpibook.incidents.finding import find_incidents, tabulate_incidents
from kpibook.incidents.wording import describe_course, describe_incident, list_own
from kpibook.model.tables import CELLS, records
from kpibook.weeks import weeks_between
from support.reports import read

WEEKS = weeks_between("2026-01-05", "2026-12-28")
FIRST, SECOND = "SITE-NODE-01-A", "SITE-NODE-02-B"


@pytest.mark.parametrize(
    ("scores", "is_over", "words"),
    [
        ([61, 60, 44, 17, 22, 22, 20, 20, 9], False, "fell from 61% to 9% of the data expected"),
        ([61, 61, 61, 61, 61, 9], False, "fell from 61% to 9% of the data expected"),
        ([41, 39, 37, 36, 37, 31, 28], False, "fell from 41% to 28% of the data expected"),
        ([82, 54, 53, 55, 54], False, "delivered about 54%"),
        ([78, 78, 5, 78, 78], False, "delivered about 78% (5% at worst)"),
        ([59, 0, 0, 42], True, "delivered nothing"),
        ([59, 0, 0, 42], False, "delivered between 0% and 59% (lately 42%)"),
        ([31], True, "delivered 31%"),
    ],
)
def test_one_figure_stands_only_for_a_steady_level(scores, is_over, words):
    by_week = dict(zip(WEEKS, scores, strict=False))
    assert describe_course("delivery", {FIRST: by_week}, is_over) == words


def tabulate(scores, weeks, causes=()):
    blank = dict.fromkeys(CELLS.columns, "") | dict.fromkeys(CELLS._list_columns("int", "float"))
    cell = blank | {"metric": "retention", "reason": "measured"}
    record = CELLS.frame(
        [*(cell | {"refDes": refdes, "week": week, "value": value}).values()]
        for refdes, values in scores.items()
        for week, value in zip(WEEKS, values, strict=False)
    )
    incidents = find_incidents(record, weeks)
    attach_causes(incidents, dict.fromkeys(causes, weeks[-1]), record)
    return records(tabulate_incidents(incidents, record[record.week.isin(weeks)], lambda _: None))


def test_each_instrument_of_a_shared_incident_has_its_own_level_dates_and_cause():
    scores = {FIRST: [100, 0, 0, 0, 100], SECOND: [100, 74.9, 100, 100, 100]}
    rows = tabulate(scores, WEEKS[:5], [Cause(pattern=FIRST, start=None, end=None, text="Flooded")])
    [first], [second] = (map(describe_incident, list_own(rows, name)) for name in scores)
    shared = "1 other instrument of its node fell at the same time."
    assert first == (
        "Delivered nothing from the week to 2026-01-12 until the week to 2026-01-26. "
        f"{shared} Cause: Flooded"
    )
    assert second == f"Delivered 75% in the week to 2026-01-12. {shared} No cause is recorded."
    assert list_own(tabulate(scores, WEEKS[2:5]), SECOND) == []


@pytest.mark.parametrize(
    ("later", "weeks", "words"),
    [
        ([0], WEEKS[:4], "since the week to 2026-01-12."),
        ([0], WEEKS[2:4], "in these weeks. The loss began in the week to 2026-01-12."),
        ([0, 100], WEEKS[:3], "from the week to 2026-01-12 to the end of these weeks."),
        ([None], WEEKS[:4], "from the week to 2026-01-12 until at least the week to 2026-01-19."),
    ],
    ids=["goes on", "began before", "ends later", "is no longer scored"],
)
def test_a_stop_is_dated_as_its_report_knows_it(later, weeks, words):
    [row] = tabulate({FIRST: [100, 0, 0, *later]}, weeks)
    assert describe_incident(row) == f"Delivered nothing {words} No cause is recorded."


def test_an_incident_of_an_earlier_release_is_still_told():
    [row] = tabulate({FIRST: [100, 50, 50], SECOND: [100, 50, 50]}, WEEKS[:3])
    [own] = list_own([row._replace(members="", as_of="")], FIRST)
    assert describe_incident(own).startswith(
        "Delivered about 50% since the week to 2026-01-12. That is for 2 instruments"
    )


def test_a_deeper_fall_is_new_and_a_periods_alerts_end_with_it(real_year):
    alerts = read("results/2026-09-30/alerts.csv").query("incident != ''")
    nitrate, camera = (
        alerts[alerts.subject.str.endswith(code)] for code in ("NUTNRA301", "CAMDSB106")
    )
    assert (nitrate.new.item(), camera.new.item()) == ("true", "false")  # From 61 to 9, and flat.
    assert read("results/fy-2026-q3/alerts.csv").last_week.max() == "2026-06-29"
