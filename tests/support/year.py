"""Live through a year of `support.changing_array`, and keep a log of all that happened.

A scheduler calls `kpibook update --push`, in a clone that is often new. One person, in a clone of
their own, answers each alert with one command. `test_year.py` judges the log.
"""

import csv
import json
import shutil
import subprocess
import time
from contextlib import chdir
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path

import yaml

from kpibook.extras.demo.archive import serve
from kpibook.record.manifest import Manifest
from support.changing_array import ChangingArray
from support.sampling import IS_LONG

SENT = "fy-2026-q1"
PUBLISHED = Path("results/published")
GIT_CONFIG = """
[user]
name = Test
email = test@localhost
[core]
compression = 0
fsync = none
[maintenance]
auto = false
[receive]
autogc = false
"""


@dataclass
class Day:
    """One call of `update`, and what the person then did."""

    status: int
    printed: str
    requests: int
    has_changed_files: bool
    is_reduced: bool
    """Whether the ADCP's new rate had been entered by then."""
    packets: dict[str, Path]
    """The `data/` of each packet that was sealed, by its name, in a folder that lasts."""
    alerts: list[dict]
    """The alerts of dated reports that are marked new, or that no report had before."""
    health_before: str = ""
    command: str = ""
    """The command that answered the alert."""
    answers: list[tuple[int, str]] = field(default_factory=list)
    """The exit status and output of each command that the person ran."""
    health: dict = field(default_factory=dict)
    waiting: str = ""
    """What `kpibook alerts` printed after that."""


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


def live(folder, run, monkeypatch):
    """Gives each `Day` by its date. `run` is the fixture of that name."""
    array = ChangingArray(folder)
    with serve(array.archive, array.handler) as url:
        year = Year(folder, array, run, monkeypatch)
        year.set_up(url)

        year.update("2025-10-06", is_new_clone=True)
        year.update("2025-10-07", is_new_clone=True)  # Nothing is due.

        year.update("2025-11-03")  # A store is half rebuilt.
        year.answer("acknowledge", "The store was being rebuilt")
        year.update("2025-11-06", is_new_clone=True)  # It is whole.

        year.update("2025-12-01")  # A hydrophone's files have been repackaged.
        year.answer("acknowledge", "The files were repackaged as FLAC")

        year.update("2026-01-05", is_new_clone=True)  # The archive is down.
        year.update("2026-01-06", is_new_clone=True)
        year.do("kpibook", "sent", SENT)

        year.update("2026-02-02")  # Files of a week that was sent have come late.
        year.answer("acknowledge", "A shore server held the files back")

        year.update("2026-03-02", is_new_clone=True)  # A new instrument has no store yet.
        year.answer("adopt")
        year.do("crawl_baseline")
        year.update("2026-03-03")

        year.update("2026-05-04")  # Nothing ran in April. A sampling rate has been halved.
        year.answer("adopt")
        year.is_reduced = True

        year.update("2026-06-01")  # An instrument has failed.
        year.answer("adopt")

        year.update("2026-07-06", is_new_clone=True)  # It has been repaired.
        year.answer("adopt")

        year.update("2026-08-03")  # A store is missing.
        year.update("2026-08-12")  # It still is, but the week of trying again is over.
        year.answer("acknowledge", "The store was deleted by mistake", raised_on="2026-08-03")

        year.update("2026-09-07")  # An instrument has been recovered, and has left the catalog.
        year.answer("adopt")

        year.update("2026-10-05", is_new_clone=True)
        year.update("2026-10-06")  # Nothing is due.
    return year.days


class Year:
    def __init__(self, folder, array, run, monkeypatch):
        self.array, self.run, self.days, self.is_reduced = array, run, {}, False
        self.origin, self.desk, self.worker, self.kept = (
            folder / name for name in ("origin.git", "desk", "worker", "packets")
        )
        self._known_alerts, self._morning, self._started = set(), None, 0
        year = self

        class Clock(datetime):
            @classmethod
            def now(cls, zone):
                return year._morning + timedelta(seconds=time.monotonic() - year._started)

        for module in ("weeks", "sources.policy"):
            monkeypatch.setattr(f"kpibook.{module}.datetime", Clock)
        (config := folder / "gitconfig").write_text(GIT_CONFIG)
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        monkeypatch.delenv("GH_PAT", raising=False)
        if not IS_LONG:
            self._build_less(monkeypatch)

    def _build_less(self, monkeypatch):
        """Only the quarters fall due, and the year once it is over. The site has few pages."""
        for pages in ("draw_instruments", "draw_receipts", "encode_series"):
            monkeypatch.setattr(f"kpibook.runner.site.{pages}", lambda *_: [])
        list_behind = Manifest.periods_behind

        def is_wanted(name):
            is_year_over = self.array.today > date(2026, 9, 30)
            return name.startswith("fy-2026-q") or (name == "fy-2026" and is_year_over)

        monkeypatch.setattr(
            Manifest, "periods_behind", lambda *given: list(filter(is_wanted, list_behind(*given)))
        )

    def set_up(self, url):
        git("init", "--bare", "--initial-branch=main", self.origin)
        git("clone", self.origin, self.desk)
        self.run("kpibook", "init", self.desk)
        sources = {"sites": str(self.array.catalog), "zarr_url": str(self.array.stores)}
        off = dict.fromkeys(["nereus_url", "mustang_url", "qc_lookup_url"])
        settings = sources | off | {"archive_url": url, "synthetic": True}
        (self.desk / "config/config.yaml").write_text(yaml.safe_dump(settings))
        with chdir(self.desk):
            self._push()

    def _push(self):
        git("add", "--all")
        git("commit", "--allow-empty", "--message", "Edit by hand")
        git("push", "--set-upstream", "origin", "HEAD")

    def _call(self, *command):
        status, printed = self.run(*command, status=None)
        return status or 0, printed

    def update(self, day, is_new_clone=False):
        self._morning, self._started = datetime.fromisoformat(f"{day} 14:00Z"), time.monotonic()
        self.array.move_to(date.fromisoformat(day))
        self.array.requests = 0
        if is_new_clone:
            shutil.rmtree(self.worker, ignore_errors=True)
            git("clone", self.origin, self.worker)
        with chdir(self.worker):
            before = git("-C", self.origin, "rev-parse", "main")
            status, printed = self._call("kpibook", "update", "--push")
            is_pushed = git("-C", self.origin, "rev-parse", "main") != before
            has_changed = is_pushed or bool(git("status", "--porcelain"))
            packets = self._keep_new_packets()
        facts = self.array.requests, has_changed, self.is_reduced, packets
        self.days[day] = Day(status, printed, *facts, self._list_new_alerts(packets))

    def _keep_new_packets(self):
        packets = {}
        for data in sorted(PUBLISHED.glob("*/*/data")):
            name, revision = data.parts[-3:-1]
            if revision != "current" and not (kept := self.kept / name / revision).exists():
                packets[name] = shutil.copytree(data, kept)
        return packets

    def _list_new_alerts(self, packets):
        new = []
        for name in (name for name in packets if name.count("-") == 2 and name[0].isdigit()):
            alerts = read_rows(packets[name] / "alerts.csv")
            new += [
                alert | {"report": name}
                for alert in alerts
                if alert["new"] == "true" or alert["id"] not in self._known_alerts
            ]
            self._known_alerts |= {alert["id"] for alert in alerts}
        return new

    def do(self, *command):
        """The person pulls, runs one command, and pushes."""
        with chdir(self.desk):
            git("pull", "--rebase")
            self.days[max(self.days)].answers.append(self._call(*command))
            self._push()

    def answer(self, command, *words, raised_on=None):
        """The person gives one command for the first new alert, and then asks how things stand."""
        day = self.days[raised_on or max(self.days)]
        day.command = command
        with chdir(self.desk):
            git("pull", "--rebase")
            day.health_before = self._call("kpibook", "health")[1]
            for alert in day.alerts[:1]:
                day.answers.append(self._call("kpibook", command, alert["id"], *words))
            day.health = json.loads(self._call("kpibook", "health", "--json")[1])
            day.waiting = self._call("kpibook", "alerts")[1]
            self._push()
