"""Check that a report's files add up.

Each side of a check is counted here, from a different file. Nothing is borrowed
from `scoring`, so a fault there cannot pass by appearing on both sides.
"""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import ROUND_HALF_EVEN, Decimal
from fnmatch import translate
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from kpibook.config.settings import Options
from kpibook.model.metrics import GROSS_RANGE, MEAN_ROW, REASONS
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
    records,
)
from kpibook.record.report import Report
from kpibook.sources import ARCHIVE, ZARR
from kpibook.weeks import Window, week_of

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

Side: TypeAlias = "pd.Series[int]"
"""Amounts by a key that starts with refDes. Every key must agree, not only the sums."""


def _add_up(amounts: "pd.Series[Any]", *keys: "pd.Series[Any]") -> Side:
    """Without the keys whose amount is 0."""
    totals = amounts.fillna(0).astype("int64").groupby(list(keys)).sum()
    return totals[totals != 0]


def _gather(amounts: Mapping[Any, int]) -> Side:
    """By refDes, week and metric. Here an amount of 0 is not the same as none."""
    keys = pd.MultiIndex.from_tuples(list(amounts), names=["refDes", "week", "metric"])
    return pd.Series(list(amounts.values()), keys, "int64").sort_index()


def _read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@cache
def _bytes(listed: str) -> int:
    power = "KMGT".find(listed[-1]) + 1
    return int(Decimal(listed.rstrip("KMGT")) * 1024**power)


def _count_files(capture: Path, days: list[date], options: Options) -> Side:
    """Bytes by instrument and day. A year has a million files, so the loop does little."""
    examples = "|".join(re.escape(days[0].strftime(stamp)) for stamp in options.date_stamps)
    find_stamp = re.compile(re.sub(r"\d", r"\\d", examples), re.ASCII).search
    is_ignored = re.compile("|".join(map(translate, options.ignore)) or "(?!)").match
    spelt = {day.strftime(stamp): str(day) for day in days for stamp in options.date_stamps}
    files = FILES.read(capture, ["refDes", "name", "size"])
    totals: dict[tuple[object, str], int] = defaultdict(int)
    for refdes, rows in files.groupby("refDes").indices.items():
        names, listed = (files[it].to_numpy()[rows].tolist() for it in ("name", "size"))
        largest = dict(zip(names, map(_bytes, listed), strict=True))
        if len(largest) < len(names):  # Sorted, a name's largest copy comes last, and stays.
            largest = dict(sorted(zip(names, map(_bytes, listed), strict=True)))
        for name in list(filter(is_ignored, largest)):
            del largest[name]
        by_stamp: dict[str, int] = defaultdict(int)
        for found, size in zip(map(find_stamp, largest), largest.values(), strict=True):
            by_stamp[found[0] if found else ""] += size
        for stamp in by_stamp.keys() & spelt.keys():
            totals[refdes, spelt[stamp]] += by_stamp[stamp]
    daily = pd.DataFrame(
        [(*key, it) for key, it in totals.items()], columns=["refDes", "day", "size"]
    )
    return _add_up(daily["size"], daily.refDes, daily.day)


def _check_archive(
    folder: Path, capture: Path, days: list[date], options: Options
) -> Iterator[tuple[str, Side, Side]]:
    listings, outcomes = LISTINGS.read(capture), FILE_OUTCOMES.read(folder)
    classified = _add_up(outcomes.drop(columns="refDes").sum(axis=1), outcomes.refDes)
    yield "files", _add_up(listings.files, listings.refDes), classified

    asked = _add_up(listings.folders + ~listings.refDes.duplicated(), listings.refDes)
    is_known = listings.outcome.isin(["read", "absent", "failed"])
    yield "listings", asked, _add_up(is_known, listings.refDes)

    daily = DAILY_DELIVERY.read(folder, ["refDes", "day", "delivered_bytes"])
    by_day = _add_up(daily.delivered_bytes, daily.refDes, daily.day)
    yield "days", _count_files(capture, days, options), by_day

    weekly = WEEKLY_DELIVERY.read(folder)
    blank = weekly[weekly.delivered_bytes.isna()].set_index(["refDes", "week"]).index
    by_day = _add_up(daily.delivered_bytes, daily.refDes, daily.day.map(week_of))
    by_week = _add_up(weekly.delivered_bytes, weekly.refDes, weekly.week)
    yield "weeks", by_day[~by_day.index.isin(blank)], by_week


def _check_stores(folder: Path, capture: Path) -> Iterator[tuple[str, Side, Side]]:
    held = RECORDS.read(capture).groupby(["refDes", "day"], as_index=False).sum()
    flags, keys = FLAGS.read(capture), ["refDes", "day", "parameter", "test"]
    due = held.merge(flags[["refDes", "parameter", "test", "bins"]].drop_duplicates())
    repeated = flags[["refDes", "day"]].merge(held, "left").repeated.fillna(0)
    classes = sum(flags[it] for it in FLAG_COLUMNS) + repeated * flags.bins
    values = _add_up(due.records * due.bins, *(due[it] for it in keys))
    yield "records", values, _add_up(classes, *(flags[it] for it in keys))

    def add_flags(rows: pd.DataFrame) -> Side:
        sums: Any = rows.groupby(["refDes", "week"])[FLAG_COLUMNS].sum().stack().astype("int64")
        return pd.Series(sums[sums != 0])

    daily, weekly = (it[it.test == GROSS_RANGE] for it in (flags, WEEKLY_FLAGS.read(folder)))
    yield "flags", add_flags(daily.assign(week=daily.day.map(week_of))), add_flags(weekly)


def _whole(value: Decimal) -> int:
    return int(value.quantize(Decimal(1), ROUND_HALF_EVEN))


def _check_tables(
    folder: Path, metrics: list[str], is_period: bool
) -> Iterator[tuple[str, Side, Side]]:
    kpi = _read_csv(folder / "kpi.csv")
    cells = records(CELLS.read(folder, ["refDes", "week", "metric", "value", "reason"]))
    found = Counter(it[:3] for it in cells if it.reason in REASONS)
    keys = ((row["refDes"], row["week"], metric) for row in kpi for metric in metrics)
    # A period's metrics may come from different reports, with different instruments.
    wanted = Counter(key for key in keys if key in found or not is_period)
    yield "cells", _gather(wanted), _gather(found)

    scores: dict[tuple[str, ...], Decimal] = {
        (row["refDes"], row["week"], metric): Decimal(text)
        for row in kpi
        for metric in metrics
        if (text := row[f"pct_{metric}"])
    }
    tenths = {it[:3]: round(it.value * 10) for it in cells if it.value is not None}
    yield "values", _gather(tenths), _gather({key: int(it * 10) for key, it in scores.items()})

    shown: dict[tuple[str, ...], int] = {
        (row["refDes"], week, metric): 101 if text == "100+" else int(text)
        for metric in metrics
        for row in _read_csv(folder / f"kpi_pivot_{metric}.csv")
        for week, text in row.items()
        if text and week != "refDes"
    }
    means = {key: shown.pop(key) for key in list(shown) if key[0] == MEAN_ROW}
    whole = {key: 101 if it > 100 else _whole(it) for key, it in scores.items()}
    yield "pivots", _gather(whole), _gather(shown)

    capped = defaultdict(list)
    for (_, week, metric), score in scores.items():
        capped[MEAN_ROW, week, metric].append(min(score, Decimal(100)))
    whole = {key: _whole(sum(it, Decimal()) / len(it)) for key, it in capped.items()}
    yield "means", _gather(whole), _gather(means)


def run_checks(built: Report) -> pd.DataFrame:
    """A row for each check and instrument, and one in total."""
    folder, report = built.folder, built.document
    archive, stores = built.find_receipts(ARCHIVE), built.find_receipts(ZARR)
    days, options = Window.of(report.weeks).days, report.options
    groups: list[Callable[[], Iterable[tuple[str, Side, Side]]]] = [
        lambda: _check_archive(folder, archive.folder, days, options) if archive else (),
        lambda: _check_stores(folder, stores.folder) if stores else (),
        lambda: _check_tables(folder, built.metrics, built.is_period),
    ]
    with ThreadPoolExecutor(2) as pool:  # One group's files are unpacked while another counts.
        found = pool.map(lambda group: list(group()), groups)
        done = {name: _judge(name, *sides) for group in found for name, *sides in group}
    unavailable = (TOTAL, None, None, "unavailable")
    return CHECKS.frame(row for name in MEANINGS for row in done.get(name, [(name, *unavailable)]))


def _judge(name: str, left: Side, right: Side) -> list[tuple[object, ...]]:
    wrong: set[str] = set()
    if not left.equals(right):
        first, second = (
            set(it.reset_index(name="amount").itertuples(False, None)) for it in (left, right)
        )
        wrong = {row[0] for row in first ^ second}
    sums = [Counter[Any](it.groupby(level=0).sum().to_dict()) for it in (left, right)]
    rows: list[tuple[object, ...]] = [
        (name, refdes, sums[0][refdes], sums[1][refdes], "failed" if refdes in wrong else "passed")
        for refdes in sorted(sums[0].keys() | sums[1].keys())
    ]
    return [(name, TOTAL, sums[0].total(), sums[1].total(), "failed" if wrong else "passed"), *rows]


def totals(checks: pd.DataFrame) -> dict[str, str]:
    """Each check's status."""
    overall = checks[checks.refDes == TOTAL]
    return dict(zip(overall.check, overall.status, strict=True))
