"""A three-instrument observatory whose every number can be worked out by hand."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import yaml

from kpibook.config.rows import HEADERS
from kpibook.extras.demo.archive import Archive, Handler
from kpibook.extras.demo.stores import join_digits, seconds, write_store

CTD, CAMERA, OBS = (
    "SY01TEST-LJ01A-01-CTDPFB901",
    "SY01TEST-LJ01A-02-CAMDSB901",
    "SY02TEST-MJ02A-03-OBSBBA901",
)
DATE, START = "2026-08-03", "2026-07-13"
WEEKS = ["2026-07-20", "2026-07-27", "2026-08-03"]
DAYS = [date(2026, 7, 6) + timedelta(n) for n in range(35)]
MIB = 2**20
SEISMOMETERS = "*-OBS*,,,100,100,exclude,elsewhere"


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
                    (fault for end, fault in site.faults.items() if self.path.endswith(end)), None
                )
                if isinstance(fault, int):
                    self.reply(fault)
                elif fault is None or fault(self) == "pass":
                    super().do_GET()

        return Faulty

    def write(self, folder):
        """Ten records a day. One of them fails on each day from 27 July."""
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
        write_config(folder, instrument_overrides=[SEISMOMETERS])
        rows = f"{CAMERA},{28 * MIB}\n{CTD},{7 * MIB}\n{OBS},0\n"
        (folder / "config/original_expected.csv").write_text(
            f"refDes,original_p95_weekly_bytes\n{rows}"
        )

    def connect(self, folder, url):
        self.folder, self.url = folder, url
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
