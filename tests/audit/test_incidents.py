"""Incidents and their alerts, on the real record and on small made-up ones."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpibook.incidents.runs import find_runs, find_steps, group_runs
from kpibook.model.workspace import Workspace
from kpibook.record.history import History
from kpibook.weeks import weeks_between
from support.observatory import CAMERA, CTD, DATE, home
from support.quick import build, make
from support.reports import read
from support.rules import reconcile
from support.team import SEPTEMBER

POD = "CE04OSPS-SF01B"
WEEKS = weeks_between("2026-01-05", "2026-12-28")


def about(table, code):
    return table[table.instruments.str.contains(code)]


def spans(scores, refdes="A"):
    by_week = {week: score for week, score in zip(WEEKS, scores, strict=False) if score is not None}
    return find_runs(refdes, by_week)


def place(run):
    return WEEKS.index(run.first), WEEKS.index(run.last)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([100, 85, 90, 100], []),
        ([100, 0, None, None, 0, 100], [(1, 4)]),
        ([100, 88, 78, 78], [(1, 3)]),
        ([100, 50, 100, 50, 100, 100, 50], [(1, 3), (6, 6)]),
        ([100, 50, 85, 85, 100], [(1, 3)]),
        ([83, 83, 40, 83, 83], [(2, 2)]),
    ],
)
def test_where_a_run_starts_and_ends(scores, expected):
    assert list(map(place, spans(scores))) == expected


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([83, 83, 83], [(4, 6)]),
        ([83, 83, 98, 83, 83, 98], []),
        ([83, 83, 40, 83, 83, 98], []),
        ([89, 89, 89, 89], []),
        ([96, 94, 92, 90, 88, 86, 84], []),
        ([83, 83, 83, 97, 83, 90, 97, 97], [(4, 9)]),
        ([83, 83, 83, 40, 83, 83], [(4, 9)]),
        ([83, 83, 83, 0, 0], [(4, 6)]),
    ],
    ids=["lasts", "dips", "broken", "small", "drifts", "recovers", "outlasts", "cut short"],
)
def test_a_lasting_step_is_found_above_80_and_takes_no_week_from_a_deeper_loss(later, expected):
    scores = [98] * 4 + later
    steps = find_steps("A", dict(zip(WEEKS, scores, strict=False)), spans(scores))
    assert list(map(place, steps)) == expected
    for step in steps:
        assert (min(step.scores.values()), step.is_cut) == (83, later[-1] == 0)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([100, 0, 100], [100, 30, 100], [{"A": (1, 1), "B": (1, 1)}]),
        ([100, 0, 100, 100], [100, 100, 100, 0], [{"A": (1, 1)}, {"B": (3, 3)}]),
        ([100] * 4 + [5], [100, 60, 60, 60, 5], [{"A": (4, 4), "B": (4, 4)}, {"B": (1, 3)}]),
        ([100, 0] + [100] * 5, [100] + [0] * 6, [{"A": (1, 1)}, {"B": (1, 6)}]),
        ([50, 50], [70, 70], [{"A": (0, 1)}, {"B": (0, 1)}]),
    ],
    ids=["together", "apart", "one was low already", "one stays down", "low from the start"],
)
def test_which_runs_of_a_node_are_one_incident(a, b, expected):
    groups = group_runs([*spans(a), *spans(b, "B")])
    assert [{run.refdes: place(run) for run in group} for group in groups] == expected


@given(st.lists(st.lists(st.sampled_from([None, 0, 30, 70, 85, 100]), max_size=14), max_size=4))
def test_every_week_under_80_is_in_exactly_one_incident(rows):
    runs = [run for n, scores in enumerate(rows) for run in spans(scores, str(n))]
    found = [
        (int(run.refdes), WEEKS.index(week))
        for group in group_runs(runs)
        for run in group
        for week, score in run.scores.items()
        if score < 80
    ]
    low = [
        (n, k) for n, row in enumerate(rows) for k, score in enumerate(row) if score in (0, 30, 70)
    ]
    assert sorted(found) == low


def test_receipts_date_an_incident_to_the_day(demo):
    """The demo's node is silent from 8 to 28 June, and its fluorometer from 15 to 17 July."""
    table = read(demo / f"results/{DATE}/incidents.csv").set_index("subject")
    days = table[["first_day", "last_day", "start_known_to", "end_known_to"]]
    assert days.loc["SY02VENT-MJ02B"].tolist() == ["2026-06-08", "2026-06-28", "day", "day"]
    assert days.loc["SY03RISE-SF03A-3B-FLORTD903"].tolist()[:2] == ["2026-07-15", "2026-07-17"]
    # Two of fourteen instruments, in three of thirteen weeks.
    points = float(table.points_retention["SY02VENT-MJ02B"])
    assert points == pytest.approx(100 * 2 / 14 * 3 / 13)


def test_a_later_report_still_knows_the_day_on_which_it_began(site):
    for day in range(16, 32):
        del site.archive.folders[f"/{home(CAMERA)}/2026/07/"][f"{day}/"]
    del site.archive.folders[f"/{home(CAMERA)}/2026/"]["08/"]
    first = read(build() / "data/incidents.csv")
    later = about(read(reconcile("2026-08-10", start="2026-07-27") / "incidents.csv"), CAMERA)
    assert later[["id", "first_day", "open"]].to_numpy().tolist() == [
        [first.id[0], "2026-07-16", "true"]
    ]
    assert CTD not in first.instruments.tolist()


def test_the_real_dates_that_the_hand_written_note_had_wrong(imported):
    folder = imported / "results/2026-06-29"
    table, note = read(folder / "incidents.csv"), (folder / "kpi_notes.md").read_text()
    assert about(table, "CTDPFB307").back_week.tolist() == ["2026-01-19"]
    assert about(table, "CTDBPN106").first_day.tolist() == ["2025-12-01"]
    assert (
        "(CTDPFB307) stopped in the week to 2025-11-17, and came back in the week to 2026-01-19"
        in note
    )
    assert "a CTD at Oregon Shelf (2025-12-08)" in note
    assert "Sept 2025" not in note + table.cause.sum()


def test_what_stays_low_is_alerted_above_cameras_that_deliver_too_much(imported):
    for name in ("2026-06-29", "2026-07-20", "2026-08-03"):
        table = read(imported / f"results/{name}/alerts.csv")
        for code in ("CAMDSB103", "CAMDSB106", "SPKIRA101"):
            [alert] = about(table, code).query("open == 'true'").itertuples()
            assert (alert.first_week <= "2025-11-03", alert.curated_row) == (True, "")
        assert table.message.str.contains("set too low").is_monotonic_increasing
        assert (table.new == "false").is_monotonic_increasing
    as_published = History(Workspace(imported / "results")).list_revisions("2026-06-29")[0]
    assert about(read(as_published.folder / "alerts.csv"), "SPKIRA101").open.tolist() == ["true"]


def test_the_worst_monday_opens_with_the_pod(real_september, kpibook):
    Path("results/2026-08-10").mkdir()
    for table in Path("results", SEPTEMBER).glob("weekly_*.csv"):
        read(table).query("week <= '2026-08-10'").to_csv(
            f"results/2026-08-10/{table.name}", index=False
        )
    alerts = read(reconcile("2026-08-10") / "alerts.csv")
    first = alerts.iloc[0]
    assert (first.subject, first.first_week, first.new) == (POD, "2026-08-10", "true")
    assert (len(first.instruments.split()), (alerts.new == "true").sum()) == (9, 1)
    assert set(about(alerts[1:], POD).rule) == {"failing_qartod"}
    assert (first.curated_file, first.other_file) == (
        "instrument_status.csv",
        "instrument_overrides.csv",
    )
    printed = kpibook("alerts", "--date", "2026-08-10")
    assert "C1 98 to 90" in printed.splitlines()[0]
    assert "fell sharply for the Oregon Offshore science pod" in printed.splitlines()[0]


def test_september_has_its_steps_down_and_the_row_that_starts_late(real_september):
    alerts = read(f"results/{SEPTEMBER}/alerts.csv")
    assert (alerts.rule[0], alerts.subject[0], alerts.open[0]) == ("late_row", POD, "true")
    assert "2026-08-03,2026-08-10,exclude,exclude,exclude" in alerts.curated_row[0]
    for code, words in {"TRHPHA302": "about 78%", "OPTAAC103": "between 13% and 78%"}.items():
        [alert] = about(alerts, code).itertuples()
        assert (alert.rule, alert.new, words in alert.message) == ("step_down", "true", True)
    [step] = about(alerts, "PHSENA301").itertuples()  # From 98 to 83, beside its pod's CO2 sensor.
    assert (step.rule, step.new, step.first_week) == ("step_down", "true", "2026-09-07")
    assert step.instruments.split()[1].endswith("PCO2WA301")
    kpi = read(f"results/{SEPTEMBER}/kpi.csv").replace("", "100")
    lowest = (
        kpi[["pct_technical", "pct_science"]].astype(float).min(axis=1).groupby(kpi.refDes).min()
    )
    losses = alerts[~alerts.message.str.contains("set too low")]
    assert not set(" ".join(losses.instruments).split()) & set(lowest.index[lowest >= 85])


def test_the_real_fourth_quarters_note_is_one_page_that_discloses_the_pods(real_september):
    note = Path("results/fy-2026-q4/kpi_notes.md").read_text()
    assert len(note.split()) < 300
    for words in (
        "(C1): 96.5%",
        "the Oregon Offshore science pod from the week to 2026-08-17",
        "the Slope Base science pod from the week to 2026-08-24",
        "science pod not deployed (budget)",
        "Hydrophones and seismometers are typed in as 100%",
        "C1 and C3: 306 weekly scores typed in, 117 left out",
        "instruments that joined",
        "This lifted C2",
        "science pod delivered about 10% in the week to 2026-08-10 (C1 and C3 -0.6)",
        "Before sending",
    ):
        assert words in note
    assert not [
        words for words in ("close this row", "avg weekly", "RS0", "CE0", ".csv") if words in note
    ]


def test_a_cause_goes_to_the_incident_that_it_was_given_for(real_september, kpibook):
    """Four of the pod's sensors had been failing their tests for months before it fell."""
    table = read("results/fy-2026-q4/incidents.csv")
    for subject, cause in (
        (POD, "Recovered early -- ask the pilot"),
        ("CAMDSB106", "x"),
        ("CAMDSB106", "A lamp"),
    ):
        key = table.id[(table.kind == "delivery") & table.subject.str.endswith(subject)].item()
        kpibook("acknowledge", key, cause, "--date", "fy-2026-q4")
    with Path("config/causes.csv").open("a") as file:
        file.write("*-CAMDSB103,2026-07-06,2026-07-07,A power cut of one day\n")
    folder = make("fy-2026-q4", "kpi_notes.md").folder
    found = read(folder / "incidents.csv").query("cause != '' and status == ''")
    assert sorted(zip(found.subject.str[-5:], found.acknowledged, strict=True)) == [
        ("SB106", "true"),
        ("SF01B", "true"),
    ]
    note = (folder / "kpi_notes.md").read_text()
    assert re.search(
        r"Two still cameras .*\(C1 -1.0, C3 -0.9\).\u2020 Causes include: A lamp.\n", note
    )
    assert "pilot" not in note


def test_the_note_dates_what_the_bytes_show_and_not_what_the_rows_say(real_september):
    """After the cruise, with the failed rows not yet ended and the pods not yet excluded."""
    status, overrides = (Path(f"config/instrument_{kind}.csv") for kind in ("status", "overrides"))
    status.write_text(status.read_text().replace(",2026-08-10,,", ",,,"))
    overrides.write_text(re.sub(".*science pod not.*\n", "", overrides.read_text()))
    note = (make(SEPTEMBER, "kpi_notes.md").folder / "kpi_notes.md").read_text()
    assert "Five failed instruments delivered next to nothing until the week to 2026-08-17" in note
    assert "The Slope Base science pod stopped in the week to 2026-08-24" in note
    assert "left C2 for want of data, which lifted it" in note


def test_no_row_is_offered_for_a_stop_that_lies_before_the_report(site):
    rows = {"2026-07-13": [100, 0, 0], DATE: [50, 50, 50]}
    Path("config/original_expected.csv").write_text(f"refDes,original_p95_weekly_bytes\n{CTD},100")
    weeks = iter(weeks_between("2026-06-29", DATE))
    for name, sizes in rows.items():
        (folder := Path("results", name)).mkdir(parents=True)
        lines = "".join(f"{CTD},{next(weeks)},{size}\n" for size in sizes)
        (folder / "weekly_delivery.csv").write_text(f"refDes,week,delivered_bytes\n{lines}")
        build(name, may_read=[])
    offered = [read(f"results/{name}/alerts.csv").curated_row.item() for name in rows]
    assert offered == [f"{CTD},failed,2026-06-29,,,", ""]


def test_low_days_that_do_not_join_the_rest_of_a_loss_date_nothing(site):
    """The camera sends nothing on 20 to 23 July, works for three days, and then stops."""
    for day in (20, 21, 22, 23, *range(27, 32)):
        site.archive.folders[f"/{home(CAMERA)}/2026/07/"].pop(f"{day}/")
    [incident] = read(reconcile() / "incidents.csv").itertuples()
    assert (incident.first_day, incident.start_known_to) == ("2026-07-20", "week")
