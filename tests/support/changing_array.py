"""Eight made-up instruments, whose archive, stores and catalog depend on the day.

`score` gives a cell from the same dates by plain sums, with none of kpibook's scoring.
"""

import shutil
from datetime import date, timedelta

import numpy as np

from kpibook.extras.demo.archive import Archive, Handler
from kpibook.extras.demo.stores import join_digits, seconds, write_store
from support.observatory import home

INSTRUMENTS = CTD, PRESSURE, FLUOROMETER, ADCP, THERMISTOR, PH, HYDROPHONE, SIBLING = (
    "SY01YEAR-LJ01A-01-CTDPFB901",
    "SY01YEAR-LJ01B-02-PRESTA901",
    "SY01YEAR-LJ01C-03-FLORTD901",
    "SY02YEAR-MJ02A-04-ADCPTE901",
    "SY02YEAR-MJ02B-05-TMPSFA901",
    "SY02YEAR-MJ02C-06-PHSENA901",
    "SY03YEAR-LJ03A-07-HYDBBA901",
    "SY03YEAR-LJ03B-08-HYDBBA902",
)
WITH_STORES = CTD, PRESSURE, FLUOROMETER, PH
FIRST_DAY = date(2025, 6, 30)
FULL_DAY_KIB = 1024
RECORDS_A_DAY = 12

# Each span is a first day, and the first day on which it no longer holds.
HALF_REBUILT = "2025-11-02", "2025-11-06"
REPACKAGED_ON, REPACKAGED = "2025-11-20", ("2025-10-06", "2025-11-03")
ARCHIVE_DOWN = "2026-01-05"
LATE_DAY, ARRIVES_ON = "2025-12-17", "2026-01-20"
INSTALLED_ON, FIRST_STORED_ON = "2026-02-11", "2026-03-20"  # It is installed on a Wednesday.
HALVED_ON = "2026-04-13"
FAILED = "2026-05-13", "2026-06-17"  # From a Wednesday to a Wednesday.
STORE_MISSING = "2026-08-01", "2026-08-20"
RECOVERED_ON = "2026-08-19"


def is_within(day, span):
    return span[0] <= str(day) < span[1]


def is_recording(refdes, day):
    return not (
        (refdes == PH and str(day) < INSTALLED_ON)
        or (refdes == FLUOROMETER and is_within(day, FAILED))
        or (refdes == THERMISTOR and str(day) >= RECOVERED_ON)
    )


def count_kib(refdes, day, today):
    """What the archive holds today of one day. Apache lists each of these sizes exactly."""
    is_late = refdes == CTD and str(day) == LATE_DAY and str(today) < ARRIVES_ON
    if is_late or not is_recording(refdes, day):
        return 0
    if refdes == HYDROPHONE and is_within(day, REPACKAGED) and str(today) >= REPACKAGED_ON:
        return 400
    if refdes == ADCP and str(day) >= HALVED_ON:
        return FULL_DAY_KIB // 2
    # A short day now and then makes the weeks differ, and leaves most of them full.
    if refdes in (CTD, PRESSURE) and day.toordinal() % 17 == 0:
        return 900 + day.day
    return FULL_DAY_KIB


def count_failures(refdes, day):
    """How many of a day's records are out of range."""
    return int(day.toordinal() % (3 + INSTRUMENTS.index(refdes)) == 0)


def score(refdes, week, metric, today, is_reduced):
    """A measured cell. `is_reduced` says whether the team has entered the ADCP's new rate."""
    days = [date.fromisoformat(week) - timedelta(back) for back in range(1, 8)]
    if metric == "science":
        days = [day for day in days if is_recording(refdes, day)]
        failures = sum(count_failures(refdes, day) for day in days)
        return round(100 - 100 * failures / (RECORDS_A_DAY * len(days)), 1) if days else None
    expected = 7 * FULL_DAY_KIB
    if (refdes, metric) == (ADCP, "technical") and is_reduced and week > HALVED_ON:
        expected /= 2
    return round(100 * sum(count_kib(refdes, day, today) for day in days) / expected, 1)


class ChangingArray:
    """The sources. `archive` and `handler` are for `serve`, and the others lie in a folder."""

    def __init__(self, folder):
        self.catalog, self.stores = folder / "catalog.csv", folder / "zarr"
        self.archive, self.requests, self.today = Archive(), 0, None
        array = self

        class Counting(Handler):
            def do_GET(self):
                array.requests += 1
                self.reply(503) if str(array.today) == ARCHIVE_DOWN else super().do_GET()

        self.handler = Counting

    def move_to(self, today):
        self.today = today
        days = [FIRST_DAY + timedelta(number) for number in range((today - FIRST_DAY).days)]
        self._fill_archive(days)
        shutil.rmtree(self.stores, ignore_errors=True)
        lines = ["refDes,zarrFile"]
        for refdes in filter(self._is_in_catalog, INSTRUMENTS):
            lines.append(f"{refdes},{refdes if refdes in WITH_STORES else ''}")
            if self._has_store(refdes):
                self._write_store(refdes, [day for day in days if is_recording(refdes, day)])
        self.catalog.write_text("\n".join([*lines, ""]))

    def _is_in_catalog(self, refdes):
        return refdes not in (PH, THERMISTOR) or is_recording(refdes, self.today)

    def _has_store(self, refdes):
        is_missing = refdes == PRESSURE and is_within(self.today, STORE_MISSING)
        is_too_new = refdes == PH and str(self.today) < FIRST_STORED_ON
        return refdes in WITH_STORES and not (is_missing or is_too_new)

    def _fill_archive(self, days):
        archive = Archive()
        for refdes in INSTRUMENTS:
            for day in days:
                if kib := count_kib(refdes, day, self.today):
                    archive.add_day(home(refdes), refdes[-9:], day, [1024 * kib])
        for folder, files in archive.folders.items():
            if "HYDBB" in folder:
                for name in [name for name in files if files[name] not in (None, 2**20)]:
                    files[name.replace(".mseed", ".flac")] = files.pop(name)
        self.archive.folders = archive.folders

    def _write_store(self, refdes, days):
        of_day = np.arange(RECORDS_A_DAY)
        time = np.concatenate([seconds(day) + 3600 * of_day for day in days])
        fails = np.concatenate([of_day < count_failures(refdes, day) for day in days])
        gross = np.where(fails, 4, 1).astype("u1")
        if refdes == PRESSURE and is_within(self.today, HALF_REBUILT):
            gross = gross[: len(gross) // 2]
        flags = join_digits(gross, np.ones_like(gross))
        write_store(self.stores / refdes, {"time": time, "value_qartod_executed": flags}, rows=4000)
