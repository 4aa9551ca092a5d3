import json
from pathlib import Path

import pandas as pd
import pytest

from kpibook.config.rows import HEADERS, OVERRIDES
from kpibook.weeks import weeks_between
from support.observatory import DATE, MIB, OBS, WEEKS, add_row, write_config
from support.reports import cells, read
from support.rules import hear, reconcile
from support.witnesses import availability

REPORT = Path("results", DATE)


def verdicts(folder=REPORT):
    table = read(folder / "witness.csv")
    return table[table.metric == "technical"].assign(code=table.refDes.str[-9:])


def alerts(folder=REPORT):
    return {(row.rule, row.subject[-9:]): row for row in read(folder / "alerts.csv").itertuples()}


def test_one_real_hydrophone_is_lost_for_twenty_weeks_and_its_siblings_never(imported):
    for name in ("2026-06-29", "2026-07-06", "2026-07-20", "2026-08-03"):
        table = verdicts(folder := imported / "results" / name)
        others = table[table.code.str.startswith("HYDBB") & (table.code != "HYDBBA105")]
        assert others.code.nunique() == 5
        assert set(others.verdict) <= {"diverted", "delivered"}
        assert {code for _, code in alerts(folder) if "HYD" in code} <= {"HYDBBA105"}
        assert set(table.verdict[table.code.str.contains("OBS|HYDLF")]) == {"unknown"}

    table, found = (load(imported / "results/2026-06-29") for load in (verdicts, alerts))
    own = table[table.code == "HYDBBA105"]
    assert own.week.tolist() == weeks_between("2025-10-06", "2026-02-16")
    assert set(own.verdict) == {"lost"}
    assert (own.measured == "0.0").tolist() == [True] * 7 + [False] * 13
    short = found["hidden_loss", "HYDBBA105"]
    assert (short.first_week, short.weeks) == ("2025-11-24", "13")
    # 2.8% of its baseline came, and 61.6% of its best siblings'.
    assert short.curated_row.startswith(f"{own.refDes.iloc[0]},2025-11-17,2025-11-24,4.5,4.5,exc")


def test_the_real_headline_as_measured_is_that_of_a_plain_recount(imported):
    folder = imported / "results/2026-06-29"
    scores = pd.read_csv(folder / "kpi.csv").set_index(["refDes", "week"]).pct_technical
    measured = pd.read_csv(folder / "witness.csv").query("metric == 'technical'")
    scores.loc[measured.set_index(["refDes", "week"]).index] = measured.measured.to_numpy()
    expected = scores.clip(upper=100).groupby("week").mean().round().mean()
    found = json.loads((folder / "metrics.json").read_text())["as_measured"]["technical"]
    assert found == {"reported": round(expected, 6), "fixed": 23 * 39 + 20, "unknown": 18 * 39}
    assert (
        f"{expected:.1f}%, with measurements in place of 215 of its 917 typed scores"
        in (folder / "index.html").read_text()
    )
    assert "Typed scores hide 20 weeks of loss by a" in (folder / "kpi_notes.md").read_text()


def test_a_hydrophone_is_judged_by_its_siblings_and_by_the_array():
    weeks = {  # Three hydrophones, another instrument, and the verdicts.
        (100, 98, 99, 100): "delivered delivered delivered",
        (40, 41, 38, 100): "diverted diverted diverted",
        (20, 41, 40, 100): "lost diverted diverted",
        (0, 0, 60, 100): "lost lost diverted",
        (0, 0, 0, 100): "diverted diverted diverted",
        (30, 30, 30, 30): "lost lost lost",
    }
    names = [
        f"SY01TEST-LJ01A-0{n}-{code}90{n}" for n, code in enumerate(["HYDBBA"] * 3 + ["CTDPFB"])
    ]
    write_config(Path(), instrument_overrides=["*-HYDBBA*,,,100,100,exclude,diverted"])
    baseline = [f"{name},{100 * MIB}" for name in names]
    Path("config/original_expected.csv").write_text(
        "\n".join(["refDes,original_p95_weekly_bytes", *baseline])
    )
    rows = [
        f"{name},{label},{size * MIB}"
        for label, sizes in zip(weeks_between("2026-06-29", DATE), weeks, strict=True)
        for name, size in zip(names, sizes, strict=True)
    ]
    REPORT.mkdir(parents=True)
    (REPORT / "weekly_delivery.csv").write_text("\n".join(["refDes,week,delivered_bytes", *rows]))
    reconcile(may_read=[])
    table = verdicts()
    assert table.groupby("week").verdict.agg(" ".join).tolist() == list(weeks.values())
    assert table.measured[:6].tolist() == ["100.0", "97.6", "48.8", "0.0", "", "30.0"]


FULL, NONE = [100] * 7, [None] * 7


@pytest.mark.parametrize(
    ("slow", "fast", "expected"),
    [
        (FULL + FULL + [50] * 7, FULL + [30] * 7 + [0] * 7, "delivered 100, diverted 100, lost 50"),
        (
            [100] * 5 + [None] * 6 + [100] * 3 + NONE,
            [100] * 5 + [None] * 6 + [100] * 3 + NONE,
            "delivered 100, unknown, unknown",
        ),
        ([0, 0, *NONE[2:], *NONE, *NONE], NONE + FULL + [0] * 7, "lost 0, delivered 100, unknown"),
        (FULL * 3, NONE * 2 + FULL, "unknown 100, unknown 100, delivered 100"),
    ],
)
def test_a_seismometer_works_by_its_slow_channel_and_a_lagging_day_is_no_zero(
    heard, slow, fast, expected
):
    heard.replies["/mustang"] = availability(slow, fast)
    hear()
    reconcile()
    found = (
        f"{row.verdict} {row.measured.removesuffix('.0')}".strip()
        for row in verdicts().itertuples()
    )
    assert ", ".join(found) == expected
    assert cells(OBS, "technical") == [100, 100, 100]


def test_a_low_frequency_hydrophone_has_only_its_stations_word(heard, site):
    hydrophone = "SY02TEST-MJ02A-04-HYDLFA901"
    with Path("catalog.csv").open("a") as file:
        file.write(f"{hydrophone},\n")
    add_row("instrument_overrides", "*-HYDLF*,,,100,100,exclude,elsewhere")
    hear(stations={"HYDLFA901": "SYN01"})
    reconcile()
    table = verdicts().set_index(["code", "week"])
    own = table.loc["HYDLFA901", WEEKS[1]]
    assert (own.verdict, own.witness) == ("lost", "mustang (station only)")
    assert "only the word of station SYN01" in own.evidence
    assert set(table.loc["OBSBBA901"].verdict) == {"unknown"}


def test_the_ready_row_brings_a_hidden_loss_into_the_score_and_ends_its_alert(heard, kpibook):
    printed = kpibook("run")
    # The CTD has 6 of 7 days in that week: (85.7 + 100 + 0) / 3 is 62, and with a typed 100, 95.
    assert "C1 Technical 98.3%" in printed
    assert "As measured, C1 is 87.3%, with measurements in place of its 3 typed scores" in printed
    assert "lost, at 0.0%" in kpibook("explain", "OBS", WEEKS[1])
    assert "needs a reason" not in kpibook("adopt", "hidden_outage")
    assert "C1 Technical 87.3%" in kpibook("run")
    assert cells(OBS, "technical") == cells(OBS, "retention") == [100, 0, 100]
    assert cells(OBS, "science") == ["excluded"] * 3
    assert ("hidden_outage", "OBSBBA901") not in alerts()
    note = (REPORT / "kpi_notes.md").read_text()
    assert (
        "as 100%, and left out of C2. Reason: elsewhere. Other scores are typed in for 1 " in note
    )
    assert "Scored as measured by EarthScope" in note


def test_an_exclusion_of_weeks_that_now_score_well_can_be_closed(site, kpibook):
    ctd = "SY01TEST-LJ01A-01-CTDPFB901"
    add_row("instrument_overrides", f"{ctd},,,,,exclude,wrong limits")
    reconcile()
    assert "scored at least 90% in 3 weeks" in alerts()["needless_exclusion", "CTDPFB901"].message
    kpibook("adopt", "needless")
    rows = Path("config", OVERRIDES).read_text().splitlines()
    assert rows[::2] == [HEADERS[OVERRIDES], f"{ctd},,2026-07-13,,,exclude,wrong limits"]


def test_the_real_exclusions_that_still_score_badly_raise_nothing(imported):
    folder = imported / "results/2026-08-03"
    table = read(folder / "cells.csv").query("reason == 'excluded' and computed != ''")
    assert table.refDes.nunique() == 3
    assert "needless_exclusion" not in {rule for rule, _ in alerts(folder)}


def test_the_demo_has_a_story_for_each_verdict(demo):
    table = verdicts(demo / REPORT)
    assert set(table.verdict) == {"delivered", "diverted", "lost", "unknown"}
    for name in ("nereus", "mustang", "annotations"):
        assert json.loads((demo / REPORT / "capture" / name / "capture.json").read_text())[
            "synthetic"
        ]
