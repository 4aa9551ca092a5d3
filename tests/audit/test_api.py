"""What every call of `kpibook.api` promises, and what users' saved notebooks rely on."""

import inspect
from datetime import date

import pandas as pd
import pytest

from kpibook import api
from kpibook.api import open_history, open_report
from kpibook.bundled import ROOT
from kpibook.errors import UserError
from kpibook.views import instrument as draw
from support.earlier_tool import SEPTEMBER
from support.observatory import CAMERA, CTD, DATE, OBS, add_row
from support.rules import derive


def list_public(owner):
    return {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}


def test_every_public_call_says_what_it_gives():
    calls = list_public(api.Report) | {"open_report": open_report, "open_history": open_history}
    for name, call in [*calls.items(), *list_public(api.Instrument).items()]:
        assert (inspect.getdoc(call) or "").startswith("Give"), name


def test_every_argument_of_every_call_answers_a_wrong_value_with_a_sentence(sealed):
    report = open_report()
    owners = list_public(report).values(), list_public(report.instrument(CTD)).values()
    calls = [call for values in owners for call in values if inspect.ismethod(call)]
    needed = {"start": DATE, "end": DATE, "file": "instrument_status.csv", "row": "", "name": CTD}
    for call in (open_report, open_history, *calls):
        parameters = inspect.signature(call).parameters
        right = {
            name: needed[name]
            for name, p in parameters.items()
            if p.default is p.empty and name in needed
        }
        for name in (*parameters, "misspelt"):
            for wrong in ("2026-13-45", 3.5, [1], {"a": "b"}, object()):
                with pytest.raises(UserError) as caught:
                    call(wrong) if name == "metrics" else call(**right | {name: wrong})
                assert "Traceback" not in "".join(caught.value._render_traceback_())
    with pytest.raises(UserError, match="Say which week"):
        report.instrument(CTD).missing_files()
    with pytest.raises(UserError, match="The row is empty"):
        report.what_if("instrument_status.csv", " ")


def test_a_metric_is_named_by_its_code_or_its_name_in_any_case(sealed, run, kpibook):
    report = open_report()
    ctd = report.instrument(CTD)
    for name in ("C2", "c2", "Science"):
        assert ctd.lowest_week(name) == DATE
        assert (
            ctd.neighbours(name).loc[CTD, DATE]
            == report.scores(name).sel(refDes=CTD, week=DATE)
            < 100
        )
    assert ctd.lowest_week("c1") == "2026-07-27"
    assert "kpi_heatmap_science.png" in run("plot_kpi", "--metric", "c2", "--date", DATE)
    kpibook("backfill", DATE, "--metric", "C3")
    assert "Write C1 or technical, C2" in kpibook("backfill", DATE, "--metric", "C4", status=1)


def test_a_monday_is_in_its_own_week_as_a_day_and_ends_the_week_as_a_label(sealed, capsys):
    """The CTD has no file on Tuesday 21 July."""
    ctd = open_report(day="2026-07-20").instrument(CTD)
    for monday in ("2026-07-20", date(2026, 7, 20), pd.Timestamp("2026-07-20")):
        assert ctd.missing_files(monday).day.tolist() == ["2026-07-21"]
    assert "week='2026-07-20' gives the week before" in capsys.readouterr().err
    assert ctd.missing_files(week="2026-07-20").empty
    assert ctd.missing_files(ctd.lowest_week("C1")).day.tolist() == ["2026-07-21"]
    assert ctd.files(day="2026-07-20").day.min() == "2026-07-20"
    assert ctd.files(week="2026-07-20").day.max() == "2026-07-19"
    assert ctd.explain(day="2026-07-20") == ctd.explain("2026-07-27")


def test_a_slow_decline_has_short_files_from_its_first_low_day(demo, monkeypatch):
    """The nitrate sensor loses three points a week, and its C1 is 77 in the week to 29 June."""
    monkeypatch.chdir(demo)
    faults = open_history().instrument("NUTNRA903").missing_files(day="2026-06-22")
    assert faults.problem.tolist() == ["short"] * 7


def test_a_score_over_100_counts_as_100_and_is_marked_as_is_a_typed_one(scored):
    add_row("baseline_overrides", f"{CAMERA},,,3.5 MiB,")  # It delivers 28 MiB a week.
    derive()
    report = open_report()
    assert report.cells_dataset().value.max() == 800
    # The CTD's 85.7 in one week is the only loss among three instruments and three weeks.
    assert report.scores("C1").mean() == pytest.approx(100 - 14.3 / 9)
    assert report.instrument(CAMERA).scores("C1").technical.mean() == 100
    assert "up to 800.0% of what" in report.instrument(CAMERA).findings()

    def list_marks(refdes):
        axes = draw.plot_scores(refdes, report.instrument(refdes).cells).axes[0]
        keyed = axes.get_legend_handles_labels()[1]
        return axes.get_title("left"), int(pd.notna(axes.lines[0].get_ydata()).sum()), keyed[1:]

    over = "over 100, which counts as 100"
    assert list_marks(CAMERA) == ("C1 Technical, at most 800.0%", 3, [over])
    assert list_marks(OBS)[1:] == (0, ["typed in"])


@pytest.mark.parametrize("release", ["0.1.0", "0.4.0"])
def test_the_investigation_of_an_earlier_release_runs_unchanged(sealed, release, capsys):
    code = (ROOT / f"tests/data/investigate-{release}.txt").read_text()
    exec(code.replace("PHSENA903", CTD), names := {})
    assert "the week to 2026-07-27 (Monday 2026-07-20" in capsys.readouterr().out
    assert release == "0.1.0" or names["faults"].day.tolist() == ["2026-07-21"]


def test_a_what_if_names_the_reruns_that_give_its_figure_and_what_stays(september):
    """The record has 4 weeks from August's report, which was published, and 17 from September's."""
    file, row = "instrument_overrides.csv", f"{CTD},{{}},,40,,,a trial".format
    said = open_history().what_if(file, row("2026-08-03"))
    assert f"add this line to config/{file}:\n  {row('2026-08-03')}\n" in said
    assert said.endswith(f"run:\n  kpibook run --date {SEPTEMBER}\n  kpibook period")

    said = open_history().what_if(file, row("2026-05-04"))
    assert f"run:\n  kpibook run --date {SEPTEMBER}\n  kpibook period\n" in said
    assert f"published or sent: {DATE}. " in said
    # With the CTD at 40, C1 falls from 90 to 80 in three weeks, and from 88 to 76 in the rest.
    assert f" to {(3 * 80 + 18 * 76) / 21:.3f} " in said
    assert f"will have C1 {(3 * 90 + 88 + 17 * 76) / 21:.3f}" in said
    add_row("instrument_overrides", row("2026-05-04"))
    assert "in place of line" in open_report("fy-2026-q4").what_if(file, row("2026-05-04"))
