"""Ann and Bob each have a clone of one bare repository."""

import json
import shutil
import subprocess
import tarfile
from contextlib import chdir
from pathlib import Path

import pytest

from kpibook.api import open_report
from kpibook.bundled import ROOT
from kpibook.extras.backup.ledger import Ledger, edit_ledger
from kpibook.record.manifest import Manifest
from kpibook.runner.folders import init_folder
from support.observatory import CAMERA, CTD, DATE, MIB, add_row, home
from support.quick import build, score
from support.reports import cells, snapshot
from support.steps import LATER, build_july, mark_failed

PUBLISHED, JULY = Path("results/published"), "2026-07"
MANIFEST = PUBLISHED / "manifest.json"


def git(*arguments, status=0):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "core.editor=true"]
    done = subprocess.run(["git", *author, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def commit():
    git("add", "--all")
    git("commit", "--allow-empty", "--message", "Work")


def push():
    commit()
    git("pull", "--rebase")
    git("push")


@pytest.fixture
def clone(tmp_path_factory, monkeypatch):
    """The first call pushes the current folder, which is Ann's. Each gives a new clone."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    origin = tmp_path_factory.mktemp("origin")

    def make():
        if not Path(".git").exists():
            git("init", "--bare", "--initial-branch", "main", origin)
            git("init", "--initial-branch", "main")
            commit()
            git("remote", "add", "origin", origin)
            git("push", "--set-upstream", "origin", "main")
        git("clone", origin, folder := tmp_path_factory.mktemp("clone"))
        return folder

    return make


@pytest.fixture
def july(share):
    share(build, build_july)
    init_folder(Path())


def problems(kpibook):
    health = json.loads(kpibook("health", "--json", status=None)[1])
    return {problem["subject"]: problem["message"] for problem in health["problems"]}


def test_two_edits_and_two_reruns_pull_cleanly_and_keep_what_was_sent(july, clone, kpibook, site):
    bob = clone()
    mark_failed()
    sent = build(JULY).name
    kpibook("sent", JULY)
    push()
    with chdir(bob):
        add_row("instrument_overrides", f"{CAMERA},,,50,,,Typed in")
        build()
        build(JULY)
        push()
        assert Manifest.read(PUBLISHED).periods[JULY].sent == [sent]
        assert f"scores these differently: {DATE}" in kpibook("period", JULY)
        build()
        both = build(JULY)
        assert (cells(CTD, "technical")[1], cells(CAMERA, "technical")[1]) == ("failed", 50)
        push()
    git("pull")
    assert open_report(JULY).document.revision == both.name
    assert cells(CAMERA, "technical", f"results/{JULY}")[1] == 50
    assert both.name in Path(f"results/current/{JULY}.html").read_text()
    assert MANIFEST.read_bytes() == (bob / MANIFEST).read_bytes()
    changes = git("log", "--format=", "--name-status", "--no-renames", "--", "results").split()
    assert set(changes[::2]) == {"A"}


def test_a_fresh_clone_gets_all_back_offline_and_stays_clean(july, clone, kpibook, site):
    score(LATER)
    ann, tables = Path.cwd(), Path("results", DATE, "kpi.csv")
    with chdir(clone()):
        assert not any(map(Path.exists, (MANIFEST, tables.parent)))
        assert Path("results", LATER, "capture/zarr/capture.json").exists()
        site.requests.clear()
        [packet] = PUBLISHED.glob(f"{JULY}/*.zip")
        assert "you gave lists this very" in kpibook("verify", packet, "--manifest", MANIFEST)
        assert f"{LATER} was started but not sealed" in problems(kpibook)["report"]
        for path in (MANIFEST, tables):
            assert path.read_bytes() == (ann / path).read_bytes()
        assert Path("results/index.html").exists()
        kpibook("run", "--date", DATE)
        kpibook("maintain")
        git("clean", "--force", "results/operations")  # It has noted the unsealed report.
        assert (git("status", "--porcelain"), site.requests) == ("", [])
        build(LATER)
        assert site.requests == []


def test_a_rerun_builds_on_the_capture_that_a_colleague_sealed(july, clone, site):
    with chdir(clone()):
        site.archive.add(f"{home(CTD)}/2026/07/late_20260721T0000.dat", MIB)
        late = build(refresh=True)
        path = Path("results", DATE, "capture/archive/capture.json")
        push()
    Path("results", DATE, "kpi_notes.md").write_text("Ann's words")
    git("pull")
    site.requests.clear()
    assert (build(), site.requests) == (late, [])
    assert path.read_bytes() == (late / "data/capture/archive/capture.json").read_bytes()
    assert next(Path("results", DATE).glob("kpi_notes-*.md")).read_text() == "Ann's words"


def test_one_revision_sealed_twice_may_take_either_side_but_no_mixture(
    july, clone, kpibook, monkeypatch, tmp_path_factory
):
    bob, ann = clone(), Path.cwd()
    mark_failed()
    kpibook("sent", DATE)
    push()
    monkeypatch.chdir(bob)
    monkeypatch.setattr("kpibook.runner.packing.timestamp", lambda: "2099-01-01T00:00:00Z")
    mark_failed()
    bag = build()
    commit()
    git("pull", "--no-rebase", status=1)
    subject, archive = f"packet {DATE}/{bag.name}", bag.with_suffix(".zip")
    assert "Two clones have each sealed" in problems(kpibook)[subject]
    for side in ("--ours", "--theirs"):
        git("checkout", side, "--", bag, archive)
        assert subject not in problems(kpibook)
        assert "as sent to the funder" in kpibook("verify", archive)
    git("checkout", "--ours", "--", archive)
    assert "kpibook recover" in problems(kpibook)[subject]
    kpibook("verify", bag, status=1)
    git("checkout", "--merge", "--", bag)
    kpibook("recover")
    assert subject not in problems(kpibook)
    commit()
    assert "2099" in (bag / "data/evidence.json").read_text()
    handed_out = shutil.copy(ann / archive, tmp_path_factory.mktemp("auditor"))
    assert "as sent to the funder" in kpibook("verify", handed_out, "--manifest", MANIFEST)


@pytest.mark.parametrize("fate", ["lost", "reverted", "damaged"])
def test_nothing_that_befalls_manifest_json_erases_what_was_sent(sealed, kpibook, fate):
    earlier = MANIFEST.read_bytes()
    kpibook("sent", DATE)
    whole = MANIFEST.read_bytes()
    MANIFEST.unlink()
    if fate != "lost":
        MANIFEST.write_bytes(earlier if fate == "reverted" else b"<<<<")
    kpibook("dates")
    assert MANIFEST.read_bytes() == whole


def test_a_record_that_has_lost_notes_is_mended_or_else_not_healthy(revised, kpibook):
    kpibook("sent", DATE)
    whole, notes = MANIFEST.read_bytes(), sorted(PUBLISHED.glob("journal/*.json"))
    notes[-1].write_bytes(notes[-1].read_bytes().replace(DATE.encode(), LATER.encode()))
    assert f"{notes[-1]} is damaged" in problems(kpibook)["results"]
    kpibook("recover")
    assert MANIFEST.read_bytes() == whole
    MANIFEST.unlink(), notes[1].unlink()
    assert "may also have lost what was sent" in problems(kpibook)["record"]
    shutil.rmtree(PUBLISHED / "journal"), MANIFEST.unlink(missing_ok=True)
    assert "Only they record what was sent" in problems(kpibook)["results"]
    assert "Only they record what was sent" in kpibook("run", "--date", DATE, status=1)
    assert "repeat any `kpibook sent`" in kpibook("recover")


def test_two_ledgers_merge(clone):
    results = Path("results")
    with edit_ledger(results) as ledger:
        ledger.record("site", "The site is down.")
    with chdir(clone()):
        with edit_ledger(results) as ledger:
            ledger.preserved["a disk"] = ["2026-07/1"]
            ledger.record("site", None)
        push()
    with edit_ledger(results) as ledger:
        ledger.preserved["a disk"] = ["2026-08/2"]
    push()
    merged = Ledger.read(results)
    assert (merged.preserved, merged.failures) == ({"a disk": ["2026-07/1", "2026-08/2"]}, {})
    assert [event.kind for event in merged.outbox] == ["failure", "recovery"]


def test_a_folder_that_committed_everything_carries_both_sides_of_a_conflict(clone, kpibook):
    with tarfile.open(ROOT / "tests/data/packets-0.3.0.tar.xz") as archive:
        archive.extractall(filter="data")
    Path("config").mkdir(exist_ok=True)
    old, bob = json.loads(MANIFEST.read_bytes()), clone()

    def send_as_release_3(name):
        sending = {"id": name, "name": name, "revision": old["periods"][name]["current"]}
        text = json.dumps(old | {"sendings": [*old["sendings"], sending]}, indent=2)
        MANIFEST.write_text(text + "\n")
        commit()

    with chdir(bob):
        send_as_release_3("fy-2026")
        push()
    send_as_release_3("2026-07-27")
    git("pull", "--no-rebase", status=1)
    kpibook("dates")
    commit()
    git("rm", "--cached", *git("ls-files", "-ci", "--exclude-standard").split())
    git("commit", "--message", "Ignore")
    git("push")
    with chdir(clone()):
        assert not MANIFEST.exists()
        new = json.loads(Manifest.read(PUBLISHED).encode())
    ids = {sending["id"] for sending in [*old["sendings"], {"id": "fy-2026"}, {"id": "2026-07-27"}]}
    assert {sending["id"] for sending in new["sendings"]} == ids
    for name, entry in old["periods"].items():
        assert new["periods"][name] | {"sent": []} == entry | {"sent": []}


@pytest.mark.long
def test_a_period_keeps_its_revision_until_something_in_it_changes(july, kpibook, site):
    [first], before = PUBLISHED.glob(f"{JULY}/*/"), snapshot(PUBLISHED / JULY)
    build(LATER)
    assert (build(JULY), snapshot(PUBLISHED / JULY)) == (first, before)
    assert JULY not in Manifest.read(PUBLISHED).periods_behind(10)
    assert f"each report was replayed: {DATE}." in kpibook("verify", first)
    add_row("instrument_status", f"{CTD},failed,2026-07-20,,,")
    assert f"so rerun them: {LATER}\n" in kpibook("period", JULY)
    build(LATER)
    assert f"each report was replayed: {LATER}." in kpibook("verify", build(JULY))
