"""`kpibook update`: what is due on a day, and what `--push` keeps."""

import os
import shutil
import signal
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import pytest

from kpibook.config.rows import CAUSES_HEADER
from kpibook.config.settings import load_settings
from kpibook.errors import UserError
from kpibook.extras.update import due
from kpibook.record.manifest import Manifest, Revision
from kpibook.record.sent import Sending
from kpibook.runner.inputs import Inputs
from support.observatory import CAMERA, CTD, DATE, add_row, home
from support.remote import TOKEN, find_token, git, serve_repository, start_repository

SENT_JUNE = Sending(name="2026-06", figures={"technical": {"2026-06-15": 90}})


def make_manifest(*names, imported=(), sendings=()):
    """Each report's first week is taken as the 8th, three months before it."""
    manifest = Manifest(sendings=list(sendings))
    for name in (*names, *imported):
        first = f"{name[:4]}-{max(int(name[5:7]) - 3, 1):02}-08"
        origin = "imported" if name in imported else "receipts"
        listed = Revision.model_construct(revision="0", origin=origin, first_week=first)
        manifest.periods[name] = SimpleNamespace(now=listed, revisions=[listed])
    return manifest


# The first Mondays of 2026 from June on: 1 June, 6 July, 3 August, 7 September and 5 October.
@pytest.mark.parametrize(
    ("day", "manifest", "missing"),
    [
        ("2026-09-06", make_manifest(), ["2026-08-03"]),
        ("2026-09-07", make_manifest(), ["2026-09-07"]),
        ("2026-09-06", make_manifest("2026-08-03"), []),
        ("2026-09-07", make_manifest("2026-08-03"), ["2026-09-07"]),
        ("2026-10-20", make_manifest("2026-08-03"), ["2026-09-07", "2026-10-05"]),
        ("2026-10-20", make_manifest("2026-08-03", "2026-10-05"), ["2026-09-07"]),
        ("2026-10-20", make_manifest("2026-08-03", "2026-10-05", sendings=[SENT_JUNE]), []),
        ("2026-09-20", make_manifest("2026-08-03", sendings=[SENT_JUNE]), ["2026-09-07"]),
        ("2026-09-20", make_manifest("2026-08-03", "2026-09-09"), []),
        ("2026-09-20", make_manifest("2026-08-03", "2026-09-02"), ["2026-09-07"]),
        ("2026-09-07", make_manifest(imported=["2026-06-01", "2026-08-03"]), ["2026-09-07"]),
    ],
)
def test_each_month_is_due_from_its_first_monday_until_it_has_a_report(day, manifest, missing):
    assert due.list_missing_months(manifest, date.fromisoformat(day)) == missing


def test_only_a_year_is_made_up_for():
    missing = due.list_missing_months(make_manifest("2020-06-01"), date(2026, 9, 7))
    assert (missing[0], missing[-1], len(missing)) == ("2025-09-01", "2026-09-07", 13)


def test_a_report_waits_for_sundays_files(monkeypatch):
    monkeypatch.setattr(due, "settled_day", lambda: date(2026, 9, 6))
    assert due.list_missing_months(make_manifest(DATE), date(2026, 9, 7)) == []


@pytest.fixture
def calls(monkeypatch):
    """The commands that `update` starts, which here do nothing but the `effects` of their names."""

    class Calls(list):
        effects = {}

        def __call__(self, arguments, **_):
            self.append(" ".join(arguments))
            self.effects.get(arguments[0], list)()

    build = SimpleNamespace(app=(made := Calls()), WITHOUT_SITE=None)
    monkeypatch.setattr("kpibook.cli.update.build", build)
    monkeypatch.setattr("kpibook.cli.update.launch", lambda *_: None)
    return made


@pytest.fixture
def no_periods(monkeypatch):
    """They take many seconds to build. The test of a year builds them."""
    monkeypatch.setattr(Manifest, "periods_behind", lambda *_: [])


def read_results():
    return {path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()}


def test_with_nothing_due_nothing_is_started_or_changed(site, sealed, kpibook, calls, no_periods):
    before = read_results()
    assert "No report or period was due." in kpibook("update", "--date", "2026-09-06")
    assert (calls, site.requests, read_results()) == ([], [], before)


def test_a_quiet_day_unpacks_nothing_in_a_fresh_clone(sealed, kpibook, calls, no_periods):
    shutil.rmtree(f"results/{DATE}")
    Path("results/published/manifest.json").unlink()
    before = read_results()
    assert "No report or period was due." in kpibook("update", "--date", "2026-09-06")
    assert (calls, read_results()) == ([], before)
    kpibook("dates")
    assert Path("results/index.html").exists()
    assert Path("results", DATE, "index.html").exists()


def test_a_gap_is_tried_again_for_a_week(site, kpibook, no_periods):
    site.configure(allow_incomplete=True)
    site.faults[f"{home(CAMERA)}/"] = 403
    assert "Incomplete" in kpibook("update", "--date", DATE)
    site.faults.clear()
    assert "No report or period was due." in kpibook("update", "--date", "2026-08-11")
    assert "It has gaps to try again." in kpibook("update", "--date", "2026-08-10")
    listed = Manifest.read(Path("results/published")).reports[DATE]
    assert listed.complete
    # No run of the periods drew the site here, as when one of them fails.
    assert listed.revision in Path("results/index.html").read_text()
    Path("results/index.html").unlink()  # As a drawing leaves it that was killed.
    assert "No report or period was due." in kpibook("update", "--date", "2026-08-10")
    assert listed.revision in Path("results/index.html").read_text()


@pytest.mark.parametrize(
    ("row", "sent", "is_due"),
    [
        (f"{CTD},failed,2026-07-27,,,", None, True),
        (f"{CTD},failed,2026-09-07,,,", None, False),
        (f"{CTD},failed,2026-07-27,,,", "2026-07-27", True),
        (f"{CTD},failed,2026-07-27,,,", "2026-08-03", False),
    ],
)
def test_an_edit_makes_the_latest_report_due_unless_it_moves_a_sent_week(
    sealed, kpibook, calls, no_periods, monkeypatch, row, sent, is_due
):
    sendings = [Sending(name="all", figures={"technical": {sent: 90}})] if sent else []
    monkeypatch.setattr(Manifest, "list_sent", lambda *_: sendings)
    add_row("instrument_status", row)
    printed = kpibook("update", "--date", "2026-08-20")
    assert calls == ([f"run --date {DATE}"] if is_due else [])
    assert ("is left as it is" in printed) == (sent == "2026-08-03")


def test_a_new_cause_makes_it_due_too(sealed):
    Path("config/causes.csv").write_text(f"{CAUSES_HEADER}\n{CTD},2026-07-20,,A power cut\n")
    inputs = Inputs.of(DATE, load_settings())
    assert due.is_edited(inputs.sealed, inputs)


def fail():
    raise UserError("The archive is down.")


def test_a_failed_step_stops_no_other(site, sealed, kpibook, calls, tmp_path_factory):
    site.configure(archives=[{"url": str(tmp_path_factory.mktemp("only"))}])
    calls.effects["run"] = fail
    printed = kpibook("update", "--date", "2026-10-05", status=1)
    assert calls == ["run --date 2026-09-07", "run --date 2026-10-05", "period"]
    assert "at: the report of 2026-09-07, the report of 2026-10-05, maintain." in printed


def test_bad_input_gets_one_message(site, kpibook, calls):
    assert "days ahead" in kpibook("update", "--date", "2098-01-01", status=1)
    assert "--push needs a git clone" in kpibook("update", "--push", status=1)
    assert calls == []


@pytest.fixture
def bare(site, tmp_path_factory, monkeypatch):
    """The working folder is a clone of this, on a machine where git knows nobody's name."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    start_repository(folder := tmp_path_factory.mktemp("bare"))
    return folder


def capture():
    assert "GH_PAT" not in os.environ
    Path("results").mkdir(exist_ok=True)
    Path("results/receipt").write_text("ours")


def push_from_elsewhere(bare, name):
    git("clone", bare, other := bare.with_name(f"{bare.name}-other"))
    (other / name).parent.mkdir(exist_ok=True)
    (other / name).write_text("theirs")
    git("add", "--all", cwd=other)
    git("commit", "-m", "Theirs", cwd=other)
    git("push", cwd=other)


def test_a_failed_day_is_pushed_with_a_token_that_is_kept_nowhere(
    bare, kpibook, calls, monkeypatch
):
    calls.effects["run"] = lambda: (capture(), push_from_elsewhere(bare, "notes.md"), fail())
    Path("private.txt").touch()
    with serve_repository(bare) as url:
        git("remote", "set-url", "origin", url)
        git("config", "credential.helper", f"store --file {Path('stored').resolve()}")
        monkeypatch.setenv("GH_PAT", TOKEN)
        printed = kpibook("update", "--push", status=1)
        assert git("show", "main:results/receipt", cwd=bare) == "ours"
        assert "private.txt" not in git("ls-tree", "main", cwd=bare)
        assert git("log", "--format=%s", cwd=bare).splitlines()[1:] == ["Theirs", "Start"]
        assert TOKEN not in printed
        assert not find_token(".", bare)

        calls.effects["run"] = Path("results/later").touch
        monkeypatch.setenv("GH_PAT", "expired")
        assert "only in this clone" in kpibook("update", "--push", status=1)
        monkeypatch.setenv("GH_PAT", TOKEN)
        assert "Pushed to main" in kpibook("update", "--push")
        monkeypatch.setenv("GH_PAT", TOKEN)
        assert "Pushed" not in kpibook("update", "--push")


def test_what_conflicts_goes_to_a_branch_of_its_own(bare, kpibook, calls):
    calls.effects["run"] = lambda: (capture(), push_from_elsewhere(bare, "results/receipt"))
    printed = kpibook("update", "--push", status=1)
    spare = git("branch", "--list", "update-*", cwd=bare)
    assert f"pushed to the branch {spare} instead" in printed
    assert git("show", f"{spare}:results/receipt", cwd=bare) == "ours"
    assert git("show", "main:results/receipt", cwd=bare) == "theirs"
    assert not git("status", "--porcelain")


def test_an_uncommitted_edit_that_conflicts_is_not_pushed_with_its_markers(bare, kpibook, calls):
    push_from_elsewhere(bare, "config/instrument_status.csv")
    add_row("instrument_status", "ours")
    printed = kpibook("update", "--push", status=1)
    assert "a conflict in config/instrument_status.csv" in printed
    assert git("show", "main:config/instrument_status.csv", cwd=bare) == "theirs"


def test_an_interrupt_starts_no_further_step_and_still_pushes(sealed, bare, kpibook, calls):
    calls.effects["run"] = lambda: (capture(), signal.raise_signal(signal.SIGINT))
    kpibook("update", "--push", "--date", "2026-10-05", status=130)
    assert calls == ["run --date 2026-09-07"]
    assert git("show", "main:results/receipt", cwd=bare) == "ours"
