"""Check that a report's files add up.

Each side of a check is counted here, in plain loops, from a different file. Nothing is borrowed
from `scoring`, so a fault there cannot pass by appearing on both sides.
"""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from decimal import ROUND_HALF_EVEN, Decimal
from fnmatch import translate
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from kpibook.folder import ReportFolder
from kpibook.model.metrics import GROSS_RANGE, MEAN_ROW, METRICS, REASONS
from kpibook.model.tables import (
    CELLS,
    CHECKS,
    DAILY_DELIVERY,
    FILE_OUTCOMES,
    FILES,
    FLAG_COLUMNS,
    FLAGS,
    LISTINGS,
    RECORDS,
    WEEKLY_DELIVERY,
    WEEKLY_FLAGS,
    Table,
)
from kpibook.sources import ARCHIVE, ZARR
from kpibook.weeks import Window, is_date, week_of

TOTAL = "ALL"
MEANINGS = {
    "files": "files listed = counted + outside the window + undated + duplicate + ignored",
    "listings": "listings asked for = read + absent + failed",
    "days": "bytes in the file receipts = bytes by day",
    "weeks": "bytes by day = bytes by week, in observed weeks",
    "records": "values in the window = the flag classes + repeated timestamps",
    "flags": "gross-range flags by day = flags by week",
    "cells": "cells in kpi.csv = cells by reason, each once",
    "values": "values in cells.csv = values in kpi.csv, in tenths of a percent",
    "pivots": "whole percents from kpi.csv = the pivots",
    "means": "weekly means from kpi.csv = the pivots' last rows",
}

Side = dict[tuple[str, ...], int]
"""Amounts by a key that starts with refDes. Every key must agree, not only the sums."""


def _add_up(pairs: Iterable[tuple[tuple[str, ...], int]]) -> Side:
    side: Side = defaultdict(int)
    for key, amount in pairs:
        side[key] += amount
    return {key: amount for key, amount in side.items() if amount}


def _rows(table: Table, folder: Path, *columns: str) -> Iterator[Any]:
    frame = table.read(folder, columns)
    return zip(*(frame[column].tolist() for column in columns), strict=True)


def _read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@cache
def _bytes(listed: str) -> int:
    power = "KMGT".find(listed[-1]) + 1
    return int(Decimal(listed.rstrip("KMGT")) * 1024**power)


def _count_files(capture: Path, days: set[str], ignore: list[str]) -> Side:
    """Bytes by instrument and day. A year has a million files, so the loop does little."""
    find_stamp = re.compile(r"\d\d\d\d(?:\d\d\d\d-?|-\d\d-\d\d)T", re.ASCII).search
    is_ignored = re.compile("|".join(map(translate, ignore)) or "(?!)").match
    # Each way in which a name may spell one of these days.
    spelt = {
        f"{it}T": day
        for day in days
        for bare in [day.replace("-", "")]
        for it in (day, bare, f"{bare}-")
    }
    largest: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for refdes, name, listed in _rows(FILES, capture, "refDes", "name", "size"):
        if (stamp := find_stamp(name)) and (day := spelt.get(stamp[0])) and not is_ignored(name):
            sizes, size = largest[refdes, day], _bytes(listed)
            if size > sizes.get(name, 0):
                sizes[name] = size
    return _add_up((key, sum(sizes.values())) for key, sizes in largest.items())


def _check_archive(
    folder: Path, capture: Path, days: set[str], ignore: list[str]
) -> Iterator[tuple[str, Side, Side]]:
    listings = list(_rows(LISTINGS, capture, "refDes", "outcome", "files", "folders"))
    outcomes = _rows(FILE_OUTCOMES, folder, *FILE_OUTCOMES.columns)
    listed = _add_up(((refdes,), files) for refdes, _, files, _ in listings)
    yield "files", listed, _add_up(((refdes,), sum(counts)) for refdes, *counts in outcomes)

    asked = _add_up(((refdes,), folders) for refdes, _, _, folders in listings)
    asked = {(refdes,): asked.get((refdes,), 0) + 1 for refdes, *_ in listings}
    known = ("read", "absent", "failed")
    yield "listings", asked, _add_up(((row[0],), row[1] in known) for row in listings)

    daily = list(_rows(DAILY_DELIVERY, folder, "refDes", "day", "delivered_bytes"))
    yield (
        "days",
        _count_files(capture, days, ignore),
        _add_up(((refdes, day), size) for refdes, day, size in daily),
    )

    weekly = list(_rows(WEEKLY_DELIVERY, folder, "refDes", "week", "delivered_bytes"))
    blank = {(refdes, week) for refdes, week, size in weekly if size is pd.NA}
    by_day = (((refdes, week_of(day)), size) for refdes, day, size in daily)
    by_week = (((refdes, week), size) for refdes, week, size in weekly if size is not pd.NA)
    yield "weeks", _add_up(pair for pair in by_day if pair[0] not in blank), _add_up(by_week)


def _check_stores(folder: Path, capture: Path) -> Iterator[tuple[str, Side, Side]]:
    held = {(r, day): n for r, day, *n in _rows(RECORDS, capture, *RECORDS.columns)}
    flags = list(_rows(FLAGS, capture, "refDes", "day", "parameter", "test", "bins", *FLAG_COLUMNS))
    series = defaultdict(set)
    for refdes, _, parameter, test, bins, *_ in flags:
        series[refdes].add((parameter, test, bins))
    values = _add_up(
        ((refdes, day, parameter, test), total * bins)
        for (refdes, day), (total, _) in held.items()
        for parameter, test, bins in series[refdes]
    )
    classes = _add_up(
        ((refdes, day, parameter, test), sum(counts) + held.get((refdes, day), (0, 0))[1] * bins)
        for refdes, day, parameter, test, bins, *counts in flags
    )
    yield "records", values, classes

    daily: Iterator[Any] = ((row[0], week_of(row[1]), row[3], *row[5:]) for row in flags)
    weekly = _rows(WEEKLY_FLAGS, folder, "refDes", "week", "test", *FLAG_COLUMNS)
    by_day, by_week = (
        _add_up(
            ((refdes, week, flag), amount)
            for refdes, week, test, *counts in rows
            if test == GROSS_RANGE
            for flag, amount in zip(FLAG_COLUMNS, counts, strict=True)
            if amount
        )
        for rows in (daily, weekly)
    )
    yield "flags", by_day, by_week


def _whole(value: Decimal) -> int:
    return int(value.quantize(Decimal(1), ROUND_HALF_EVEN))


def _check_tables(folder: Path, is_period: bool) -> Iterator[tuple[str, Side, Side]]:
    kpi = _read_csv(folder / "kpi.csv")
    cells = list(_rows(CELLS, folder, "refDes", "week", "metric", "value", "reason"))
    found = _add_up((tuple(key), reason in REASONS) for *key, _, reason in cells)
    wanted = ((row["refDes"], row["week"], metric) for row in kpi for metric in METRICS)
    # A period's metrics may come from different reports, with different instruments.
    yield "cells", _add_up((key, 1) for key in wanted if key in found or not is_period), found

    scores: dict[tuple[str, ...], Decimal] = {
        (row["refDes"], row["week"], metric): Decimal(text)
        for row in kpi
        for metric in METRICS
        if (text := row[f"pct_{metric}"])
    }
    tenths = {tuple(key): round(value * 10) for *key, value, _ in cells if value == value}
    yield "values", tenths, {key: int(score * 10) for key, score in scores.items()}

    shown: Side = {
        (row["refDes"], week, metric): 101 if text == "100+" else int(text)
        for metric in METRICS
        for row in _read_csv(folder / f"kpi_pivot_{metric}.csv")
        for week, text in row.items()
        if text and week != "refDes"
    }
    means = {key: shown.pop(key) for key in list(shown) if key[0] == MEAN_ROW}
    yield "pivots", {key: 101 if it > 100 else _whole(it) for key, it in scores.items()}, shown

    capped = defaultdict(list)
    for (_, week, metric), score in scores.items():
        capped[MEAN_ROW, week, metric].append(min(score, Decimal(100)))
    yield "means", {key: _whole(sum(it, Decimal()) / len(it)) for key, it in capped.items()}, means


def run_checks(built: ReportFolder) -> pd.DataFrame:
    """A row for each check and instrument, and one in total."""
    folder, report = built.folder, built.document
    archive, stores = built.find_receipts(ARCHIVE), built.find_receipts(ZARR)
    days, ignore = {str(day) for day in Window.of(report.weeks).days}, report.options.ignore
    groups: list[Callable[[], Iterable[tuple[str, Side, Side]]]] = [
        lambda: _check_archive(folder, archive.folder, days, ignore) if archive else (),
        lambda: _check_stores(folder, stores.folder) if stores else (),
        lambda: _check_tables(folder, not is_date(report.name)),
    ]
    with ThreadPoolExecutor(2) as pool:  # One group's files are unpacked while another counts.
        found = pool.map(lambda group: list(group()), groups)
        done = {name: _judge(name, *sides) for group in found for name, *sides in group}
    unavailable = (TOTAL, None, None, "unavailable")
    return CHECKS.frame(row for name in MEANINGS for row in done.get(name, [(name, *unavailable)]))


def _judge(name: str, left: Side, right: Side) -> list[tuple[object, ...]]:
    wrong = set() if left == right else {key[0] for key, _ in left.items() ^ right.items()}
    sums: list[Counter[str]] = [Counter(), Counter()]
    for total, side in zip(sums, (left, right), strict=True):
        for key, amount in side.items():
            total[key[0]] += amount
    rows: list[tuple[object, ...]] = [
        (name, refdes, sums[0][refdes], sums[1][refdes], "failed" if refdes in wrong else "passed")
        for refdes in sorted(sums[0].keys() | sums[1].keys())
    ]
    return [(name, TOTAL, sums[0].total(), sums[1].total(), "failed" if wrong else "passed"), *rows]


def totals(checks: pd.DataFrame) -> dict[str, str]:
    """Each check's status."""
    overall = checks[checks.refDes == TOTAL]
    return dict(zip(overall.check, overall.status, strict=True))
