import json
import shutil
import uuid
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from kpibook.errors import UserError
from kpibook.extras.backup import health
from kpibook.extras.backup.ledger import edit_ledger
from kpibook.extras.demo.archive import Archive, Handler, serve
from kpibook.record.manifest import Manifest
from support.cuts import cut_off_before
from support.observatory import CTD, DATE, home
from support.quick import build
from support.reports import cells, snapshot
from support.rules import capture
from support.steps import build_july, build_next_day, mark_failed

KEYS = {"access_key_env": "TEST_KEY", "secret_key_env": "TEST_SECRET"}
PUBLISHED = Path("results/published")


@pytest.fixture(autouse=True)
def a_week_after_the_report(monkeypatch):
    monkeypatch.setattr(health, "today", lambda: date(2026, 8, 10))


@pytest.fixture
def vault(s3, site, monkeypatch):
    """Archive 1 is a folder, and archive 2 is this bucket."""
    name = f"vault-{uuid.uuid4().hex}"
    s3.create_bucket(Bucket=name)
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    monkeypatch.setenv("TEST_KEY", "key")
    monkeypatch.setenv("TEST_SECRET", "hunter2")
    site.bucket = {"url": f"s3://{name}", "endpoint": s3.meta.endpoint_url}
    site.configure(archives=[{"url": "disk"}, site.bucket | KEYS], publish={"url": "www"})
    return name


@pytest.fixture
def maintained(share, site, kpibook):
    """The report of `DATE` has been sent, and is kept in two folders."""
    places = {"archives": [{"url": "disk"}, {"url": "tape"}], "publish": {"url": "www"}}

    def send_and_maintain():
        with Path("config/config.yaml").open("a") as file:
            yaml.safe_dump(places, file)
        kpibook("sent", DATE)
        kpibook("maintain")

    share(build, send_and_maintain)
    site.configure(**places)


def age_drills(**days):
    with edit_ledger(Path("results")) as ledger:
        for drill, age in zip(ledger.drills.values(), days.values(), strict=True):
            drill.checked_at = (datetime.now(UTC) - timedelta(days=age)).isoformat()


def test_maintain_preserves_publishes_and_drills_the_oldest_check_that_is_a_week_old(
    share, vault, kpibook
):
    share(build, build_next_day)
    assert "lacks 2 revisions" in kpibook("health", status=1)
    printed = kpibook("maintain")
    assert (
        printed.index("2 packets uploaded")
        < printed.index("site is up to date")
        < printed.index("replayed")
    )
    assert (kpibook("maintain") + printed).count("restored and replayed") == 4
    assert kpibook("health").startswith("Healthy")
    age_drills(first=6, second=6)
    assert "No drill is due" in kpibook("maintain")
    age_drills(first=8, second=30)
    assert "gone 30 days without a drill" in kpibook("health", status=1)
    assert "archive 2: 2026-08-04/" in kpibook("maintain")
    assert "hunter2" not in str(snapshot("results/operations"))


@pytest.mark.parametrize(
    ("credentials", "message"),
    [
        ({}, "has no credentials"),
        ({"access_key_env": "TEST_KEY"}, "half a key pair"),
        ({"profile": "kept", **KEYS}, "both a profile and keys"),
        (KEYS | {"secret_key_env": "UNSET"}, "`secret_key_env` names is not set"),
        ({"profile": "empty"}, "the profile 'empty' has no credentials"),
        ({"profile": "absent"}, "no AWS profile 'absent'"),
        ({"profile": "kept"}, None),
    ],
)
def test_credentials_are_one_named_source_and_never_ambient(
    sealed, vault, site, kpibook, monkeypatch, credentials, message
):
    keys = "aws_access_key_id=a\naws_secret_access_key=b\n"
    Path("aws").write_text(f"[default]\n{keys}[kept]\n{keys}[empty]\n")
    for name, value in {
        "SHARED_CREDENTIALS_FILE": "aws",
        "CONFIG_FILE": "none",
        "ACCESS_KEY_ID": "c",
        "SECRET_ACCESS_KEY": "d",
        "PROFILE": "default",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    site.configure(archives=[{"url": "disk"}, site.bucket | credentials])
    assert (message or "archive 2: 1 packet uploaded") in kpibook("maintain", status=bool(message))
    assert Path("disk/manifest.json").exists()


ANYONE = {
    "Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "s3:*", "Resource": "*"}]
}


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        (
            "put_bucket_versioning",
            {"VersioningConfiguration": {"Status": "Suspended"}},
            "not versioned",
        ),
        ("put_bucket_acl", {"ACL": "public-read"}, "is public"),
        ("put_bucket_policy", {"Policy": json.dumps(ANYONE)}, "is public"),
    ],
)
def test_an_archive_bucket_must_be_private_and_versioned(
    sealed, vault, s3, kpibook, call, arguments, message
):
    getattr(s3, call)(Bucket=vault, **arguments)
    assert message in kpibook("maintain", status=1)
    assert "Contents" not in s3.list_objects_v2(Bucket=vault)


@pytest.mark.parametrize(
    "urls",
    [["disk"], ["disk", "disk/second"], ["disk", "results/copy"], ["s3://one/a", "s3://one/b"]],
)
def test_the_copies_must_be_two_and_independent(sealed, site, kpibook, urls):
    site.configure(archives=[{"url": url} for url in urls])
    kpibook("maintain", status=1)
    assert not Path("disk").exists()


@pytest.mark.parametrize("copy", [1, 2])
def test_a_lost_results_folder_is_rebuilt_from_either_copy_alone(share, vault, kpibook, site, copy):
    share(build, mark_failed, build_july)
    kpibook("sent", f"{DATE}/{Manifest.read(PUBLISHED).periods[DATE].revisions[0].revision}")
    kpibook("maintain")
    before = snapshot_record()
    shutil.rmtree("results")
    assert "kpibook recover" in kpibook("maintain", status=1)
    with cut_off_before(f"results/{DATE}/summary.csv"):
        kpibook("recover", "--from", copy, status=130)
    kpibook("recover", "--from", copy)
    assert Path("results", DATE, "summary.csv").exists()
    site.requests.clear()
    assert snapshot_record() == before
    build()
    assert (snapshot_record(), site.requests) == (before, [])


def test_a_withdrawal_that_is_interrupted_says_not_to_repeat_it(maintained, kpibook):
    with cut_off_before("results/index.html"):
        assert "do not repeat" in kpibook("sent", DATE, "--withdraw", status=1)
    assert Manifest.read(PUBLISHED).list_sent() == []


def test_a_withdrawal_reaches_the_copies_and_a_stale_folder_cannot_undo_it(maintained, kpibook):
    stale = (PUBLISHED / "manifest.json").read_bytes()
    kpibook("sent", DATE, "--withdraw")
    kpibook("maintain")
    (PUBLISHED / "manifest.json").write_bytes(stale)
    max(PUBLISHED.glob("journal/*.json")).unlink()
    assert "such as the withdrawal of" in kpibook("maintain", status=1)
    kpibook("recover")
    assert json.loads((PUBLISHED / "manifest.json").read_text())["periods"][DATE]["sent"] == []


def snapshot_record():
    """The packets and the manifest. A recovery writes the journal's notes anew."""
    return {path: data for path, data in snapshot(PUBLISHED).items() if path.parts[0] != "journal"}


def corrupt(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_a_corrupt_copy_is_never_restored_and_the_other_serves(sealed, vault, kpibook):
    kpibook("maintain")
    before = snapshot_record()
    corrupt(next(Path("disk").glob("*/*.zip")))
    shutil.rmtree("results")
    assert "is corrupt" in kpibook("recover", "--from", 1, status=1)
    assert "recovered from archive 2" in kpibook("recover")
    assert snapshot_record() == before


def test_a_copy_serves_without_its_manifest(revised, vault, kpibook):
    kpibook("maintain")
    before = snapshot(PUBLISHED / DATE)
    Path("disk/manifest.json").write_text("junk")
    shutil.rmtree("results")
    kpibook("recover", "--from", 1)
    assert snapshot(PUBLISHED / DATE) == before


@pytest.mark.parametrize("pattern", ["*/*.zip", "*/*/data/kpi.csv", "journal/*-sent-*.json"])
def test_damage_in_results_is_noticed_and_recover_mends_it(maintained, kpibook, pattern):
    before, damaged = snapshot_record(), next(PUBLISHED.glob(pattern))
    damaged.write_bytes(damaged.read_bytes() + b"<<<<")
    age_drills(only=7)
    assert "kpibook recover" in kpibook("maintain", status=1)
    assert json.loads(kpibook("health", "--json", status=1))["healthy"] is False
    kpibook("recover")
    assert snapshot_record() == before
    kpibook("maintain")
    kpibook("health")


def test_a_packets_folder_and_zip_mend_each_other_with_no_archive_copy(sealed, kpibook):
    before, archive = snapshot_record(), sealed.with_suffix(".zip")
    own = {Path("data/kpi.csv"): b"My edit", Path("data/my notes.txt"): b"Mine"}
    for name, data in own.items():
        (sealed / name).write_bytes(data)
    with pytest.raises(UserError, match=r"kpibook recover.*from the ZIP beside it"):
        build("2026-07")
    with cut_off_before("cells.csv"):
        kpibook("recover", status=130)
    assert "holds every revision whole" in kpibook("recover")
    assert snapshot_record() == before
    [kept] = Path("results/damaged").glob(f"*/published/{DATE}/*")
    assert own.items() <= snapshot(kept).items()
    corrupt(archive)
    assert "kept as results/damaged/" in kpibook("recover")
    assert snapshot_record() == before
    corrupt(archive), corrupt(sealed / "data/kpi.csv")
    before = snapshot_record()
    assert "no sound copy of it was found" in kpibook("recover", status=1)
    assert snapshot_record() == before
    (PUBLISHED / "manifest.json").write_text("<<<<")
    shutil.rmtree(PUBLISHED / "journal")
    assert "Restore it from git" in kpibook("recover", status=1)
    assert (PUBLISHED / "manifest.json").read_text() == "<<<<"


def test_a_folder_that_has_gone_is_not_made_again_on_this_disk(maintained, kpibook):
    shutil.rmtree("disk")
    assert "is missing" in kpibook("prune", "--keep", 0, "--yes")
    assert "Mount its disk" in kpibook("maintain", status=1)
    Path("disk").mkdir()
    assert "archive 1: 1 packet uploaded" in kpibook("maintain")


def test_a_drill_says_when_todays_rules_score_a_packet_differently(
    sealed, vault, kpibook, monkeypatch
):
    monkeypatch.setattr("kpibook.record.document.CALCULATION_VERSION", 99)
    monkeypatch.setattr("kpibook.record.replay.__version__", "99.0")
    monkeypatch.setattr(
        "kpibook.scoring.delivery.list_days", lambda names, _: ["2026-07-20"] * len(names)
    )
    printed = kpibook("maintain")
    assert "today's rules score it differently" in printed
    assert "restored and replayed" not in printed


@pytest.fixture
def webhook(monkeypatch):
    class Hook(Handler):
        status, events = 200, []

        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            Hook.events += [event] * (Hook.status == 200)
            self.reply(Hook.status)

    with serve(Archive(), Hook) as url:
        monkeypatch.setenv("KPIBOOK_WEBHOOK_URL", f"{url}hunter2")
        monkeypatch.setattr("kpibook.extras.backup.webhook.PAUSE_SECONDS", 0)
        yield Hook


def test_a_failed_drill_is_recorded_once_and_recovery_clears_it(maintained, kpibook, webhook):
    corrupt(next(Path("disk").glob("*/*.zip")))
    age_drills(only=7)
    kpibook("maintain", status=1)
    state = json.loads(kpibook("health", "--json", status=1))
    assert [copy["state"] for copy in state["copies"]] == ["failing", "ok"]
    assert "is corrupt" in state["problems"][0]["message"]
    assert "archive 1: 1 packet uploaded" in kpibook("maintain")
    kpibook("health")
    assert [event["kind"] for event in webhook.events] == ["failure", "recovery"]


def test_each_alert_and_failure_is_announced_once_though_a_delivery_fails(
    site, kpibook, webhook, monkeypatch
):
    site.archive.add(f"{home(CTD)}/2026/07/log.txt", 9)
    build()
    monkeypatch.setattr(health, "today", lambda: date(2026, 12, 1))
    webhook.status = 500
    assert "hunter2" not in kpibook("maintain", status=1) + str(snapshot("results/operations"))
    webhook.status = 200
    with monkeypatch.context() as by_hand:
        by_hand.delenv("KPIBOOK_WEBHOOK_URL")
        kpibook("maintain")
    for _ in range(3):
        kpibook("maintain")
    assert [event["kind"] for event in webhook.events] == [
        "failure",
        "alert",
        "failure",
        "recovery",
    ]
    assert len({event["id"] for event in webhook.events}) == 4
    assert "over 40 days old" in kpibook("health", status=1)


def test_health_needs_no_set_up_and_sees_a_run_that_did_not_seal(sealed, site, kpibook):
    assert "Copies    none are set up" in kpibook("health")
    site.faults |= {"CAMDSB901/": 500, "CTDPFB901/": 500}
    with pytest.raises(UserError, match="down"):
        build("2026-08-10")
    assert "2026-08-10 was started but not sealed" in kpibook("health", status=1)


def test_prune_shows_first_and_deletes_only_what_has_passed_from_both_copies(
    share, vault, site, run, kpibook
):
    share(build, build_next_day)
    build("2026-08-05"), build("2026-08-06")
    assert "Would delete 0 folders" in kpibook("prune", "--keep", 0)
    for _ in range(3):
        kpibook("maintain")
    Path("results/2026-08-04/my notes.txt").touch()
    site.archive.add(f"{home(CTD)}/2026/07/late_20260721T0.dat", 9)

    capture("2026-08-05", refresh=True)
    shown = kpibook("prune", "--keep", 0)
    assert [line.split()[0] for line in shown.splitlines()] == [
        "delete",
        "keep",
        "keep",
        "keep",
        "Would",
    ]
    assert Path("results", DATE).exists()
    Path(f"results/.{DATE}.pruned.tmp/left by a kill").mkdir(parents=True)
    kpibook("prune", "--keep", 0, "--yes")
    assert not list(Path("results").glob(".*.tmp"))
    assert sorted(path.name[-2:] for path in Path("results").glob("2026-*")) == ["04", "05", "06"]

    site.requests.clear()
    run("compute_kpi")
    assert (cells(CTD, "technical"), site.requests) == ([100, 85.7, 100], [])
