"""A working folder that kpibook 0.1.0 made, from the tests' synthetic observatory.

Its 2026-07-13 was imported, with curated rows and a science table that are now slips. Its
2026-08-03 has a file named as the sonar's are, and a name listed at two sizes. Its 2026-07 was
sent. Its 2026-08-10 was scanned from a torn store.
"""

import shutil
import tarfile
from pathlib import Path

import pytest

from kpibook.api import open_report
from kpibook.bundled import ROOT
from kpibook.errors import UserError
from kpibook.record.manifest import Manifest
from kpibook.record.seal import admit
from kpibook.record.zips import open_packet
from support.cuts import cut_off_before
from support.observatory import CAMERA, CTD, DATE, Observatory
from support.quick import build
from support.reports import cells, read, snapshot
from support.rules import derive

PUBLISHED = Path("results/published")


@pytest.fixture(autouse=True)
def old_folder(isolated):
    with tarfile.open(ROOT / "tests/data/folder-0.1.0.tar.xz") as archive:
        archive.extractall(filter="data")
    Path("catalog.csv").unlink()  # So any attempt to read a source fails.


def test_every_revision_opens_whole(kpibook):
    for packet in PUBLISHED.glob("*/*.zip"):
        name = packet.parent.name
        kpibook("verify", packet, status=0 if name == "2026-07-13" else 3)
        assert kpibook("restore", packet, name).startswith(f"Restored {name}")
        assert (name / packet).read_bytes() == packet.read_bytes()
        sensor = open_report(f"{name}/{packet.stem}").instrument(CTD)
        assert "C1 Technical: 100.0%" in sensor.explain(sensor.cells.week.min())
    assert len(list(Path().glob("2026-*"))) == 4
    assert "No weekly score changed" in open_report("2026-07-13").what_if(
        "instrument_status.csv", f"{CAMERA},failed,2027-01-04,,,"
    )


def test_verify_lists_the_cells_that_todays_rules_score_differently(kpibook):
    for name in (DATE, "2026-07"):
        printed = kpibook("verify", next(PUBLISHED.glob(f"{name}/*.zip")), status=3)
        assert "what kpibook 0.1.0 sealed" in printed
        assert f"{CTD} 2026-07-27 technical: sealed as 85.7, and now 100.0" in printed
        assert f"{CAMERA} 2026-07-20 technical: sealed as 103.6, and now 100.0" in printed
        assert f"{CTD} 2026-07-20" not in printed


def test_an_old_packet_is_untouched_and_its_lost_zip_comes_back_uncompressed():
    before = snapshot(PUBLISHED, "2*/**/*")
    (archive := next(PUBLISHED.glob("2026-07-13/*.zip"))).unlink()
    with open_packet(archive.with_suffix("")) as packet:
        admit(PUBLISHED, packet)
    assert snapshot(PUBLISHED, "2*/**/*") == before


def test_an_old_packet_keeps_its_own_zip_through_a_restore_that_was_cut_off():
    archive = next(PUBLISHED.glob("2026-07-13/*.zip"))
    with open_packet(archive) as packet:
        with cut_off_before("*.zip"), pytest.raises(KeyboardInterrupt):
            admit("again" / PUBLISHED, packet)
        admit("again" / PUBLISHED, packet)
    assert ("again" / archive).read_bytes() == archive.read_bytes()


def test_a_date_reruns_offline_to_a_new_revision_beside_the_old_one(kpibook):
    old, sealed = Manifest.read(PUBLISHED).periods[DATE].current, snapshot(PUBLISHED, "2*/**/*")
    assert (cells(CTD, "technical"), cells(CAMERA, "technical")) == (
        [100, 85.7, 100],
        [103.6, 100, 100],
    )
    kpibook("run", "--date", DATE)
    assert cells(CTD, "technical") == cells(CAMERA, "technical") == [100, 100, 100]
    entry = Manifest.read(PUBLISHED).periods[DATE]
    assert [(listed.revision == old, listed.calculation_version) for listed in entry.revisions] == [
        (True, 1),
        (False, 4),
    ]
    assert sealed.items() <= snapshot(PUBLISHED).items()
    changes = read(f"results/{DATE}/changes.csv")
    assert set(changes.cause[changes.refDes != ""]) == {"calculation_version"}
    assert kpibook("verify", PUBLISHED / DATE / entry.current).startswith("Verified")
    assert "calculation changed: 2 weekly scores" in kpibook("diff", f"{DATE}/{old}", DATE)


def test_a_period_is_out_of_date_and_names_the_dates_that_would_now_score_differently(kpibook):
    assert "2026-07" in Manifest.read(PUBLISHED).periods_behind(10)
    printed = kpibook("period", "2026-07")
    assert f"these differently: 2026-07-13, {DATE}. That reaches weeks which have been" in printed
    assert "This restates revision" in printed


def test_a_store_that_was_scored_though_torn_is_scanned_again(tmp_path):
    build("2026-08-10")
    assert cells(CTD, "science", "results/2026-08-10") == ["unobserved"]
    Observatory().write(tmp_path / "sound")
    shutil.move("sound/zarr", "zarr")
    build("2026-08-10")
    assert cells(CTD, "science", "results/2026-08-10") == [90]


@pytest.mark.parametrize("name", ["archive/files.csv.gz", "zarr/records.csv.gz", "zarr/stores.csv"])
def test_a_truncated_receipt_of_format_1_is_one_message_too(name):
    path = Path("results", DATE, "capture", name)
    data = path.read_bytes()
    path.write_bytes(data[:-20] if name.endswith(".gz") else b"".join(data.splitlines(True)[:-1]))
    with pytest.raises(UserError, match=f"^{path} is cut short or damaged"):
        derive()
