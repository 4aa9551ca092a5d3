"""Reminders and comments never leave `config/`. Each of those here holds the word PRIVATE."""

import tarfile
import zipfile
from pathlib import Path

import pytest

from kpibook.bundled import ROOT
from kpibook.config.curated import Curated
from kpibook.files import list_files
from support.observatory import CAMERA, CTD, DATE, write_config
from support.quick import build
from support.reports import cells

STATUS = "instrument_status.csv"


def list_leaks(skip):
    def read(path):
        if not zipfile.is_zipfile(path):
            return path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    files = list_files(Path("results")).items()
    return {name for name, path in files if name not in skip and b"PRIVATE" in read(path)}


def test_what_0_2_0_sealed_with_them_still_verifies_and_nothing_new_holds_them(kpibook):
    """That release sealed a date and July, from the tests' synthetic observatory.

    It scored the CTD's last week, whose digits have two readings.
    """
    with tarfile.open(ROOT / "tests/data/folder-0.2.0.tar.xz") as archive:
        archive.extractall(filter="data")
    sealed = list_leaks(())
    [july], [day] = (Path("results/published", name).glob("*.zip") for name in ("2026-07", DATE))
    assert {str(path.relative_to("results")) for path in (july, day)} < sealed
    kpibook("verify", july)
    printed = kpibook("verify", day, status=3)
    assert f"{CTD} {DATE} science: sealed as 100.0, and now unobserved" in printed
    assert CAMERA not in printed

    kpibook("period", "2026-07")
    kpibook("verify", build("2026-07"))
    assert list_leaks(sealed) == set()
    packet = build(may_read=[], allow_incomplete=True)
    assert list_leaks(sealed) == set()
    assert cells(CTD, "science")[-1] == "unobserved"
    assert "C2 is 100.0 as labelled, or 90.0 in" in kpibook("explain", CTD, DATE)
    assert "Cause: Fouling." in (packet / "data/kpi_notes.md").read_text()
    kpibook("verify", packet)
    kpibook("restore", packet, ".")
    assert "PRIVATE bill" in Path("config", STATUS).read_text()


def test_a_new_baseline_keeps_the_comments_of_the_old_in_config_alone(site, run):
    path = Path("config/original_expected.csv")
    path.write_text(f"# PRIVATE\n{path.read_text()}")
    run("crawl_baseline", "--start", "2026-07-06")
    assert "weeks_with_data" in path.read_text()
    assert path.read_text().endswith("\n# PRIVATE\n")
    assert list_leaks(()) == set()


@pytest.mark.parametrize(
    ("encoding", "typed", "public"),
    [
        ("utf-16", "Ours\r\nrefdes;status;note\r\n*-A*; failed ;a--b #1\r\n", None),
        (
            "utf-16",
            "# PRIVATE\rrefdes;status;note\r*-A*;failed;é; so -- PRIVATE; too\r",
            '\nrefDes;status;note\n*-A*;failed;"é; so"\n',
        ),
        (
            "cp1252",
            'note,refDes,status\n"a\n--\nPRIVATE",*-A*,failed\n"# PRIVATE,\nPRIVATE",,\n'
            "'-- PRIVATE,*-B*,failed\n  # PRIVATE",
            "note,refDes,status\na,*-A*,failed\n\n\n\n\n,*-B*,failed\n",
        ),
    ],
)
def test_a_reports_copy_of_a_file_lacks_them_and_has_each_row_on_its_line(encoding, typed, public):
    write_config(Path())
    Path("config", STATUS).write_bytes(typed.encode(encoding))
    curated = Curated.read(Path("config")).check()
    copy = curated.copies[f"config/{STATUS}"]
    assert copy == (public.encode() if public else typed.encode(encoding))
    Path("config", STATUS).write_bytes(copy)
    assert Curated.read(Path("config")).check().digest == curated.digest
