"""What a programme manager asks: summaries and what-ifs."""

import io
from pathlib import Path

import pandas as pd
import pytest

from kpibook.api import open_report
from kpibook.config.rows import CORRECTIONS, HEADERS
from kpibook.config.settings import load_settings
from kpibook.files import read_all
from kpibook.runner.inputs import Inputs
from kpibook.runner.what_if import write_what_if
from support import earlier_tool
from support.observatory import CAMERA, CTD, DATE, OBS
from support.quick import build
from support.reports import snapshot
from support.rules import derive


def summarise(kpibook, *arguments):
    return pd.read_csv(io.StringIO(kpibook("summary", *arguments, "--csv")))


def test_the_real_quarter_delivered_16_terabytes(imported, monkeypatch, kpibook):
    monkeypatch.chdir(imported)
    printed = kpibook("summary", "FY-2026-Q3")
    assert "Delivered     16.04 TB" in printed
    assert "C1 Technical   98.0%  (unrounded 98.162)" in printed


def test_a_summary_is_of_a_period_as_far_as_it_goes_or_of_the_latest_report(summer, kpibook):
    assert "31 weeks, labelled 2026-01-05 to 2026-08-03" in kpibook("summary", "all")
    partial = kpibook("summary", "fy-2026-q4")
    assert "It lacks the weeks labelled 2026-08-10 to" in partial
    assert f"The bytes of {8 * 6} instrument-weeks are unknown" in partial
    assert kpibook("summary").startswith("Report of 2026-08-03")


@pytest.mark.parametrize(
    "choice",
    [("--only", "*-camds*"), ("--only", "CAMDS*"), ("--only", "camds"), ("--lens", "Class-CAMDS")],
)
def test_a_part_of_the_array_has_its_own_means_and_bytes(june, kpibook, choice):
    cameras, weeks = earlier_tool.INSTRUMENTS[:2], earlier_tool.YEAR[26:39]
    delivered = sum(earlier_tool.count_bytes(refdes, week) for refdes in cameras for week in weeks)
    found = summarise(kpibook, "fy-2026-q3", *choice).iloc[0]
    assert (found.unrounded, found.instruments, found.delivered_bytes) == (70, 2, delivered)


def test_typed_scores_can_be_left_out(june, kpibook):
    found = summarise(kpibook, "fy-2026-q3", "--without-fixed")
    assert found.unrounded[0] == pytest.approx((8 * 440 / 5 + 5 * 340 / 4) / 13)
    assert open_report("fy-2026-q3").summary(without_fixed=True).unrounded[0] == found.unrounded[0]
    printed = kpibook("summary", "fy-2026-q3", "--without-fixed")
    assert "13 weekly scores typed in and not counted" in printed


def test_instruments_under_a_level_are_listed_lowest_first(june, kpibook):
    found = summarise(kpibook, "fy-2026-q3", "--under", 90).query("metric == 'retention'")
    assert found.refDes.str[-9:].tolist() == ["CAMDSB901", "PHSENA902", "CAMDSB902"]
    assert found["mean"].tolist() == pytest.approx([52, 100 * 8 / 13, 88], abs=1e-3)
    assert f"52.0%  {earlier_tool.CAMERA}" in kpibook("summary", "fy-2026-q3", "--under", 90)


def test_a_choice_that_fits_nothing_is_refused(june, kpibook):
    assert "'*-CAMX*' fits no instrument" in kpibook("summary", "--only", "*-CAMX*", status=1)
    assert "Did you mean class-camds" in kpibook("summary", "--lens", "camds", status=1)
    assert "No sealed report holds a week" in kpibook("summary", "fy-2020", status=1)


def test_unknown_bytes_are_not_summed_as_none(site, kpibook):
    site.faults["CAMDSB901/2026/07/22/"] = 500
    derive()
    printed = kpibook("summary", DATE, "--only", CAMERA)
    assert "at least 58.72 MB (56 MiB" in printed
    assert "The bytes of 1 instrument-week are unknown" in printed
    assert "Synthetic data" in printed


def test_a_what_if_on_a_period_groups_the_pods_and_names_their_weeks(real_september, run):
    rows = Path("config/instrument_overrides.csv").read_text()
    late = rows.replace(",2026-08-17,", ",2026-08-24,").replace(",2026-08-10,", ",2026-08-17,")
    Path("late.csv").write_text(late)
    before = snapshot(Path("results"))
    printed = run("compute_kpi", "--period", "fy-2026-q4", "--instrument-overrides", "late.csv")
    assert "from 96 to 88 in 2026-08-17; from 96 to 87 in 2026-08-24." in printed
    assert "in the week labelled 2026-08-17: 9 instruments of CE04OSPS-SF01B" in printed
    assert "in the week labelled 2026-08-24: 9 instruments of RS01SBPS-SF01A" in printed
    assert {
        k: data for k, data in snapshot(Path("results")).items() if "what-if" not in k.parts
    } == before


def test_a_periods_what_if_from_python(june):
    printed = open_report("fy-2026-q3").what_if(
        "instrument_status.csv", "*-CAMDSB90[12],failed,,,,"
    )
    assert "unrounded 89.231 to 100.000" in printed
    assert "2026-04-06 to 2026-06-29: 2 instruments (CAMDSB901, CAMDSB902)" in printed


def test_a_what_if_from_the_sealed_tables_is_that_from_the_receipts(scored):
    """The seismometer's folder is 404, so its weeks are unobserved once it has a baseline."""
    Path("trial.csv").write_text(f"{HEADERS[CORRECTIONS]}\n{OBS},,,1 MiB,\n{CTD},,,14 MiB,\n")

    def try_it():
        inputs = Inputs.of(DATE, load_settings())
        return read_all(write_what_if(inputs, {CORRECTIONS: Path("trial.csv")})[0].folder)

    counted = try_it()
    build()
    assert try_it() == counted
    assert f"{OBS},{DATE},,".encode() in counted["weekly_delivery.csv"]
