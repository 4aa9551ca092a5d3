"""A year with nobody there: `kpibook update` alone, and one command for each alert.

`support/year.py` has the calendar. The year is lived once, and each test reads its log.
"""

import pickle
from datetime import date

import pytest

from support import changing_array
from support.changing_array import ADCP, CTD, FLUOROMETER, HYDROPHONE, PH, PRESSURE, THERMISTOR
from support.year import SENT, live, read_rows

FIRST_MONDAYS = [
    *("2025-10-06", "2025-11-03", "2025-12-01", "2026-01-05", "2026-02-02", "2026-03-02"),
    *("2026-04-06", "2026-05-04", "2026-06-01", "2026-07-06", "2026-08-03", "2026-09-07"),
    "2026-10-05",
]
EVENTS = {
    "a store is half rebuilt": ("2025-11-03", PRESSURE),
    "files are repackaged": ("2025-12-01", HYDROPHONE),
    "files come late": ("2026-02-02", CTD),
    "an instrument is new": ("2026-03-02", PH),
    "a rate is halved": ("2026-05-04", ADCP),
    "an instrument fails": ("2026-06-01", FLUOROMETER),
    "an instrument is repaired": ("2026-07-06", FLUOROMETER),
    "a store is missing": ("2026-08-03", PRESSURE),
    "an instrument leaves the catalog": ("2026-09-07", THERMISTOR),
}


@pytest.fixture
def year(built_once, run, monkeypatch):
    def make(folder):
        (folder / "log.pickle").write_bytes(pickle.dumps(live(folder, run, monkeypatch)))

    return pickle.loads((built_once("year", make) / "log.pickle").read_bytes())


def find_last(year, name):
    """The last packet of a name that the year sealed."""
    return [day.packets[name] for day in year.values() if name in day.packets][-1]


def read_cells(packet, refdes, metric):
    """Each week's score, or the reason that it has none."""
    return {
        cell["week"]: float(cell["value"]) if cell["value"] else cell["reason"]
        for cell in read_rows(packet / "cells.csv")
        if (cell["refDes"], cell["metric"]) == (refdes, metric)
    }


def read_headline(packet):
    return {row["metric"]: row["reported"] for row in read_rows(packet / "summary.csv")}


def test_only_the_day_with_the_archive_down_fails(year):
    failed = {when: day.printed for when, day in year.items() if day.status}
    assert "The archive is down" in failed.pop(changing_array.ARCHIVE_DOWN)
    assert failed == {}


def test_every_month_is_sealed_by_the_first_update_that_can(year):
    first = {name: when for when, day in reversed(year.items()) for name in day.packets}
    late = {"2026-01-05": "2026-01-06", "2026-04-06": "2026-05-04"}
    assert {name: first.get(name) for name in FIRST_MONDAYS} == {
        name: late.get(name, name) for name in FIRST_MONDAYS
    }
    for name in ("fy-2026", *(f"fy-2026-q{number}" for number in range(1, 5))):
        summary = read_rows(find_last(year, name) / "summary.csv")
        assert [row["complete"] for row in summary] == ["true"] * 3, name


def test_every_measured_cell_equals_an_independent_sum(year):
    wrong, checked = [], 0
    for when, day in year.items():
        for name, packet in day.packets.items():
            for cell in read_rows(packet / "cells.csv"):
                if cell["reason"] == "measured":
                    key = cell["refDes"], cell["week"], cell["metric"]
                    right = changing_array.score(*key, date.fromisoformat(when), day.is_reduced)
                    checked += 1
                    if float(cell["value"]) != right:
                        wrong.append((when, name, *key, cell["value"], right))
    assert wrong == []
    # Each report has 13 weeks or more, in which four instruments have C1 and C3, and two have C2.
    assert checked > len(FIRST_MONDAYS) * 13 * 10


def test_only_an_event_raises_a_new_alert(year):
    eventful = {when for when, _ in EVENTS.values()}
    raised = [
        (when, alert["id"], alert["subject"], alert["message"])
        for when, day in year.items()
        for alert in day.alerts
        if alert["report"] != when or when not in eventful
    ]
    assert raised == []


@pytest.mark.parametrize("event", EVENTS)
def test_an_event_raises_one_alert(year, event):
    when, refdes = EVENTS[event]
    alerts = [alert for alert in year[when].alerts if alert["report"] == when]
    assert [alert["subject"] for alert in alerts] == [refdes], [alert["id"] for alert in alerts]


@pytest.mark.parametrize("event", EVENTS)
def test_one_command_closes_an_alert_and_health_is_then_green(year, event):
    when, _ = EVENTS[event]
    day = year[when]
    status, printed = day.answers[0]
    assert status == 0, printed
    assert (day.health["healthy"], day.health["problems"]) == (True, [])
    if day.command == "acknowledge":  # An adopted row takes effect with the next update.
        assert day.health["alerts"] == []
        assert "0 new alerts, and 0 still open" in day.waiting
    still_open = [
        (later, name)
        for later in year
        for name, packet in year[later].packets.items()
        if later > when and name in FIRST_MONDAYS
        for alert in read_rows(packet / "alerts.csv")
        if (alert["id"], alert["open"]) == (day.alerts[0]["id"], "true")
        and alert["acknowledged"] == "false"
    ]
    assert still_open == []


def test_a_gap_is_named_and_holds_up_no_other_instrument(year):
    for when in ("2025-11-03", "2026-08-03"):
        packet = year[when].packets[when]
        assert set(read_cells(packet, PRESSURE, "science").values()) == {"unobserved"}
        assert PRESSURE in year[when].printed
        assert PRESSURE in year[when].health_before
    assert "unobserved" not in (year["2025-11-06"].packets["2025-11-03"] / "cells.csv").read_text()
    # The report of July held the quarter's first week too. It speaks only for the missing store.
    sources = read_rows(year["2026-08-03"].packets["fy-2026-q4"] / "sources.csv")
    assert {row["refDes"] for row in sources if row["report"] != "2026-08-03"} == {PRESSURE}


def test_repackaged_files_are_never_a_loss(year):
    for day in year.values():
        for packet in day.packets.values():
            assert "lost" not in {row["verdict"] for row in read_rows(packet / "witness.csv")}


def test_a_new_instrument_loses_nothing_before_its_first_full_week(year):
    for day in year.values():
        for name, packet in day.packets.items():
            for metric in ("technical", "retention"):
                scores = read_cells(packet, PH, metric).values()
                assert {score for score in scores if isinstance(score, float)} <= {100}, name
    assert read_cells(find_last(year, "fy-2026"), PH, "technical")["2026-02-23"] == 100


def test_a_repair_in_mid_week_is_no_loss_of_c1(year):
    scores = read_cells(find_last(year, "fy-2026"), FLUOROMETER, "technical")
    assert [scores[week] for week in ("2026-06-15", "2026-06-22", "2026-06-29")] == [
        *("failed", "failed"),
        100,
    ]


def test_a_halved_rate_costs_c3_and_not_c1(year):
    packet = find_last(year, "fy-2026")
    assert set(read_cells(packet, ADCP, "technical").values()) == {100}
    assert read_cells(packet, ADCP, "retention")["2026-04-20"] == 50


def test_the_last_days_of_an_instrument_that_left_are_reported(year):
    scores = read_cells(year["2026-09-07"].packets["2026-09-07"], THERMISTOR, "retention")
    assert (scores["2026-08-17"], scores["2026-08-24"]) == (100, 28.6)  # Two days in seven.


def test_the_sent_quarter_moves_once_and_says_by_how_much(year):
    sent = read_headline(year["2026-01-06"].packets[SENT])
    figures, moved = sent, {}
    for when, day in year.items():
        if when > "2026-01-06" and SENT in day.packets:
            before, figures = figures, read_headline(day.packets[SENT])
            moved |= {when: figures} if figures != before else {}
    assert list(moved) == ["2026-02-02"]
    # One day in seven came late, for one of seven instruments, in one of 13 weeks.
    was, now = (float(headline["technical"]) for headline in (sent, figures))
    assert now - was == pytest.approx(2 / 13, abs=1e-5)
    notice = f"{SENT}, C1 Technical: sent as {was:.1f}%, and is now {now:.1f}% (+0.2)"
    assert notice in year["2026-02-02"].printed
    told = [when for when, day in year.items() if "sent as" in day.printed + str(day.answers)]
    assert told == ["2026-02-02"]


@pytest.mark.parametrize("when", ["2025-10-07", "2026-08-12", "2026-10-06"])
def test_a_day_with_nothing_due_changes_nothing(year, when):
    day = year[when]
    assert (day.status, day.packets, day.requests, day.has_changed_files) == (0, {}, 0, False)
