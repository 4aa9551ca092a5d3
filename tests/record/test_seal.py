import errno
import itertools
import json
import os
import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kpibook.config.settings import load_settings
from kpibook.extras.demo.archive import serve
from kpibook.files import sha256_file
from kpibook.record import derive, document
from kpibook.record.manifest import Manifest
from kpibook.record.report import Report
from kpibook.record.seal import seal
from kpibook.runner.packing import gather_packet
from support.observatory import (
    CTD,
    DATE,
    MIB,
    SEISMOMETERS,
    Observatory,
    add_row,
    home,
    write_config,
)
from support.quick import build, find_packet
from support.reports import snapshot
from support.rules import derive as derive_report
from support.sampling import IS_LONG
from support.steps import LATER, build_next_day, draw

PUBLISHED = Path("results/published")


def test_the_same_sources_and_config_give_the_same_revision_anywhere(sealed, tmp_path, monkeypatch):
    before = snapshot(PUBLISHED)
    assert build(refresh=True, connections=1) == sealed
    assert snapshot(PUBLISHED) == before

    other = Observatory()
    with serve(other.archive, other.handler) as url:
        other.write(tmp_path / "elsewhere")
        other.connect(tmp_path / "elsewhere", url)
        monkeypatch.chdir(tmp_path / "elsewhere")
        for path in Path("config").glob("*.csv"):
            path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
        assert (derive_report().folder / "report.json").read_bytes() == (
            tmp_path / sealed / "data/report.json"
        ).read_bytes()


def test_each_change_is_a_new_revision_and_the_old_ones_stay(revised, site, monkeypatch):
    (first, edited), before = revised, snapshot(revised[0])
    write_config(Path(), instrument_overrides=[SEISMOMETERS])
    assert build() == first
    assert Manifest.read(PUBLISHED).periods[DATE].current == first.name
    site.archive.add(f"{home(CTD)}/2026/07/late_20260721T0000.dat", MIB)
    late = build(refresh=True)
    monkeypatch.setattr(document, "CALCULATION_VERSION", 99)
    names = [packet.name for packet in (first, edited, late, build(force=["compute_kpi"]))]
    assert [listed.revision for listed in Manifest.read(PUBLISHED).periods[DATE].revisions] == names
    assert snapshot(first) == before


def test_tables_that_change_with_the_same_inputs_get_a_revision_of_their_own(sealed, monkeypatch):
    monkeypatch.setattr(derive, "rank_drivers", lambda cells: derive.DRIVERS.frame())
    before = snapshot(sealed)
    assert build(force=["compute_kpi"]) != sealed
    assert snapshot(sealed) == before


def assert_all_that_is_listed_is_whole():
    listed = Manifest.read(PUBLISHED).every_revision()
    for name, revision in listed:
        assert sha256_file(PUBLISHED / name / f"{revision.revision}.zip") == revision.sha256["zip"]
        assert (
            sha256_file(PUBLISHED / name / revision.revision / "data/report.json")
            == revision.sha256["data/report.json"]
        )
    return len(listed)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_the_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


def seal_until(files, step, disaster):
    """Seal in a child process, which meets the disaster at that write or rename, if any."""
    if (child := os.fork()) == 0:
        calls = itertools.count()

        def guarded(call):
            return lambda *given: disaster() if next(calls) == step else call(*given)

        os.fsync, os.rename, os.replace = map(guarded, (os.fsync, os.rename, os.replace))
        try:
            seal(PUBLISHED, files)
            Path("steps").write_text(str(next(calls)))
        finally:
            os._exit(0)
    os.waitpid(child, 0)


def draw_after_an_edit():
    add_row("instrument_status", f"{CTD},failed,2026-07-20,,,")
    draw()


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("disaster", [kill, fill_the_disk])
def test_a_disaster_at_any_step_of_sealing_loses_nothing_and_the_next_seal_recovers(
    share, disaster, monkeypatch
):
    """The sample has each of the last steps, which rename the bag and write its ZIP and listing."""
    share(build, draw_after_an_edit)
    [first] = PUBLISHED.glob("*/*/")
    files, before = (
        gather_packet(Report(Path("results", DATE)), load_settings(), {}),
        snapshot(first),
    )
    monkeypatch.setattr("kpibook.record.seal.check_headline", print)  # It is slow, and only reads.
    shutil.copytree(PUBLISHED, "before")
    seal_until(files, None, disaster)
    steps = range(int(Path("steps").read_text()))
    assert len(steps) > 2 * len(files)
    sample = [0, *random.Random(disaster.__name__).sample(steps[1:-10], 2), *steps[-10:]]
    for step in steps if IS_LONG else sample:
        shutil.rmtree(PUBLISHED)
        shutil.copytree("before", PUBLISHED)
        seal_until(files, step, disaster)
        # The last two steps only write manifest.json, after the journal has listed the packet.
        assert assert_all_that_is_listed_is_whole() == (2 if step in steps[-2:] else 1)
        seal(PUBLISHED, files)
        assert assert_all_that_is_listed_is_whole() == 2
        assert snapshot(first) == before
        assert not list(PUBLISHED.rglob("*.tmp"))


def test_seals_at_once_all_reach_the_manifest(history):
    built = [Report(Path("results", name)) for name in history]
    packets = [gather_packet(report, load_settings(), {}) for report in built]
    shutil.rmtree(PUBLISHED)
    with ThreadPoolExecutor(len(packets)) as pool:
        list(pool.map(lambda files: seal(PUBLISHED, files), packets))
    assert assert_all_that_is_listed_is_whole() == 3


@pytest.mark.parametrize("lost", ["manifest", "bag", "zip"])
def test_what_is_deleted_comes_back_from_what_is_left(share, lost, kpibook):
    share(build, build_next_day)
    bag = find_packet(LATER)
    before = snapshot(PUBLISHED)
    if lost == "bag":
        shutil.rmtree(bag)
    else:
        (PUBLISHED / "manifest.json" if lost == "manifest" else bag.with_suffix(".zip")).unlink()
    build(LATER)
    assert snapshot(PUBLISHED) == before
    kpibook("verify", bag)


def test_a_manifest_that_is_rebuilt_keeps_a_recurring_revision_current(sealed, monkeypatch):
    first, config = sealed, Path("config/instrument_status.csv").read_bytes()
    add_row("instrument_status", f"{CTD},failed,2026-07-20,,,")
    monkeypatch.setattr("kpibook.runner.packing.timestamp", lambda: "2099-01-01T00:00:00Z")
    build()
    Path("config/instrument_status.csv").write_bytes(config)
    build()
    (PUBLISHED / "manifest.json").unlink()
    build("2026-08-04")
    assert Manifest.read(PUBLISHED).periods[DATE].current == first.name


def test_report_json_has_versions_and_half_open_bounds(sealed):
    report = json.loads((sealed / "data/report.json").read_text())
    assert [report[f"{part}_version"] for part in ("schema", "calculation", "disclosure")] == [
        3,
        4,
        2,
    ]
    assert report["bounds"] == {"start": "2026-07-13T00:00:00Z", "end": "2026-08-03T00:00:00Z"}
    assert report["coverage"]["zarr"]["reasons"] == {"excluded": 3, "measured": 3, "no_store": 3}
    assert len(report["tables"]["kpi.csv"]["rows"]) == 9
