import json
import shutil
from pathlib import Path

import pytest

from kpibook.errors import UserError
from kpibook.model.workspace import Workspace
from kpibook.packets.history import History
from support.commands import shell
from support.observatory import add_row
from support.quick import score
from support.reports import read, snapshot

REPORTS = ["2026-06-29", "2026-07-06", "2026-07-20", "2026-08-03"]


@pytest.mark.parametrize("name", REPORTS)
def test_each_report_is_sealed_with_its_bytes_unchanged(imported, rca, kpibook, name):
    data = History(Workspace(imported / "results")).resolve(name).folder
    for path in (rca / "reports" / name).iterdir():
        assert (data / path.name).read_bytes() == path.read_bytes()
        assert (imported / "results" / name / path.name).read_bytes() == path.read_bytes()
    evidence = json.loads((data / "evidence.json").read_text())
    assert evidence["replayable_from_receipts"] is False
    assert (evidence["checks"]["files"], evidence["checks"]["means"]) == ("unavailable", "passed")
    assert "cannot be replayed from receipts" in kpibook("verify", data.parent)


def test_importing_twice_changes_nothing(imported, rca, copy_here, kpibook):
    copy_here(imported)
    add_row("instrument_status", "\n*-NEW*,failed,2026-09-01,")
    before = snapshot(Path())
    assert kpibook("import", rca).count("already sealed") == 4
    assert snapshot(Path()) == before


def test_only_a_refresh_crawls_an_imported_date(imported, copy_here, site):
    copy_here(imported)
    site.configure(start=None)
    score("2026-08-03")
    with pytest.raises(UserError, match=r"was imported .* add --refresh"):
        score("2026-08-03", start="2026-01-01")
    assert "--refresh" in shell("crawl_archive", "--date", "2026-08-03", status=1)
    assert site.requests == []


@pytest.fixture
def june(rca):
    shutil.copytree(rca / "config", "old/config")
    shutil.copytree(
        rca / "reports/2026-06-29", "old/reports/2026-06-29", copy_function=shutil.copyfile
    )
    return Path("old/reports/2026-06-29")


def test_own_monday_labels_are_corrected_in_a_further_revision(june, kpibook):
    kpibook("init")
    shipped = Path("config/instrument_overrides.csv").read_bytes()
    kpibook("import", "old", "--own-monday", "2026-06-29/weekly_science.csv")
    assert shipped in snapshot(Path("config/replaced")).values()

    history = History(Workspace(Path("results")))
    first, second = (
        history.get("2026-06-29", it.revision)
        for it in history.manifest.periods["2026-06-29"].revisions
    )
    assert history.resolve("2026-06-29").listed == second.listed
    was, now = (
        read(it.folder / "kpi_pivot_science.csv").set_index("refDes") for it in (first, second)
    )
    assert (was.iloc[:, :-1].to_numpy() == now.iloc[:, 1:].to_numpy()).all()
    assert (Path("results/2026-06-29/kpi.csv")).read_bytes() == (
        second.folder / "kpi.csv"
    ).read_bytes()
    changes = read(second.folder / "changes.csv")
    assert set(changes.cause[(changes.metric != "science") & (changes.refDes != "")]) == {
        "calculation_version"
    }
    kpibook("verify", second.folder.parent)


def test_later_reports_can_be_left_out(june, rca, kpibook):
    shutil.copytree(rca / "reports/2026-07-06", "old/reports/2026-07-06")
    kpibook("import", "old", "--until", "2026-07-05")
    assert kpibook("dates") == "2026-06-29\n"


def test_a_broken_report_stops_the_import_before_anything_is_written(june, kpibook):
    table = june / "kpi.csv"
    table.write_text(table.read_text().replace("100.0", "lots", 1))
    assert "2026-06-29/kpi.csv:2: pct_technical 'lots'" in kpibook("import", "old", status=1)
    assert not Path("config").exists()
    assert not Path("results/published").exists()
