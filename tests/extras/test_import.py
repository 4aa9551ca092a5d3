import json
import re
import shutil
import tempfile
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest

from kpibook.config.curated import Curated
from kpibook.config.settings import load_settings
from kpibook.errors import UserError
from kpibook.extras.migrate.old_config import OldConfig
from kpibook.model.workspace import Workspace
from kpibook.record.history import History
from kpibook.runner.folders import init_folder
from kpibook.runner.inputs import Inputs
from support import team
from support.cuts import cut_off_before
from support.earlier_tool import check_out
from support.observatory import add_row
from support.quick import build, score
from support.reports import read, snapshot
from support.rules import capture, derive

REPORTS = ["2026-06-29", "2026-07-06", "2026-07-20", "2026-08-03"]


def assert_sealed_unchanged(old, results, name, kpibook):
    first, *corrected = History(Workspace(results)).list_revisions(name)
    data = first.folder
    assert bool(corrected) == (name == "2026-06-29")
    for path in (old / "reports" / name).iterdir():
        assert (data / path.name).read_bytes() == path.read_bytes()
        own = results / name / path.name
        assert own.read_bytes() == path.read_bytes() or (corrected and "delivery" not in path.name)
    evidence = json.loads((data / "evidence.json").read_text())
    assert evidence["replayable_from_receipts"] is False
    assert (evidence["checks"]["files"], evidence["checks"]["means"]) == ("unavailable", "passed")
    assert "the earlier tool made these figures" in kpibook("verify", data.parent)


@pytest.mark.parametrize("name", REPORTS)
def test_each_report_is_sealed_with_its_bytes_unchanged(summer, kpibook, name):
    assert_sealed_unchanged(Path("old"), Path("results"), name, kpibook)


def test_each_real_report_is_sealed_with_its_bytes_unchanged(imported, rca, kpibook):
    for name in REPORTS:
        assert_sealed_unchanged(rca, imported / "results", name, kpibook)


def test_importing_twice_changes_nothing(summer, kpibook):
    add_row("instrument_status", "*-NEW*,failed,2026-09-01,,,")
    before = snapshot(Path())
    assert kpibook("import", "old").count("already sealed") == 5
    assert snapshot(Path()) == before


@pytest.mark.parametrize("table", ["weekly_delivery.csv", "weekly_science.csv"])
def test_a_pruned_date_gets_both_tables_back_though_that_was_cut_off(summer, table):
    shutil.rmtree(folder := Path("results/2026-08-03"))
    with cut_off_before(f"{folder}/{table}"), pytest.raises(KeyboardInterrupt):
        Inputs.of(folder.name, load_settings()).prepare()
    Inputs.of(folder.name, load_settings()).prepare()
    assert snapshot(folder, "weekly_*") == snapshot("old/reports/2026-08-03", "weekly_*")


def test_only_a_refresh_crawls_an_imported_date(site, summer, run):
    site.configure(start=None)
    capture("2026-08-03")
    with pytest.raises(UserError, match=r"was imported .* another date.* Do not add --refresh"):
        score("2026-08-03", start="2026-01-01")
    assert "--refresh" in run("crawl_archive", "--date", "2026-08-03", status=1)
    assert site.requests == []


@pytest.fixture
def june():
    """A checkout with the report of June alone, not yet imported."""
    return check_out("2026-06-29") / "reports/2026-06-29"


def test_own_monday_labels_are_corrected_in_a_further_revision(june, kpibook):
    kpibook("init")
    shipped = Path("config/instrument_overrides.csv").read_bytes()
    command = "import", "old", "--own-monday", "2026-06-29/weekly_science.csv"
    with cut_off_before("results/2026-06-29/kpi.csv"):
        kpibook(*command, status=130)
    kpibook(*command)
    assert Path("results/2026-06-29/pipeline.log").exists()
    assert shipped in snapshot(Path("config/replaced")).values()

    history = History(Workspace(Path("results")))
    first, second = (
        history.get("2026-06-29", listed.revision)
        for listed in history.manifest.periods["2026-06-29"].revisions
    )
    assert history.resolve("2026-06-29").revision == second.revision
    was, now = (
        read(report.folder / "kpi_pivot_science.csv").set_index("refDes")
        for report in (first, second)
    )
    assert (was.iloc[:, :-1].to_numpy() == now.iloc[:, 1:].to_numpy()).all()
    assert (Path("results/2026-06-29/kpi.csv")).read_bytes() == (
        second.folder / "kpi.csv"
    ).read_bytes()
    changes = read(second.folder / "changes.csv").query("refDes != ''")
    assert set(zip(changes.metric, changes.cause, strict=True)) == {("science", "relabelled")}
    kpibook("verify", second.folder.parent)


def test_later_reports_other_peoples_files_and_secrets_are_left_out(kpibook):
    june = check_out("2026-06-29", "2026-07-06") / "reports/2026-06-29"
    (june / "scratch").mkdir()
    (june / "draft e-mail.txt").write_text("Dear hunter2")
    for log in ("pipeline.log", "crawl_science.log"):
        (june / log).write_text("/Users/hunter2/kpis: https://me:hunter2@example.org/a failed")
    printed = kpibook("import", "old", "--until", "2026-07-05")
    assert "does not write them: draft e-mail.txt, scratch/\n" in printed
    assert not [name for name, data in snapshot("results").items() if b"hunter2" in data]
    logs = snapshot("results/published", "*/*/data/*.log").values()
    assert list(logs) == [b"~/kpis: https://example.org/a failed"] * 2
    assert kpibook("dates") == "2026-06-29\n"


def test_a_broken_report_stops_the_import_before_anything_is_written(june, kpibook):
    table = june / "kpi.csv"
    table.write_text(table.read_text().replace("52.0", "lots", 1))
    assert "2026-06-29/kpi.csv:2: pct_technical 'lots'" in kpibook("import", "old", status=1)
    assert not Path("config").exists()
    assert not Path("results/published").exists()


def move_dates(text, days):
    return re.sub(
        r"\d{4}-\d\d-\d\d", lambda m: str(date.fromisoformat(m[0]) + timedelta(days)), text
    )


def assert_reruns_as_published(old):
    rerun = derive("2026-06-29")
    assert rerun.document.origin == "weekly_tables"
    for table in old.glob("reports/2026-06-29/kpi*.csv"):
        assert (rerun.folder / table.name).read_bytes() == table.read_bytes()


def test_the_rewritten_rows_give_june_as_it_was_published(june, kpibook):
    printed = kpibook("import", "old")
    assert "start_date 2026-06-01 is now 2026-05-25: PHSENA902" in printed
    assert "added 2 columns: end_date, note" in printed
    assert "give every score that it published" in printed
    originals = snapshot(Path("config/originals")).values()
    assert sorted(originals) == sorted(snapshot("old/config").values())
    assert read("config/instrument_status.csv").columns.tolist() == [
        *("refDes", "status", "start_date", "end_date", "reduced_weekly", "note")
    ]
    assert read("config/instrument_overrides.csv").note[0].endswith("(not here, at all)")
    assert_reruns_as_published(Path("old"))


def test_the_real_rows_rewritten_give_june_as_it_was_published(rca, kpibook):
    printed = kpibook("import", old := team.check_out(rca, "2026-06-29"))
    assert "start_date 2025-12-01 is now 2025-11-24: CTDBPN106" in printed
    assert "give every score that it published" in printed
    assert_reruns_as_published(old)


def test_cells_that_the_config_no_longer_gives_are_named(kpibook):
    old = check_out("2026-08-03")
    with (old / "config/instrument_status.csv").open("a") as file:
        file.write("SY01TEST-LJ01A-02-CAMDSB901,failed,2026-07-27,\n")
    printed = kpibook("import", old)
    assert "change 2 weekly scores:\n    C1 in 2026-07-27 to 2026-08-03: CAMDSB901\n" in printed


def test_the_real_science_table_is_found_to_be_early_from_its_overlap(imported):
    changes = read(imported / "results/2026-06-29/changes.csv").query("refDes != ''")
    assert set(zip(changes.metric, changes.cause, strict=True)) == {("science", "relabelled")}
    june, july = (
        read(imported / f"results/{day}/kpi.csv").query("pct_science != ''")
        for day in ("2026-06-29", "2026-07-20")
    )
    both = june.merge(july, on=["refDes", "week"])
    assert (both.pct_science_x == both.pct_science_y).mean() > 0.95


def test_a_whole_report_that_is_early_raises_no_late_data_and_the_note_is_kept(kpibook):
    old = check_out("2026-07-06", "2026-07-20")
    on_time = (old / "reports/2026-07-06/kpi.csv").read_bytes()
    for table in (old / "reports/2026-07-06").iterdir():
        table.write_text(move_dates(table.read_text(), -7))
    (old / "reports/2026-07-06/kpi_notes.md").write_text("Ours.")
    assert "weekly_delivery.csv labels each week by its own Monday" in kpibook("import", old)
    rerun = build("2026-07-06")
    assert (rerun / "data/kpi.csv").read_bytes() == on_time
    for folder in (rerun / "data", Path("results/2026-07-06")):
        assert (folder / "as-published/kpi_notes.md").read_text() == "Ours."
    sealed = list(Path("results/published").glob("*/*/data"))
    assert {rule for data in sealed for rule in read(data / "alerts.csv").rule}.isdisjoint(
        {"late_data"}
    )
    changes = pd.concat(read(data / "changes.csv") for data in sealed)
    assert set(changes.query("refDes != '' and metric == 'retention'").cause) == {"relabelled"}
    first = History(Workspace(Path("results"))).list_revisions("2026-07-06")[0]
    assert "late" not in kpibook("diff", first, "2026-07-20")


def test_a_folder_with_the_old_dates_is_mended_unless_the_file_was_edited(kpibook):
    old = check_out("2026-07-06")
    kpibook("import", old)
    status, rewritten = Path("config/instrument_status.csv"), snapshot(Path("config"))
    shutil.copyfile(old / status, status)
    assert "is now 2026-05-25" in kpibook("import", old)
    assert snapshot(Path("config")) == rewritten
    add_row("instrument_status", "*-CAMDSB901,failed,2026-09-07,,,")
    (old / status).write_text((old / status).read_text(), "utf-8-sig", newline="\r\n")
    printed = kpibook("import", old)
    assert f"{status}: left alone" in printed
    assert "7 days earlier" not in printed
    assert "CAMDSB901" in status.read_text()
    (old / status).write_text((old / status).read_text().replace("2026-06-01", "2026-06-15"))
    assert "no longer apply: line 2 (SY02TEST-MJ02A-04-PHSENA902), line 3 (*-CAMDSB901)" in kpibook(
        "import", old
    )


STATUS = Path("config/instrument_status.csv")


def take_config():
    with tempfile.TemporaryDirectory() as scratch:
        old, history = Curated.read(Path("old/config")), History(Workspace(Path("results")))
        return "\n".join(OldConfig(old, history, Path(scratch)).take())


def fail_in_the_old_tool_from(day):
    ("old" / STATUS).write_text(re.sub(r"2026-..-..", day, ("old" / STATUS).read_text()))


@pytest.mark.parametrize("folder", ["config/replaced", "config", "config/originals"])
def test_a_config_that_was_cut_off_at_any_write_is_finished(folder):
    check_out(), init_folder(Path())
    add_row("instrument_status", "*-CAMDSB901,failed,2026-09-07,,,")
    own = STATUS.read_bytes()
    with cut_off_before(f"{folder}/instrument_status*"), pytest.raises(KeyboardInterrupt):
        take_config()
    assert "left alone" not in take_config()
    assert read(STATUS).start_date.tolist() == ["2026-05-25"]
    assert own in snapshot("config/replaced").values()
    STATUS.write_text(STATUS.read_text().splitlines()[0])
    assert f"{STATUS}: left alone" in take_config()


def test_a_date_that_the_old_tool_moves_by_a_week_or_moves_back_is_taken_over(summer):
    for theirs, ours in [("06-08", "06-01"), ("06-01", "05-25"), ("05-25", "05-18")]:
        fail_in_the_old_tool_from(f"2026-{theirs}")
        add_row("instrument_status", "*-CAMDSB901,failed,2026-09-07,,,")
        assert "no longer apply" in take_config()
        assert read(STATUS).start_date.tolist() == [f"2026-{ours}"]


def test_a_config_that_release_0_3_left_half_imported_is_told_from_an_edit():
    def leave_as_0_3_did(digits):
        shutil.copyfile("old" / STATUS, f"config/originals/instrument_status.{digits}.csv")
        Path("config/originals", STATUS.name).unlink(missing_ok=True)

    check_out(), init_folder(Path()), Path("config/originals").mkdir()
    for theirs, ours in [("06-01", "05-25"), ("06-15", "06-08")]:
        fail_in_the_old_tool_from(f"2026-{theirs}")
        leave_as_0_3_did(theirs)
        assert "left alone" not in take_config()
        assert read(STATUS).start_date.tolist() == [f"2026-{ours}"]
    leave_as_0_3_did("06-15")
    add_row("instrument_status", "*-CAMDSB901,failed,2026-09-07,,,")
    assert f"{STATUS}: left alone" in take_config()


def test_dates_are_never_moved_twice(june, kpibook, monkeypatch):
    before = snapshot(Path("old/config"))
    monkeypatch.chdir("old")
    assert "must not be moved twice" in kpibook("import", ".", status=1)
    assert snapshot(Path("config")) == before
