"""A capture is held against earlier ones, and nothing that was read makes room for less."""

import json
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import zarr

from kpibook.errors import UserError
from kpibook.extras.demo.stores import write_store
from kpibook.record.document import Document
from kpibook.sources import ARCHIVE
from kpibook.sources.capture import Capture
from support.observatory import CAMERA, CTD, DATE, DAYS, MIB, OBS, WEEKS, add_row, home
from support.quick import build, score
from support.reports import cells, read, snapshot
from support.rules import capture, derive, tell_gaps
from support.steps import LATER, build_july

REPORT = Path("results", DATE)


def hide(site, *days):
    """Take days of July out of the camera's listing. Gives a function that puts them back."""
    month = site.archive.folders[f"/{home(CAMERA)}/2026/07/"]
    hidden = {f"{day}/": month.pop(f"{day}/") for day in days}
    return lambda: month.update(hidden)


def camera(name=LATER):
    return cells(CAMERA, "retention", f"results/{name}")


def superseded(source="archive"):
    return [snapshot(folder) for folder in REPORT.glob(f"capture/{source}.superseded-*")]


@pytest.mark.parametrize(("days", "expected"), [(3, 57.1), (4, "unobserved")])
def test_a_week_that_lost_over_half_of_a_sealed_reports_bytes_is_unobserved(
    sealed, site, days, expected
):
    hide(site, *range(20, 20 + days))
    derive(LATER)
    assert camera() == [100, expected, 100]


def test_the_receipts_say_what_was_there_and_when(sealed, site):
    first = Capture.find(sealed / "data", ARCHIVE)
    hide(site, 20, 21, 22, 23)
    (removal,) = capture(LATER).captures[ARCHIVE].removals
    assert removal.model_dump() == {
        "refdes": CAMERA,
        "week": WEEKS[1],
        "before": 28 * MIB,
        "after": 12 * MIB,
        "seen_in": DATE,
        "seen_at": first.captured_at,
        "accepted": False,
    }


def test_a_rerun_asks_again_for_that_instrument_alone_and_finds_what_came_back(sealed, site):
    put_back = hide(site, 20, 21, 22, 23)
    derive(LATER)
    derive(LATER)
    assert camera() == [100, "unobserved", 100]
    put_back()
    site.requests.clear()
    assert derive(LATER).document.marks[1:] == []
    assert camera() == [100, 100, 100]
    assert all(home(CAMERA) in path for path in site.requests)
    assert not list(Path("results", LATER).glob("capture/*.*"))


def test_sealing_a_loss_as_incomplete_does_not_make_it_the_new_normal(sealed, site):
    hide(site, 20, 21, 22, 23)
    build(LATER)
    (removal,) = derive("2026-08-05").captures[ARCHIVE].removals
    assert (removal.seen_in, camera("2026-08-05")) == (DATE, [100, "unobserved", 100])


def test_a_report_with_a_gap_in_that_week_does_not_hide_the_one_before_it(sealed, site):
    site.faults["CAMDSB901/2026/07/22/"] = 500
    build(LATER)
    hide(site, 20, 21, 22, 23)
    derive("2026-08-05")
    assert camera("2026-08-05") == [100, "unobserved", 100]


@pytest.mark.parametrize("reseal", [{"start": "2026-07-27"}, {"refresh": True}])
def test_a_revision_that_observed_less_does_not_hide_the_one_before_it(sealed, site, reseal):
    site.faults["CAMDSB901/2026/07/22/"] = 500
    build(**reseal)
    hide(site, 20, 21, 22, 23)
    derive(LATER)
    assert camera() == [100, "unobserved", 100]


def test_newer_weeks_that_went_with_a_folder_are_not_taken_for_empty(site):
    build(end="2026-07-26")
    hide(site, *range(20, 32))
    del site.archive.folders[f"/{home(CAMERA)}/2026/"]["08/"]
    derive(LATER)
    assert camera() == [100, "unobserved", "unobserved"]
    derive(LATER, accept_removals=True)
    assert camera() == [100, 0, 0]


def test_a_folder_that_goes_is_a_removal_even_with_no_baseline(sealed, site):
    baseline = Path("config/original_expected.csv")
    baseline.write_text(baseline.read_text().replace(str(28 * MIB), "0"))
    add_row("instrument_status", f"{CAMERA},reduced,,,28 MiB,")
    site.faults["CAMDSB901/"] = 404
    assert "had 84 MiB" in tell_gaps(LATER)
    build(LATER, accept_removals=True)
    derive("2026-08-05")
    assert cells(CAMERA, "technical", "results/2026-08-05") == [0, 0, 0]


def test_leading_chunks_that_an_earlier_capture_saw_were_lost_and_not_late(sealed):
    Path("zarr/ctd/temp_qartod_executed/0").unlink()
    for _ in range(2):
        assert re.search(f"first chunks of the flags of temp .* report of {DATE}", tell_gaps(LATER))
    assert cells(CTD, "science", f"results/{LATER}") == ["unobserved", 100, 90]
    assert Document.read(build(LATER, accept_removals=True) / "data").removals_accepted == [CTD]
    assert derive("2026-08-05").document.complete


def test_an_instrument_whose_going_a_later_report_accepted_does_not_slip_out_of_this_one(sealed):
    Path("catalog.csv").write_text(Path("catalog.csv").read_text().replace(f"{CAMERA},None\n", ""))
    time.sleep(1)  # Captures are timed to the second.
    build(LATER, accept_removals=True)
    assert CAMERA in derive(refresh=True).instruments


def test_a_period_says_which_of_its_weeks_rest_on_an_accepted_removal(sealed, site, kpibook):
    hide(site, 20, 21, 22, 23)
    build(LATER, accept_removals=True)
    july, august = build("2026-07"), score("2026-08")
    assert Document.read(july / "data").removals_accepted == [CAMERA]
    assert august.document.removals_accepted == []
    assert "Removals accepted" in kpibook("verify", july)
    assert "An accepted removal: 12 MiB in" in kpibook("explain", CAMERA, WEEKS[1])


def test_a_fixed_c2_for_a_store_that_was_lost_does_not_displace_a_measured_one(sealed):
    add_row("instrument_overrides", f"{CTD},,,,,100,")
    shutil.rmtree("zarr/ctd")
    build(LATER)
    assert cells(CTD, "science", score("2026-08").folder) == [90]


def test_a_store_that_the_catalog_no_longer_names_is_told_as_that(sealed, site):
    unlist_the_store(site)
    assert re.search(r"catalog no longer names a store: .*\n.*add --refresh", tell_gaps(LATER))


def test_an_accepted_removal_is_recorded_and_is_not_asked_about_again(sealed, site):
    hide(site, 20, 21, 22, 23)
    capture(LATER)
    accepted = build(LATER, accept_removals=True)
    assert (camera(), Document.read(accepted / "data").removals_accepted) == (
        [100, 42.9, 100],
        [CAMERA],
    )
    assert derive(LATER, refresh=True).document.revision == accepted.name
    derive("2026-08-05")
    assert camera("2026-08-05") == [100, 42.9, 100]


def test_a_removal_that_a_refresh_found_goes_through_once_it_is_accepted(scored, site, run):
    before = snapshot(REPORT / "capture/archive")
    hide(site, 20, 21, 22, 23)
    said = r"12 MiB in the week labelled 2026-07-27, where .* had 28 MiB.*\n.*--accept-removals"
    assert re.search(said, run("crawl_archive"))
    derive()
    assert camera(DATE) == [100, 100, 100]
    score(accept_removals=True)
    assert camera(DATE) == [100, 42.9, 100]
    assert [kept[Path("files.csv.gz")] for kept in superseded()] == [before[Path("files.csv.gz")]]


def test_a_new_ignore_glob_is_no_removal(sealed):
    derive(LATER, ignore=["*.jpg"])
    assert camera() == [0, 0, 0]


def test_a_loss_under_a_fixed_score_stops_nothing_and_is_not_shown_as_bytes(sealed, site):
    add_row("instrument_overrides", f"{CAMERA},,,100,100,,")
    hide(site, *range(20, 27))
    assert derive(LATER).document.complete
    table = read(f"results/{LATER}/weekly_delivery.csv").query("refDes == @CAMERA")
    assert table.delivered_bytes.tolist() == [str(28 * MIB), "", str(28 * MIB)]


def test_a_report_from_weekly_tables_is_held_against_the_first_crawl(site):
    REPORT.mkdir(parents=True)
    rows = [
        f"{refdes},{week},{(refdes == CAMERA) * 60 * MIB}"
        for refdes in (CAMERA, CTD, OBS)
        for week in WEEKS
    ]
    (REPORT / "weekly_delivery.csv").write_text("\n".join(["refDes,week,delivered_bytes", *rows]))
    build()
    derive(LATER)
    assert camera() == ["unobserved"] * 3


def blank_flags(site):
    for kind, fill in (("executed", "99"), ("results", 9)):
        zarr.open_array(f"zarr/ctd/temp_qartod_{kind}")[210:250] = fill


def unlist_the_store(site):
    Path("catalog.csv").write_text(Path("catalog.csv").read_text().replace(",ctd", ","))


@pytest.mark.parametrize(
    ("lose", "held", "accepted"),
    [
        (blank_flags, [100, 100, "unobserved"], [100, 100, 90]),
        (unlist_the_store, ["unobserved"] * 3, ["no_store"] * 3),
    ],
)
def test_a_week_that_lost_over_half_of_its_flags_is_unobserved(sealed, site, lose, held, accepted):
    lose(site)
    derive(LATER)
    assert cells(CTD, "science", f"results/{LATER}") == held
    assert WEEKS[2] not in set(read(f"results/{LATER}/weekly_science.csv").week)
    derive(LATER, accept_removals=True)
    assert cells(CTD, "science", f"results/{LATER}") == accepted


@pytest.mark.parametrize(("days", "is_kept"), [((), False), ((22,), True)])
def test_a_capture_is_kept_if_and_only_if_its_successor_holds_less(scored, site, days, is_kept):
    before = snapshot(REPORT / "capture/archive")
    hide(site, *days)
    # Neither a setting nor late files in the same week make up for what went.
    site.archive.add(f"{home(CAMERA)}/2026/07/21/late_20260721T0000.dat", 9 * MIB)
    capture(refresh=True, ignore=["*.jpg"])
    assert (superseded(), superseded("zarr")) == ([before] * is_kept, [])


def test_a_window_that_widens_again_is_held_against_the_capture_that_was_set_aside(scored, site):
    capture(start="2026-07-27")
    hide(site, 20, 21, 22, 23)
    assert "had 28 MiB" in tell_gaps()


def test_a_placed_table_that_lacks_instruments_of_the_baseline_is_not_adopted(site):
    REPORT.mkdir(parents=True)
    (REPORT / "weekly_delivery.csv").write_text(f"refDes,week,delivered_bytes\n{CTD},{DATE},1\n")
    with pytest.raises(UserError, match=f"lacks 2 instruments of the baseline: {CAMERA}, {OBS}"):
        derive(start="2026-07-27")
    capture(start="2026-07-27", accept_removals=True)
    assert derive(start="2026-07-27").document.removals_accepted == [CAMERA, OBS]


def test_an_instrument_that_the_scan_never_saw_is_not_a_quiet_blank(scored, site):
    shutil.move(REPORT / "capture/zarr", "earlier")
    Path("catalog.csv").write_text(Path("catalog.csv").read_text() + "A-B-C-D,ctd\n")
    site.archive.add_day("A/B/D", "D", DAYS[0], [MIB])
    capture(refresh=True)
    shutil.rmtree(REPORT / "capture/zarr")
    shutil.move("earlier", REPORT / "capture/zarr")
    assert re.search(r"other weeks or instruments: A-B-C-D\n.*crawl_science", tell_gaps())


@pytest.mark.parametrize("keep", [0, 0.5, "lines"])
@pytest.mark.parametrize("name", ["archive/files.csv.gz", "archive/catalog.csv", "zarr/stores.csv"])
def test_a_truncated_receipt_is_one_message(scored, name, keep):
    path = REPORT / "capture" / name
    data = path.read_bytes()
    path.write_bytes(
        data[: data.rfind(b"\n", 0, -1) + 1 if keep == "lines" else int(keep * len(data))]
    )
    with pytest.raises(UserError, match=f"^{path} is cut short or damaged. Restore it[^\n]*$"):
        derive()


def test_so_is_a_damaged_record_of_a_capture(scored):
    (REPORT / "capture/zarr/capture.json").write_text("{")
    with pytest.raises(UserError, match="json is missing, damaged, or from a newer"):
        derive()


def lose_chunks(site):
    for kind in ("executed", "results"):
        Path(f"zarr/ctd/temp_qartod_{kind}/2").unlink()


def rebuild_half(site):
    """The store is sound, but has got only as far as 28 July."""
    group = zarr.open_group("zarr/ctd")
    write_store(Path("zarr/ctd"), {name: array[:230] for name, array in group.arrays()}, rows=100)


def tear_and_append(site):
    arrays = {name: array[:] for name, array in zarr.open_group("zarr/ctd").arrays()}
    torn = {
        name: np.delete(values, np.s_[50:120])
        for name, values in arrays.items()
        if "qartod" in name
    }
    write_store(Path("zarr/ctd"), arrays | torn, rows=100)


def rename_the_year(site):
    folder = site.archive.folders[f"/{home(CAMERA)}/"]
    folder |= {"2025/": None, "2026_old/": folder.pop("2026/")}


@pytest.mark.parametrize(
    ("fault", "refdes", "metric", "expected", "said"),
    [
        (
            lose_chunks,
            CTD,
            "science",
            [100, "unobserved", "unobserved"],
            "chunks are missing (temp_",
        ),
        (rebuild_half, CTD, "science", [100, 100, "unobserved"], "20 flags in the week labelled"),
        (tear_and_append, CTD, "science", ["unobserved"] * 3, "the store is torn"),
        (rename_the_year, CAMERA, "technical", ["unobserved"] * 3, f"of {DATE} had 84 MiB"),
    ],
)
def test_what_a_source_has_lost_is_unobserved_and_a_later_run_may_mend_it(
    sealed, site, fault, refdes, metric, expected, said
):
    fault(site)
    printed = tell_gaps(LATER)
    assert said in printed
    assert "a later run will" in printed
    assert cells(refdes, metric, f"results/{LATER}") == expected


def test_what_the_sources_have_lost_is_sealed_as_a_gap_and_never_reaches_the_month(share, site):
    share(build, build_july)
    month = snapshot("results/2026-07", "kpi*.csv")
    tear_and_append(site)
    rename_the_year(site)
    assert not Document.read(build(LATER) / "data").complete
    assert snapshot(score("2026-07").folder, "kpi*.csv") == month


def test_an_instrument_gone_from_the_catalog_is_dropped_if_that_is_accepted(sealed, kpibook):
    Path("catalog.csv").write_text(Path("catalog.csv").read_text().replace(f"{CTD},ctd\n", ""))
    printed = kpibook("run", "--date", LATER, "--accept-removals")
    mark = "Removals accepted: 1 instrument lost data or left since an earlier report"
    assert f"{mark}\n  {CTD} has left\n" in printed

    kpibook("period", "2026-07")
    assert cells(CTD, "technical", "results/2026-07") == [100, 85.7]
    sources = read("results/2026-07/sources.csv").query("metric == 'technical'")
    assert sources[["report", "refDes"]].to_numpy().tolist() == [[LATER, ""], [DATE, CTD]] * 2
    assert f"the report of {DATE}" in kpibook("explain", CTD, WEEKS[1], "--date", "2026-07")
    assert kpibook("verify", next(Path().glob("results/published/2026-07/*.zip"))).startswith(
        "Verified"
    )


def test_a_refresh_on_empty_indexes_replaces_nothing(scored, site, kpibook):
    before = snapshot(REPORT / "capture/archive", "*.csv*")
    for refdes in (CTD, CAMERA):
        site.archive.folders[f"/{home(refdes)}/2026/"].clear()
    assert "Nothing was sealed" in kpibook("run", "--refresh", status=1)
    assert (REPORT / "capture/archive/files.csv.gz").read_bytes() == before[Path("files.csv.gz")]
    record = json.loads((REPORT / "capture/archive.unfinished/capture.json").read_text())
    assert len(record["removals"]) == 6


def test_a_narrower_window_keeps_the_only_copy_of_a_capture(scored, run):
    before = snapshot(REPORT / "capture/archive")
    run("crawl_archive", "--start", "2026-07-27")
    assert superseded() == [before]
