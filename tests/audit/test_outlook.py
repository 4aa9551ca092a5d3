"""Where a period will end, and what to mend first."""

import io
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kpibook.audit.mends import list_mends
from kpibook.audit.outlook import forecast
from kpibook.extras.demo.stores import seconds, write_store
from kpibook.extras.demo.witnesses import format_limits
from kpibook.files import write_atomic
from kpibook.record.report import Report
from kpibook.views.outlook import describe_forecast
from kpibook.weeks import Period, weeks_between
from support import quick
from support.observatory import CAMERA, CTD, DAYS, add_row, home
from support.reports import read
from support.rules import hear, reconcile

WEEKS = weeks_between("2026-07-06", "2026-07-27")


@pytest.mark.parametrize(
    ("target", "verdict"),
    [(82.5, "is on course"), (92.5, "needs better weeks"), (93, "can no longer be met")],
)
def test_a_forecast_rounds_each_week_as_the_funder_does(target, verdict):
    means = {"2026-06-29": Fraction(10), WEEKS[0]: Fraction(896, 10), WEEKS[1]: Fraction(804, 10)}
    row = forecast("technical", means, WEEKS, target)
    assert (row.to_date, row.if_last_week_holds, row.best) == (85, 82.5, 92.5)
    assert describe_forecast(row).endswith(f"{verdict}.")


def test_a_week_that_no_report_scored_is_not_forecast_but_could_still_be_full():
    row = forecast("science", {WEEKS[1]: Fraction(80), WEEKS[2]: Fraction(50)}, WEEKS)
    assert (row.weeks_to_come, row.if_last_week_holds, row.best) == (1, 60, 82.5)


@pytest.mark.parametrize(("scored", "verdict"), [(WEEKS, "was met"), (WEEKS[3:], "is met so far")])
def test_a_target_was_met_only_if_no_week_is_missing(scored, verdict):
    row = forecast("technical", dict.fromkeys(scored, Fraction(97)), WEEKS, 97)
    assert describe_forecast(row) == f"The target of 97% {verdict}."


def test_from_the_middle_of_each_real_quarter_the_forecast_is_within_a_point(rca):
    for metric in ("technical", "retention"):
        folders = rca / "reports/2026-06-29", rca / "september/published"
        pivots = (pd.read_csv(path / f"kpi_pivot_{metric}.csv", index_col=0) for path in folders)
        means = {w: int(m) for pivot in pivots for w, m in pivot.iloc[-1].items()}
        for quarter in "1234":
            weeks = Period.parse(f"fy-2026-q{quarter}").weeks(())
            so_far = {week: mean for week, mean in means.items() if week <= weeks[6]}
            row, end = forecast(metric, so_far, weeks), np.mean([means[week] for week in weeks])
            assert abs(row.if_last_week_holds - end) < 1
            assert row.best >= end
    # The last of those is C3 in the fourth quarter. Its sixth week lost a science pod.
    del so_far[weeks[6]]
    assert end - forecast(metric, so_far, weeks).if_last_week_holds == pytest.approx(5.3, abs=0.05)


def test_the_real_list_has_what_costs_points_now_and_who_can_act(real_year, kpibook):
    with Path("config/config.yaml").open("a") as file:
        file.write("targets: {C1: 95%, science: 95}\n")
    printed = kpibook("outlook")
    assert re.search(r"96.5% after 13 of 13 weeks, .*\n +The target of 95% was met", printed)
    assert re.search(r"93.3% after 13 of 13 weeks, .*\n +The target of 95% was missed", printed)
    table = pd.read_csv(io.StringIO(kpibook("outlook", "--csv"))).query("kind == 'mend'")
    table = table.set_index([table.refDes.str[-9:], "metric"])
    for code, metric, group in (
        ("PHSENA106", "retention", "repair"),
        ("NUTNRA301", "technical", "repair"),
        ("PCO2WA301", "science", "repair"),
        ("PARADA301", "science", "store"),
        ("SPKIRA301", "science", "limits"),
        ("PRESTB102", "technical", "baseline"),
        ("CAMDSB106", "technical", "unknown"),
        ("VEL3DC108", "science", "unknown"),
        ("CAMHDA301", "retention", "unknown"),  # Reduced, but it gave 98% three weeks before.
    ):
        assert table.group[code, metric] == group
    # 112 instruments, less the 18 of the two pods, are in the last week's C3.
    assert table.points["PHSENA106", "retention"] == pytest.approx(100 / 94, abs=1e-3)
    replaced = ["CTDBPN106", "OPTAAD106", "CAMDSB107", "HYDBBA105", "ADCPTE101"]
    assert not table.refDes.str.contains("|".join([*replaced, "SF01", "OPTAAC103"])).any()
    assert "Replace or repair" in Path("results/2026-09-30/index.html").read_text()
    assert "was over before the first report" in kpibook("outlook", "fy-2020", status=1)


def list_real_mends(rca, day):
    """The list of a report on a day in August, by instrument and first metric."""
    for table in (rca / "september/reconstructed").iterdir():
        rows = read(table).query("week <= @day")
        write_atomic(Path("results", day, table.name), rows.to_csv(index=False).encode())
    quick.build(day)
    mends = list_mends(Report(Path("results", day)))
    return {(mend.refdes[-9:], next(iter(mend.scores))): mend for mend in mends}


def test_the_part_week_in_which_an_instrument_was_replaced_is_not_listed(real_year, rca):
    """Note 6165 has the current profiler down until Tuesday 11 August."""
    mends = list_real_mends(rca, "2026-08-19")
    assert ("ADCPTE101", "technical") not in mends
    assert ("PHSENA106", "technical") in mends


def test_a_flag_that_staff_have_closed_is_no_reason_to_repair(real_year, rca):
    """Note 6940 ends with a power cycle on 24 August, and 6887 is open."""
    mends = list_real_mends(rca, "2026-08-26")
    assert mends["CAMDSB106", "technical"].group == "unknown"
    assert mends["PCO2WA301", "science"].group == "repair"


def test_a_loss_is_given_only_a_cause_of_its_own_kind(real_year, kpibook):
    """The CO2 sensor has lost both quality and data, and the camera only data."""
    kpibook("acknowledge", "failing_qartod-23852d", "Its pump is locked")
    kpibook("acknowledge", "staying_low-8a8cfe", "It takes fewer pictures")
    quick.build("2026-09-30")
    table = pd.read_csv(io.StringIO(kpibook("outlook", "--csv")), keep_default_na=False)
    evidence = table.set_index([table.refDes.str[-9:], "metric"]).evidence
    assert evidence["PCO2WA301", "technical"] == ""
    assert evidence["CAMDSB106", "technical"] == "It takes fewer pictures"


def list_groups():
    return {mend.refdes: mend.group for mend in list_mends(Report(reconcile()))}


def test_a_store_with_no_flags_is_listed_only_if_limits_are_published(site):
    time = np.array([seconds(day) for day in DAYS])
    write_store(Path("zarr/bare"), {"time": time, "temp": np.ones(len(time))}, rows=100)
    Path("catalog.csv").write_text(Path("catalog.csv").read_text().replace(",ctd", ",bare"))
    assert list_groups() == {}
    table = format_limits([(CTD, "temp", [0, 30])])
    write_atomic(Path("limits/ctdpf_qartod_gross_range_test_values.csv"), table)
    site.configure(qc_lookup_url="limits")
    hear()
    assert list_groups() == {CTD: "store"}


def test_an_instrument_that_was_replaced_after_the_last_week_is_not_listed(site):
    for day in range(27, 32):
        site.archive.folders[f"/{home(CAMERA)}/2026/07/"].pop(f"{day}/")
    assert list_groups() == {CAMERA: "unknown"}
    add_row("instrument_status", f"{CAMERA},failed,2026-07-27,,,")
    assert list_groups() == {CAMERA: "repair"}
    status = Path("config/instrument_status.csv")
    status.write_text(status.read_text().replace("2026-07-27,,", "2026-07-27,2026-08-03,"))
    assert list_groups() == {}


def test_a_target_that_is_a_fraction_or_of_no_metric_is_refused(site, kpibook):
    site.configure(targets={"technical": 0.95, "C4": 90})
    printed = kpibook("outlook", status=1)
    assert "is not a percent above 1" in printed
    assert "is not one of technical, science, retention" in printed
    site.configure(targets={"C1": 95, "technical": 90})
    assert "names C1 twice" in kpibook("outlook", status=1)
    site.configure(targets=95)
    assert "targets needs a name for each value" in kpibook("outlook", status=1)
