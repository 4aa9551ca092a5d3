"""A three-instrument observatory whose every number can be worked out by hand."""

import hashlib
import json
import os
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from kpibook.captures.placed import adopt_placed_tables
from kpibook.config.rows import HEADERS
from kpibook.dag.stamps import period_basis
from kpibook.evidence.manifest import Manifest
from kpibook.evidence.packet import gather_packet
from kpibook.evidence.seal import seal
from kpibook.stages import archive, gate, kpi, qartod
from kpibook.stages.review import Review
from kpibook.stages.stage import Stage
from kpibook.synthetic.archive import Archive, Handler
from kpibook.synthetic.stores import join_digits, seconds, write_store

CTD, CAMERA, OBS = (
    "SY01TEST-LJ01A-01-CTDPFB901",
    "SY01TEST-LJ01A-02-CAMDSB901",
    "SY02TEST-MJ02A-03-OBSBBA901",
)
DATE, START = "2026-08-03", "2026-07-13"
WEEKS = ["2026-07-20", "2026-07-27", "2026-08-03"]
DAYS = [date(2026, 7, 6) + timedelta(n) for n in range(35)]
MIB = 2**20
BIN = Path(sys.executable).parent


def home(refdes):
    subsite, node, _, code = refdes.split("-")
    return f"{subsite}/{node}/{code}"


class Observatory:
    """The CTD delivers 1 MiB a day, but for 21 July. The camera delivers two files of 2 MiB."""

    def __init__(self):
        self.archive, self.requests, self.faults = Archive(), [], {}
        for day in DAYS:
            self.archive.add_day(home(CAMERA), CAMERA[-9:], day, [2 * MIB] * 2)
            if day != date(2026, 7, 21):
                self.archive.add_day(home(CTD), CTD[-9:], day, [MIB])

    @property
    def handler(self):
        """Logs each request. `faults` maps the end of a path to a status, or to a function."""
        site = self

        class Faulty(Handler):
            def do_GET(self):
                site.requests.append(self.path)
                fault = next(
                    (it for end, it in site.faults.items() if self.path.endswith(end)), None
                )
                if isinstance(fault, int):
                    self.reply(fault)
                elif fault is None or fault(self) == "pass":
                    super().do_GET()

        return Faulty

    def write(self, folder, url):
        """Ten records a day. One of them fails on each day from 27 July."""
        self.folder, self.url = folder, url
        time = np.array([seconds(day) + 8640 * n for day in DAYS for n in range(10)])
        fails = (time >= seconds(date(2026, 7, 27))) & (np.arange(len(time)) % 10 == 0)
        gross = np.where(fails, 4, 1).astype("u1")
        arrays = {
            "time": time,
            "temp": np.where(fails, 99.0, 8.0),
            "temp_qartod_executed": join_digits(gross, np.ones_like(gross)),
            "temp_qartod_results": gross,
        }
        write_store(folder / "zarr/ctd", arrays, rows=100)
        (folder / "catalog.csv").write_text(f"refDes,zarrFile\n{CTD},ctd\n{CAMERA},None\n{OBS},\n")
        write_config(folder, instrument_overrides=["*-OBS*,,,100,100,exclude,elsewhere"])
        rows = f"{CAMERA},{28 * MIB}\n{CTD},{7 * MIB}\n{OBS},0\n"
        (folder / "config/original_expected.csv").write_text(
            f"refDes,original_p95_weekly_bytes\n{rows}"
        )
        self.configure()

    def configure(self, **settings):
        base = {"sites": "catalog.csv", "archive_url": self.url, "zarr_url": "zarr", "start": START}
        text = yaml.safe_dump(base | {"date": DATE, "synthetic": True} | settings)
        (self.folder / "config/config.yaml").write_text(text)


def write_config(folder, **rows):
    """Curated files with these rows, by the file's stem."""
    (folder / "config").mkdir(parents=True, exist_ok=True)
    for name, header in HEADERS.items():
        lines = [header, *rows.get(name.removesuffix(".csv"), ())]
        (folder / "config" / name).write_text("\n".join([*lines, ""]), "utf-8")


def add_row(name, row):
    with Path("config", f"{name}.csv").open("a", encoding="utf-8") as file:
        file.write(row + "\n")


def score(name=DATE, threads=2, **settings):
    """What the first three notebooks do, without the kernels."""
    stage = Stage.open(name, **settings)
    if not stage.is_period:
        adopt_placed_tables(stage.folder, stage.settings, stage.curated.baseline)
        if (capture := archive.capture_archive(stage)).has_receipts:
            archive.write_delivery(stage, capture)
        if stage.decide("zarr").action != "skip":
            capture = qartod.capture_stores(stage, threads)
            if capture.has_receipts:
                qartod.write_science(stage, capture)
    kpi.write_tables(stage)
    return stage


def review(stage):
    done = Review(stage.folder, stage.settings)
    done.write_metrics(done.write_checks(), done.write_alerts(done.write_changes()))
    return stage


def build(name=DATE, **settings):
    """The same on to the seal, with no pages. Gives the packet's folder."""
    stage = review(score(name, **settings))
    gate.insist_reconciled(stage)
    gate.insist_complete(stage)
    published = stage.settings.results_dir / "published"
    basis = period_basis(stage, Manifest.read(published))
    return seal(published, gather_packet(stage.folder, stage.settings), basis=basis)


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def cells(refdes, metric, folder=f"results/{DATE}"):
    """Each week's value, or its reason where it has none."""
    table = read(f"{folder}/cells.csv")
    own = table[(table.refDes == refdes) & (table.metric == metric)]
    return [float(row.value) if row.value else row.reason for row in own.itertuples()]


def vouch_for(receipts):
    """Put a file's present checksum in its capture's record."""
    path = receipts.with_name("capture.json")
    record = json.loads(path.read_text())
    record["sha256"][receipts.name] = hashlib.sha256(receipts.read_bytes()).hexdigest()
    path.write_text(json.dumps(record))


def snapshot(folder, pattern="**/*"):
    return {
        it.relative_to(folder): it.read_bytes() for it in Path(folder).glob(pattern) if it.is_file()
    }


def environment(**extra):
    clean = {name: it for name, it in os.environ.items() if not name.startswith("KPIBOOK")}
    return clean | {"PATH": f"{BIN}:{os.environ['PATH']}"} | extra


def shell(*command, status=0, cwd=None, stdin="", **variables):
    """Run an installed command as a user would. Gives all that it printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment(**variables),
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    assert "Traceback" not in done.stdout
    return done.stdout
