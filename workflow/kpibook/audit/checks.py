"""Check that a report's files add up.

Each side of a check is counted here, from a different file. Nothing is borrowed
from `scoring`, so a fault there cannot pass by appearing on both sides.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import date
from decimal import ROUND_HALF_EVEN, Decimal
from fnmatch import translate
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from kpibook.config.settings import Options
from kpibook.model import tables
from kpibook.model.metrics import GROSS_RANGE, MEAN_ROW, REASONS, pivot_file
from kpibook.record.document import Document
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
Check: TypeAlias = tuple[str, Side, Side]


def _add_up(amounts: "pd.Series[Any]", *keys: "pd.Series[Any]") -> Side:
    """Sum amounts by their keys, and leave out each key whose amount is 0."""
    totals = amounts.fillna(0).astype("int64").groupby(list(keys)).sum()
    return totals[totals != 0]


def _read_texts(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=object, na_filter=False)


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
    files = tables.FILES.read(capture, ["refDes", "name", "size"])
    counted = []
    for refdes, rows in files.groupby("refDes"):
        names, sizes = rows.name.tolist(), list(map(_bytes, rows["size"].tolist()))
        largest = dict(zip(names, sizes, strict=True))
        if len(largest) < len(names):  # Sorted, a name's largest copy comes last, and stays.
            largest = dict(sorted(zip(names, sizes, strict=True)))
        by_stamp: dict[str, int] = defaultdict(int)
        for name, size in largest.items():
            if (match := find_stamp(name)) and not is_ignored(name):
                by_stamp[match[0]] += size
        counted += [(refdes, spelt[stamp], by_stamp[stamp]) for stamp in by_stamp if stamp in spelt]
    daily = pd.DataFrame(counted, columns=["refDes", "day", "bytes"])
    return _add_up(daily.bytes, daily.refDes, daily.day)


def _check_archive(folder: Path, capture: Path, document: Document) -> Iterator[Check]:
    listings, outcomes = tables.LISTINGS.read(capture), tables.FILE_OUTCOMES.read(folder)
    classified = _add_up(outcomes.drop(columns="refDes").sum(axis=1), outcomes.refDes)
    yield "files", _add_up(listings.files, listings.refDes), classified

    asked = _add_up(listings.folders + ~listings.refDes.duplicated(), listings.refDes)
    is_known = listings.outcome.isin(["read", "absent", "failed"])
    yield "listings", asked, _add_up(is_known, listings.refDes)

    daily = tables.DAILY_DELIVERY.read(folder, ["refDes", "day", "delivered_bytes"])
    by_day = _add_up(daily.delivered_bytes, daily.refDes, daily.day)
    yield "days", _count_files(capture, Window.of(document.weeks).days, document.options), by_day

    weekly = tables.WEEKLY_DELIVERY.read(folder)
    blank = weekly[weekly.delivered_bytes.isna()].set_index(["refDes", "week"]).index
    by_day = _add_up(daily.delivered_bytes, daily.refDes, daily.day.map(week_of))
    by_week = _add_up(weekly.delivered_bytes, weekly.refDes, weekly.week)
    yield "weeks", by_day[~by_day.index.isin(blank)], by_week


def _check_stores(folder: Path, capture: Path) -> Iterator[Check]:
    held = tables.RECORDS.read(capture).groupby(["refDes", "day"], as_index=False).sum()
    flags, keys = tables.FLAGS.read(capture), ["refDes", "day", "parameter", "test"]
    due = held.merge(flags[["refDes", "parameter", "test", "bins"]].drop_duplicates())
    repeated = flags[["refDes", "day"]].merge(held, "left").repeated.fillna(0)
    classes = sum(flags[column] for column in tables.FLAG_COLUMNS) + repeated * flags.bins
    values = _add_up(due.records * due.bins, *(due[key] for key in keys))
    yield "records", values, _add_up(classes, *(flags[key] for key in keys))

    def add_flags(rows: pd.DataFrame) -> Side:
        long = rows[rows.test == GROSS_RANGE].melt(["refDes", "week"], tables.FLAG_COLUMNS)
        return _add_up(long.value, long.refDes, long.week, long.variable)

    daily, weekly = flags.assign(week=flags.day.map(week_of)), tables.WEEKLY_FLAGS.read(folder)
    yield "flags", add_flags(daily), add_flags(weekly)


def _whole(value: Decimal) -> int:
    return int(value.quantize(Decimal(1), ROUND_HALF_EVEN))


def _check_tables(folder: Path, metrics: list[str], is_period: bool) -> Iterator[Check]:
    def by_cell(rows: pd.DataFrame, amount: Callable[[Any], int]) -> Side:
        """Unlike `_add_up`, this tells an amount of 0 from none."""
        amounts = rows.value.map(cache(amount)).astype("int64")
        return amounts.groupby([rows.refDes, rows.week, rows.metric]).sum()

    cells = tables.CELLS.read(folder, tables.SCORE_COLUMNS)
    kpi = _read_texts(folder / "kpi.csv").rename(columns={f"pct_{name}": name for name in metrics})
    kpi = kpi.melt(["refDes", "week"], metrics, "metric")
    present = by_cell(cells[cells.reason.isin(REASONS)].assign(value=1), int)
    wanted = by_cell(kpi.assign(value=1), int)
    # A period's metrics may come from different reports, with different instruments.
    yield "cells", wanted[wanted.index.isin(present.index)] if is_period else wanted, present

    scores = kpi[kpi.value != ""]
    tenths = by_cell(cells[cells.value.notna()], lambda value: round(value * 10))
    yield "values", tenths, by_cell(scores, lambda text: int(Decimal(text) * 10))

    wide = {name: _read_texts(folder / pivot_file(name)) for name in metrics}
    long = (wide[name].melt("refDes", var_name="week").assign(metric=name) for name in wide)
    pivots = pd.concat(long, ignore_index=True)
    shown = by_cell(pivots[pivots.value != ""], lambda text: 101 if text == "100+" else int(text))
    is_mean = shown.index.isin([MEAN_ROW], level="refDes")
    whole = by_cell(scores, lambda text: 101 if Decimal(text) > 100 else _whole(Decimal(text)))
    yield "pivots", whole, shown[~is_mean]

    capped = scores.value.map(cache(lambda text: min(Decimal(text), Decimal(100))))
    means = capped.groupby([scores.week, scores.metric]).agg(lambda week: sum(week) / len(week))
    yield "means", by_cell(means.reset_index().assign(refDes=MEAN_ROW), _whole), shown[is_mean]


def run_checks(report: Report) -> pd.DataFrame:
    """A row for each check and instrument, and one in total."""
    checks: list[Check] = []
    if archive := report.find_receipts(ARCHIVE):
        checks += _check_archive(report.folder, archive.folder, report.document)
    if stores := report.find_receipts(ZARR):
        checks += _check_stores(report.folder, stores.folder)
    checks += _check_tables(report.folder, report.metrics, report.is_period)
    rows = {name: [(name, TOTAL, None, None, "unavailable")] for name in MEANINGS}
    rows |= {name: _judge(name, left, right) for name, left, right in checks}
    return tables.CHECKS.frame(row for name in MEANINGS for row in rows[name])


def _judge(name: str, left: Side, right: Side) -> list[Any]:
    wrong = set() if left.equals(right) else {*left.items()} ^ {*right.items()}
    failed = {key[0] if isinstance(key, tuple) else key for key, _ in wrong}
    first, second = (Counter[Any](side.groupby(level=0).sum().to_dict()) for side in (left, right))
    rows = [
        (name, refdes, first[refdes], second[refdes], "failed" if refdes in failed else "passed")
        for refdes in sorted(first.keys() | second.keys())
    ]
    return [(name, TOTAL, first.total(), second.total(), "failed" if failed else "passed"), *rows]


def totals(checks: pd.DataFrame) -> dict[str, str]:
    """Each check's status."""
    overall = checks[checks.refDes == TOTAL]
    return dict(zip(overall.check, overall.status, strict=True))
