import json
import threading
from pathlib import Path

import pytest

from kpibook.config.curated import Curated
from kpibook.config.settings import Settings
from kpibook.extras.doctor import examine
from support.observatory import CAMERA, CTD, add_row, home
from support.reports import snapshot
from support.rules import capture


def test_it_says_what_it_found_and_how_much_a_run_then_fetches_and_writes_nothing(site, kpibook):
    before = snapshot(Path())
    printed = kpibook("doctor")
    assert (snapshot(Path()), len(site.requests)) == (before, 8)
    for words in (
        "Catalog: 3 instruments, 1 with a store.",
        f"{CAMERA} (CAMDS): 2026/08/02/ lists 2 files of 4 MiB in all",
        "Gross-range flags are in 1, for 1 parameter and 350 records.",
        "the two ends of 4 time chunks from 1 store",
        "Found no problem.",
    ):
        assert words in printed
    site.requests.clear()
    capture()
    assert f"about {len(site.requests)} index pages" in printed
    assert "nothing from the archive, as this date is already captured" in kpibook("doctor")


def test_it_names_the_problem_of_every_part_and_keeps_the_replies(site, kpibook):
    add_row("instrument_status", f"{CTD},broken,,,,")
    site.faults["2026/08/02/"] = lambda handler: handler.reply(200, b"<html>Back soon</html>")
    site.faults["CTDPFB901/"] = 404
    Path("zarr/ctd/.zmetadata").write_text("<html>Log in</html>")
    printed = kpibook("doctor", status=1)
    for words in (
        "instrument_status.csv:2: unknown status",
        "the page is not an index: CAMDSB901.",
        "HTTP 404: CTDPFB901. Check `archive_url`.",
        "the store's metadata are corrupt: CTDPFB901.",
        "is kept in results/unparsed/zarr.txt.",
        "Found 4 problems.",
    ):
        assert words in printed
    assert snapshot(Path("results")) == {
        Path("unparsed/archive.txt"): b"<html>Back soon</html>",
        Path("unparsed/zarr.txt"): b"<html>Log in</html>",
    }


def test_a_torn_store_is_a_problem_unless_its_c2_is_excluded(site, kpibook):
    metadata = json.loads(Path("zarr/ctd/.zmetadata").read_text())
    metadata["metadata"]["time/.zarray"]["shape"] = [340]
    Path("zarr/ctd/.zmetadata").write_text(json.dumps(metadata))
    assert "PROBLEM: the store is torn" in kpibook("doctor", status=1)
    add_row("instrument_overrides", f"{CTD},,,,,exclude,")
    assert "Its C2 is excluded" in kpibook("doctor")


def test_with_a_broken_catalog_it_keeps_it_and_still_tries_the_archive(site, kpibook):
    broken = b"<<<<<<< HEAD\nrefDes,zarrFile\n=======\nrefDes\n>>>>>>> theirs\n"
    site.faults["sites.csv"] = lambda handler: handler.reply(200, broken)
    site.configure(sites=f"{site.url}sites.csv")
    printed = kpibook("doctor", status=1)
    assert "merge-conflict markers" in printed
    assert f"{CTD} (by month): 2026/08/ lists 9 files" in printed
    assert Path("results/unparsed/catalog.txt").read_bytes() == broken


def test_a_wrong_archive_url_is_a_problem_before_there_is_a_baseline(site, kpibook):
    Path("config/original_expected.csv").unlink()
    site.configure(archive_url=f"{site.url}wrong/")
    printed = kpibook("doctor", status=1)
    assert "HTTP 404: CAMDSB901, CTDPFB901. Check `archive_url`" in printed
    assert "24 months of index pages for the baseline" in printed


def test_an_archive_with_no_file_in_the_window_is_a_problem(site, kpibook):
    window = ["--date", "2026-11-02", "--start", "2026-10-05"]
    assert "has a file from 2026-10-05 on" in kpibook("doctor", *window, status=1)


def test_names_with_no_date_that_kpibook_knows_are_a_problem(site, kpibook):
    site.archive.folders[f"/{home(CTD)}/2026/08/"] = {"day_214.dat": 9}
    assert "no file has a date in its name: CTDPFB901" in kpibook("doctor", status=1)


@pytest.mark.parametrize("hangs", ["sites.csv", "CAMDSB901/", "zarr.json"])
def test_it_does_not_wait_for_a_source_that_hangs(site, kpibook, monkeypatch, hangs):
    for name in ("CATALOG_SECONDS", "SOURCE_SECONDS"):
        monkeypatch.setattr(examine, name, 2)
    done, catalog = threading.Event(), Path("catalog.csv").read_bytes()
    site.faults["sites.csv"] = lambda handler: handler.reply(200, catalog)
    site.faults[hangs] = lambda handler: done.wait() and "pass"
    site.configure(sites=f"{site.url}sites.csv", zarr_url=site.url, timeout_seconds=600)
    try:
        assert "no answer in time" in kpibook("doctor", status=1)
    finally:
        done.set()


def test_an_instrument_with_a_path_of_its_own_is_a_layout_that_is_always_tried():
    settings = Settings(path_overrides={CTD: "elsewhere/ctd"})
    layouts = examine.sort_by_layout([CAMERA, CTD], settings, Curated(), "2026-08-03")
    assert layouts == {"CAMDS": [CAMERA], "own path, elsewhere/ctd": [CTD]}
