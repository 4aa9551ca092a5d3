from datetime import date
from pathlib import Path

import numpy as np
import pytest
import zarr

from kpibook.extras.demo.stores import seconds, write_store
from support.observatory import CAMERA, CTD, DAYS, MIB, add_row, home
from support.quick import build
from support.reports import cells, read
from support.rules import reconcile


def alerts(folder):
    table = read(Path(folder, "alerts.csv"))
    return {(row.rule, row.subject.rpartition("-")[2]): row for row in table.itertuples()}


def test_the_real_outages_are_found_with_their_lengths(imported):
    found = alerts(imported / "results/2026-06-29")
    episodes = {
        key: row.weeks
        for key, row in found.items()
        if key[0] in ("stopped", "hidden_outage", "failed_but_delivering")
    }
    assert episodes == {
        ("stopped", "FLORTD101"): "14",
        ("stopped", "CTDPFB307"): "8",
        ("hidden_outage", "HYDBBA105"): "7",
    }
    assert "Nereus" in found["hidden_outage", "HYDBBA105"].advice


def test_the_real_stale_baselines_and_decline_are_found_and_keep_their_ids(imported):
    july, august = (alerts(imported / "results" / day) for day in ("2026-07-20", "2026-08-03"))
    for key, words in {
        ("stale_baseline", "PRESTB102"): "steady 79%, so its full rate may be set too high",
        ("stale_baseline", "CAMDSC102"): "steady 156%, so its full rate may be set too low",
        ("steady_decline", "NUTNRA301"): "from 85% to 61%",
    }.items():
        assert words in august[key].message
        assert august[key].id == july[key].id


def test_healthy_real_instruments_raise_none(imported):
    kpi = (
        read(imported / "results/2026-08-03/kpi.csv")
        .replace("", "100")
        .astype({"pct_technical": float, "pct_science": float})
    )
    is_fine = (
        (kpi.pct_technical.between(84, 110) & (kpi.pct_science > 84)).groupby(kpi.refDes).all()
    )
    assert is_fine.sum() > 85
    assert not set(read(imported / "results/2026-08-03/alerts.csv").subject) & set(
        is_fine.index[is_fine]
    )


def test_the_demos_stories_are_its_alerts_and_a_node_makes_one(demo):
    found = alerts(demo / "results/2026-08-03")
    assert found.keys() == {
        ("stopped", "MJ02B"),
        ("hidden_outage", "HYDBBA901"),
        ("hidden_loss", "OBSBBA901"),
        ("steady_decline", "NUTNRA903"),
        ("failing_qartod", "PHSENA903"),
    }
    assert len(found["stopped", "MJ02B"].curated_row.splitlines()) == 2


def stop_the_camera(site):
    for day in range(13, 32):
        del site.archive.folders[f"/{home(CAMERA)}/2026/07/"][f"{day}/"]
    del site.archive.folders[f"/{home(CAMERA)}/2026/"]["08/"]


def test_an_outage_keeps_its_id_when_its_start_leaves_the_window(site):
    stop_the_camera(site)
    first, later = (
        alerts(build() / "data"),
        alerts(reconcile("2026-08-10", start="2026-07-27")),
    )
    assert (later["stopped", "CAMDSB901"].first_week, later["stopped", "CAMDSB901"].new) == (
        "2026-07-20",
        "false",
    )
    assert later["stopped", "CAMDSB901"].id == first["stopped", "CAMDSB901"].id


def test_the_row_that_an_alert_offers_can_be_pasted_and_clears_it(site):
    stop_the_camera(site)
    alert = alerts(reconcile())["stopped", "CAMDSB901"]
    add_row(Path(alert.curated_file).stem, alert.curated_row)
    assert alerts(reconcile()) == {}
    assert cells(CAMERA, "technical") == ["failed"] * 3


def test_an_offered_row_fits_an_older_header(site):
    Path("config/instrument_status.csv").write_text("refDes,status,effective_date,reduced_weekly\n")
    for day in range(20, 27):
        del site.archive.folders[f"/{home(CAMERA)}/2026/07/"][f"{day}/"]
    found = alerts(reconcile())["stopped", "CAMDSB901"]
    assert found.curated_row == f"{CAMERA},failed,2026-07-20,,2026-07-27"
    assert "first needs end_date" in found.advice


def test_a_new_instrument_gets_an_alert_whose_row_gives_it_a_baseline(site):
    new = "SY01TEST-LJ01A-04-PRESTA901"
    Path("catalog.csv").write_text(Path("catalog.csv").read_text() + f"{new},\n")
    for day in DAYS[14:]:
        site.archive.add_day(home(new), new[-9:], day, [3 * MIB])
    alert = alerts(reconcile())["no_baseline", "PRESTA901"]
    assert alert.curated_row == f"{new},2026-07-20,,21 MiB,"
    add_row(Path(alert.curated_file).stem, alert.curated_row)
    assert alerts(reconcile()) == {}
    assert cells(new, "retention") == ["not_deployed", 100, 100]


def test_a_folder_that_was_renamed_before_the_first_baseline_is_alerted(site):
    baseline = Path("config/original_expected.csv")
    baseline.write_text(baseline.read_text().replace(str(28 * MIB), "0"))
    site.faults["CAMDSB901/"] = 404
    assert alerts(reconcile()).keys() == {("missing_folder", "CAMDSB901")}


def test_a_week_whose_digits_have_two_readings_is_unobserved_and_gives_both(site):
    """From 27 July one record in ten fails, and its 4 is now in climatology's place."""
    digits = zarr.open_array("zarr/ctd/temp_qartod_executed")
    digits[:] = np.where(digits[:] == "41", "14", digits[:])
    alert = alerts(folder := reconcile())["gap", "CTDPFB901"]
    assert cells(CTD, "science") == [100, 100, "unobserved"]
    assert (alert.first_week, alert.weeks) == ("2026-08-03", "1")
    assert "C2 is 100.0 as labelled, but 90.0 if its tests have changed places" in alert.evidence
    assert "C2 is 100.0 as labelled, or 90.0 in the other order" in alert.message
    assert len(alerts(folder)) == 1


def store(last_day, flag, copies=1):
    time = np.tile(np.arange(seconds(date(2026, 7, 1)), seconds(last_day), 3600), copies)
    write_store(
        Path("zarr/ctd"), {"time": time, "t_qartod_results": np.full(len(time), flag, "u1")}, 5000
    )


@pytest.mark.parametrize(
    ("rule", "trouble"),
    [
        ("store_stalled", lambda site: store(date(2026, 7, 20), 1)),
        ("always_fails", lambda site: store(date(2026, 8, 9), 4)),
        ("damaged_store", lambda site: store(date(2026, 8, 9), 1, copies=2)),
        ("undated_files", lambda site: site.archive.add(f"{home(CTD)}/2026/07/log.txt", 9)),
        (
            "misfiled_files",
            lambda site: site.archive.add(f"{home(CTD)}/2026/08/x_20260714T0.dat", 9),
        ),
        ("late_data", lambda site: site.archive.add(f"{home(CTD)}/2026/07/x_20260721T0.dat", MIB)),
        ("failed_but_delivering", lambda site: add_row("instrument_status", f"{CTD},failed,,,,")),
    ],
)
def test_each_trouble_raises_its_one_alert(sealed, site, rule, trouble):
    assert alerts(sealed / "data") == {}
    trouble(site)
    assert alerts(reconcile(refresh=True, accept_removals=True)).keys() == {(rule, "CTDPFB901")}
