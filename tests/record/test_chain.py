"""From a period down to the files."""

import shutil
import zipfile
from pathlib import Path

import pytest

from kpibook.api import open_report
from kpibook.errors import UserError
from kpibook.files import write_all
from kpibook.record.report import Report
from support.forger import edit, perfect, recompute_checksums, rewrite
from support.observatory import CAMERA, CTD, DATE, MIB, home
from support.quick import build
from support.reports import snapshot

JULY, FIRST = "2026-07", "2026-07-20"


@pytest.fixture
def copy(history):
    """The packets' folders alone, away from their manifest."""
    return {
        name: shutil.copytree(bag, Path("copy", name, bag.name)) for name, bag in history.items()
    }


def test_a_period_is_verified_through_its_reports_as_folders_or_as_zips(history, kpibook):
    Path("inbox").mkdir()
    flat = {name: shutil.copy(bag.with_suffix(".zip"), "inbox") for name, bag in history.items()}
    for packet in (history[JULY], history[JULY].with_suffix(".zip"), flat[JULY]):
        printed = kpibook("verify", packet)
        assert "C1 Technical 97.5%" in printed
        assert f"each report was replayed: {FIRST}, {DATE}." in printed


def test_a_report_that_is_gone_leaves_the_period_unverified_but_restorable(history, kpibook):
    shutil.rmtree(history[FIRST].parent)
    printed = kpibook("verify", history[JULY], status=1)
    assert f"1 report that could not be found: {FIRST}/{history[FIRST].name}" in printed
    assert "its scores are unchecked" in kpibook("restore", history[JULY], "again")


@pytest.mark.parametrize(
    ("version", "said"), [(None, "is not as in the report of"), (1, "is not as in")]
)
def test_a_period_that_contradicts_its_reports_fails(copy, kpibook, version, said):
    rewrite(copy[JULY], perfect(copy[JULY]), version=version)
    assert f"{CTD} 2026-07-27 technical {said}" in kpibook("verify", copy[JULY], status=1)


def test_a_period_that_leaves_its_worst_instrument_out_fails(copy, kpibook):
    cells = Report(copy[JULY] / "data").cells
    rewrite(copy[JULY], cells[cells.refDes != CTD].reset_index(drop=True))
    assert "it lacks scores" in kpibook("verify", copy[JULY], status=1)


def test_a_report_that_was_forged_to_agree_is_replayed(copy, kpibook):
    rewrite(copy[JULY], perfect(copy[JULY]))
    rewrite(copy[DATE], perfect(copy[DATE]), keep_revision=True)
    printed = kpibook("verify", copy[JULY], status=1)
    assert f"rests on {DATE}/{copy[DATE].name}, which fails" in printed


def test_a_trusted_manifest_is_asked_about_each_report_too(copy, kpibook):
    edit(copy[FIRST] / "README.txt", b"dated", b"late")
    recompute_checksums(copy[FIRST])
    kpibook("verify", copy[JULY])
    trusted = ["--manifest", "results/published/manifest.json"]
    assert f"rests on {FIRST}" in kpibook("verify", copy[JULY], *trusted, status=1)


def test_a_bundle_verifies_restores_and_builds_the_same_revision(history, kpibook, monkeypatch):
    name = f"{JULY}-{history[JULY].name}-bundle"
    assert f"Wrote {name}.zip" in kpibook("bundle", JULY)
    sealed = snapshot("results/published", "2*/**/*")
    shutil.rmtree("results")
    with zipfile.ZipFile(f"{name}.zip") as bundle:
        bundle.extractall()
    for given in (name, f"{name}.zip"):
        assert kpibook("verify", given).startswith(f"Verified: {JULY}")
    assert "unchecked" not in kpibook("restore", f"{name}.zip", "again")
    monkeypatch.chdir("again")
    shutil.rmtree(f"results/{JULY}")
    assert f"revision {history[JULY].name}" in kpibook("period", JULY)
    assert snapshot("results/published", "2*/**/*") == sealed


def test_a_bundle_holds_the_revisions_that_were_used_and_no_others(history, kpibook):
    edit(Path("config/original_expected.csv"), str(7 * MIB).encode(), str(6 * MIB).encode())
    newer = build(DATE, start=FIRST)
    kpibook("bundle", JULY, "--out", "july.zip")
    kpibook("verify", "july.zip")
    with zipfile.ZipFile("july.zip", "a") as bundle:
        top = bundle.namelist()[0].partition("/")[0]
        bundle.write(newer.with_suffix(".zip"), f"{top}/{DATE}/{newer.name}.zip")
    for command in ("verify", "restore"):
        assert "which the period does not rest on" in kpibook(command, "july.zip", status=1)
    assert "is in the way" in kpibook("bundle", JULY, "--out", "july.zip", status=1)
    assert "whose own ZIP holds all of it" in kpibook("bundle", DATE, status=1)


def test_a_bundle_may_be_unpacked_to_the_bottom_but_holds_nothing_else(history, kpibook):
    kpibook("bundle", JULY, "--out", "july.zip")
    shutil.unpack_archive("july.zip", "inbox")
    [bundle] = Path("inbox").iterdir()
    zips = list(bundle.glob("*/*.zip"))
    for path in zips:
        shutil.unpack_archive(path, path.parent)
    kpibook("verify", bundle)
    page = bundle / JULY / history[JULY].name / "data/index.html"
    stray = shutil.copy(page, bundle)
    assert "'index.html', which is in none of" in kpibook("verify", bundle, status=1)
    Path(stray).unlink()
    edit(page, b"headline>97.5<", b"headline>99.5<")
    recompute_checksums(page.parents[1])
    assert "is not what the ZIP beside it holds" in kpibook("verify", bundle, status=1)
    edit(page, b"headline>99.5<", b"headline>97.5<")
    recompute_checksums(page.parents[1])
    for path in zips:
        path.unlink()
    assert kpibook("verify", bundle).startswith(f"Verified: {JULY}")


def test_a_period_says_which_of_its_reports_have_no_receipts(scored, kpibook):
    tables = {path: path.read_bytes() for path in Path("results", DATE).glob("weekly_[ds]*.csv")}
    shutil.rmtree("results")
    write_all(Path(), {str(name): data for name, data in tables.items()})
    build()
    printed = kpibook("verify", build("fy-2026-q4"))
    assert f"no receipts are taken on trust in {DATE}." in printed
    assert "a programme year that starts in October" in printed


def test_no_period_is_built_on_a_packet_with_a_damaged_table(sealed):
    """Where no archive copy is set up, this is how the monthly run comes to name the damage."""
    (sealed / "data/weekly_delivery.csv").write_text("edited")
    with pytest.raises(UserError, match=r"weekly_delivery\.csv does not match its checksum"):
        build(JULY)


def test_a_readme_names_only_what_its_packet_holds(history):
    for bag in history.values():
        lines = (bag / "README.txt").read_text().splitlines()
        assert all((bag / line.split()[0]).exists() for line in lines if line.startswith("  data/"))
    assert f"{FIRST}, revision {history[FIRST].name}" in (history[JULY] / "README.txt").read_text()


def test_explain_lists_the_files_behind_a_cell_of_a_report_or_a_period(site, kpibook):
    site.archive.add(f"{home(CTD)}/2026/07/next_20260722T0000.dat.part", MIB)
    build(), build(JULY)
    for name in (DATE, JULY):
        listed = kpibook("explain", CTD, "2026-07-22", "--date", name, "--files").split(
            "\nFiles: "
        )[1]
        total, *lines = listed.splitlines()
        assert total == "6 counted, with 6 MiB (6,291,456 bytes)"
        assert " ".join(line.split()[0][-2:] for line in lines) == "20 22 22 23 24 25 26"
        assert "2026/07/next_20260722T0000.dat.part  (not counted: ignored)" in listed
    assert open_report(DATE).instrument(CAMERA).files(DATE)["bytes"].tolist() == [2 * MIB] * 14


def test_files_without_receipts_are_unknown_and_not_none(summer, kpibook):
    assert "files are not known" in kpibook("explain", "CTDPFB901", DATE, "--files", status=1)


def test_a_bundle_whose_reports_have_witnesses_verifies_and_restores(demo, copy_here, kpibook):
    copy_here(demo)
    kpibook("period", "fy-2026-q3")
    kpibook("bundle", "fy-2026-q3", "--out", "q3.zip")
    printed = kpibook("verify", "q3.zip")
    assert printed.startswith("Verified: fy-2026-q3")
    assert "The verdicts on its typed scores follow from what the witnesses said" in printed
    assert kpibook("restore", "q3.zip", "restored").startswith("Restored fy-2026-q3")
