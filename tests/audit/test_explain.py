from pathlib import Path

import numpy as np
import pytest

from kpibook.api import open_report
from kpibook.errors import UserError
from kpibook.record.report import Report
from kpibook.views.notes import fit_note
from support.observatory import CAMERA, CTD, DATE, MIB, add_row
from support.reports import read
from support.rules import derive, reconcile


def test_an_explanation_has_all_that_went_into_the_cell(site, kpibook):
    add_row("instrument_overrides", f"{CTD},2026-07-01,2026-09-01,95,,50,checked by eye")
    derive()
    printed = kpibook("explain", "ctdpfb", "2026-07-21")
    for part in (
        "the week to 2026-07-27 (Monday 2026-07-20 to Sunday 2026-07-26)",
        "C1 Technical: Typed in as 95%: checked by eye",
        "85.7% without the team's setting",
        "6 MiB (6,291,456 bytes) in 6 files, on 6 of 7 days",
        # Each 1.0M is 0.95 to 1.0508 MiB.
        "5,976,882 to 6,611,058 bytes, or 81.4% to 90.1%",
        "7 MiB (7,340,032 bytes), its full rate in original_expected.csv",
        "instrument_overrides.csv:3 (C1 95, C2 50, from 2026-07-01 until 2026-09-01): "
        "checked by eye",
        "not applied: a measured C2 beats it",
        "temp: 70 pass",
    ):
        assert part in printed
    assert kpibook("explain", CTD, "2026-07-27") == printed


def test_the_newest_report_that_holds_the_week_speaks(summer, kpibook):
    assert "Report of 2026-08-03" in kpibook("explain", "CAMDSB901", "2026-06-01")
    assert "Report of 2026-07-20" in kpibook("explain", "CAMDSB901", "2026-04-20")
    assert "Report of 2026-06-29" in kpibook(
        "explain", "CAMDSB901", "2026-06-01", "--date", "2026-06-29"
    )
    assert "Give more of its name" in kpibook("explain", "CAMDS", "2026-06-01", status=1)
    assert "Did you mean SPKIRA902" in kpibook("explain", "SPIKRA902", "2026-06-01", status=1)
    assert "No report holds" in kpibook("explain", "CAMDSB901", "2020-06-01", status=1)


def test_the_api_gives_gaps_and_keeps_unobserved_days_apart(site):
    site.faults["CAMDSB901/2026/07/22/"] = 500
    derive()
    report = open_report()
    assert report.instrument(CTD).gaps().astype(str).to_numpy().tolist() == [
        ["2026-07-21", "2026-07-21", "1"]
    ]
    assert report.instrument(CAMERA).gaps().empty
    assert report.instrument(CAMERA).delivery().delivered_bytes.isna().sum() == 7
    assert list(report.instrument(CTD).neighbours().index) == [CAMERA, CTD]


def test_a_what_ifs_glob_is_held_to_the_reports_instruments_like_any_other(site):
    baseline = Path("config/original_expected.csv")
    baseline.write_text(f"refDes,original_p95_weekly_bytes\n{CTD},1\n")
    derive()
    found = open_report().what_if("baseline_overrides.csv", "*-CAM*,,,28 MiB,")
    assert "the team's settings changed: 3 weekly scores of CAMDSB901" in found
    with pytest.raises(UserError, match=r"^what-if: \*-CAMDS matches no instrument"):
        open_report().what_if("baseline_overrides.csv", "*-CAMDS,,,28 MiB,")


def test_a_what_if_from_python_writes_nothing(sealed):
    assert "+1.589  the team's settings changed" in open_report().what_if(
        "instrument_status.csv", f"{CTD},failed,2026-07-20,2026-07-27,,"
    )
    with pytest.raises(UserError, match=r"^what-if:2: unknown status"):
        open_report().what_if("instrument_status.csv", f"{CTD},gone,,,,")
    assert CTD not in Path("config/instrument_status.csv").read_text()


def test_measurements_come_as_a_labelled_dataset_from_the_chunks_that_hold_them(scored):
    Path("zarr/ctd/temp/0").write_bytes(b"never read")
    dataset = open_report().instrument(CTD).measurements("2026-07-26", "2026-07-27")
    assert (
        dataset.time.values[[0, -1]].tolist()
        == np.array(["2026-07-26", "2026-07-27T21:36"], dataset.time.dtype).tolist()
    )
    assert dataset.temp.values.tolist() == [8] * 10 + [99] + [8] * 9
    assert dataset.temp_flag.values.tolist() == [1] * 10 + [4] + [1] * 9


def test_measurements_behind_a_report_with_no_scan_take_the_store_from_the_catalog(site):
    derive(may_read=["archive"])
    assert len(open_report().instrument(CTD).measurements("2026-07-26", "2026-07-26").time) == 10


def test_what_rests_on_an_unknown_baseline_or_lacks_a_reason_says_so(site, kpibook):
    path = Path("config/original_expected.csv")
    path.write_text(path.read_text().replace(str(28 * MIB), ""))
    add_row("instrument_overrides", f"{CAMERA},,,100,,,\n{CTD},,,,,exclude,")
    folder = reconcile()
    assert "unknown: its full rate could not be measured" in kpibook("explain", CAMERA, DATE)
    [evidence] = set(read(folder / "witness.csv").query(f"refDes == '{CAMERA}'").evidence)
    assert evidence.startswith("It has no baseline, and no witness covers it")
    assert "give each row in `config/` its reason" in fit_note(Report(folder)).markdown
