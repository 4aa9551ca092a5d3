import errno
import itertools
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kpibook import derive
from kpibook.errors import UserError
from kpibook.files import sha256_file
from kpibook.model import document
from kpibook.model.manifest import Manifest
from kpibook.model.settings import load_settings
from kpibook.packets.packet import gather_packet
from kpibook.packets.seal import seal
from kpibook.synthetic.archive import serve
from support.observatory import CTD, DATE, MIB, Observatory, add_row, home
from support.quick import build, make
from support.reports import snapshot

PUBLISHED = Path("results/published")


def test_the_same_sources_and_config_give_the_same_revision_anywhere(site, tmp_path, monkeypatch):
    first = build()
    sealed = snapshot(PUBLISHED)
    assert build(refresh=True, connections=1) == first
    assert snapshot(PUBLISHED) == sealed

    other = Observatory()
    with serve(other.archive, other.handler) as url:
        other.write(tmp_path / "elsewhere", url)
        monkeypatch.chdir(tmp_path / "elsewhere")
        for path in Path("config").glob("*.csv"):
            path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
        assert (build() / "data/report.json").read_bytes() == (
            tmp_path / first / "data/report.json"
        ).read_bytes()


def test_each_change_is_a_new_revision_and_the_old_ones_stay(site, monkeypatch):
    first = build()
    sealed, config = snapshot(first), Path("config/instrument_status.csv").read_bytes()
    add_row("instrument_status", f"{CTD},failed,2026-07-20,,,")
    edited = build()
    Path("config/instrument_status.csv").write_bytes(config)
    assert build() == first
    assert Manifest.read(PUBLISHED).periods[DATE].current == first.name
    site.archive.add(f"{home(CTD)}/2026/07/late_20260721T0000.dat", MIB)
    late = build(refresh=True)
    monkeypatch.setattr(document, "CALCULATION_VERSION", 3)
    names = [it.name for it in (first, edited, late, build(force=["compute_kpi"]))]
    assert [it.revision for it in Manifest.read(PUBLISHED).periods[DATE].revisions] == names
    assert snapshot(first) == sealed


def test_results_that_change_under_the_same_revision_are_not_sealed(site, monkeypatch):
    build()
    monkeypatch.setattr(derive, "rank_drivers", lambda cells: derive.DRIVERS.frame())
    with pytest.raises(UserError, match="without a new CALCULATION_VERSION"):
        build(force=["compute_kpi"])


def assert_all_that_is_listed_is_whole():
    listed = Manifest.read(PUBLISHED).every_revision()
    for name, it in listed:
        assert sha256_file(PUBLISHED / name / f"{it.revision}.zip") == it.sha256["zip"]
        assert (
            sha256_file(PUBLISHED / name / it.revision / "data/report.json")
            == it.sha256["data/report.json"]
        )
    return len(listed)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_the_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("disaster", [kill, fill_the_disk])
def test_a_disaster_at_any_step_of_sealing_loses_nothing_and_the_next_seal_recovers(
    site, disaster, monkeypatch
):
    """A child process meets it at its first write or rename, then at its second, and so on."""
    first = build()
    add_row("instrument_status", f"{CTD},failed,2026-07-20,,,")
    stage = make(DATE, "index.html")
    files, sealed = gather_packet(stage, load_settings()), snapshot(first)
    monkeypatch.setattr("kpibook.packets.seal.check_shown", print)  # It is slow, and only reads.
    shutil.copytree(PUBLISHED, "before")
    for step in itertools.count():
        if (child := os.fork()) == 0:
            calls = itertools.count()

            def guarded(call, calls=calls, step=step):
                return lambda *given: disaster() if next(calls) == step else call(*given)

            os.fsync, os.rename, os.replace = map(guarded, (os.fsync, os.rename, os.replace))
            try:
                seal(PUBLISHED, files)
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1] == 0:
            break
        assert assert_all_that_is_listed_is_whole() == 1
        seal(PUBLISHED, files)
        assert assert_all_that_is_listed_is_whole() == 2
        assert snapshot(first) == sealed
        assert not list(PUBLISHED.rglob("*.tmp"))
        shutil.rmtree(PUBLISHED)
        shutil.copytree("before", PUBLISHED)
    assert step > 2 * len(files)


def test_seals_at_once_all_reach_the_manifest(site):
    stages = [make(f"2026-08-0{day}", "index.html") for day in range(3, 8)]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda it: seal(PUBLISHED, gather_packet(it, load_settings())), stages))
    assert assert_all_that_is_listed_is_whole() == 5


@pytest.mark.parametrize("lost", ["manifest", "bag", "zip"])
def test_what_is_deleted_comes_back_from_what_is_left(site, lost, kpibook):
    build("2026-08-04")
    bag = build()
    before = snapshot(PUBLISHED)
    if lost == "bag":
        shutil.rmtree(bag)
    else:
        (PUBLISHED / "manifest.json" if lost == "manifest" else bag.with_suffix(".zip")).unlink()
    build()
    assert snapshot(PUBLISHED) == before
    kpibook("verify", bag)


def test_a_manifest_that_is_rebuilt_keeps_a_recurring_revision_current(site, monkeypatch):
    first, config = build(), Path("config/instrument_status.csv").read_bytes()
    add_row("instrument_status", f"{CTD},failed,2026-07-20,,,")
    monkeypatch.setattr("kpibook.packets.packet.timestamp", lambda: "2099-01-01T00:00:00Z")
    build()
    Path("config/instrument_status.csv").write_bytes(config)
    build()
    (PUBLISHED / "manifest.json").unlink()
    build("2026-08-04")
    assert Manifest.read(PUBLISHED).periods[DATE].current == first.name


def test_report_json_has_versions_and_half_open_bounds(site):
    report = json.loads((build() / "data/report.json").read_text())
    assert [report[f"{it}_version"] for it in ("schema", "calculation", "disclosure")] == [2, 2, 1]
    assert report["bounds"] == {"start": "2026-07-13T00:00:00Z", "end": "2026-08-03T00:00:00Z"}
    assert report["coverage"]["zarr"]["reasons"] == {"excluded": 3, "measured": 3, "no_store": 3}
    assert len(report["tables"]["kpi.csv"]["rows"]) == 9
