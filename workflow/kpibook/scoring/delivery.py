"""From file receipts to bytes by day and week, and from weeks to the baseline."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from fnmatch import translate
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from kpibook.sources.listing import folder_days, size_range
from kpibook.tables import DAILY_DELIVERY, FILE_OUTCOMES, WEEKLY_DELIVERY, human_size, records
from kpibook.weeks import Window, week_of

OUTCOMES = FILE_OUTCOMES.columns[1:]
_STAMP = re.compile(r"(\d{8}-?|\d{4}-\d\d-\d\d)T", re.ASCII)


def day_of(name: str) -> str:
    """The first date in a file's name. Empty if there is none, or if it is impossible."""
    match = _STAMP.search(name)
    return _as_day(match[1].rstrip("-")) if match else ""


@cache
def _as_day(stamp: str) -> str:
    try:
        return date.fromisoformat(stamp).isoformat()
    except ValueError:
        return ""


def classify_files(files: pd.DataFrame, window: Window, ignore: Sequence[str]) -> pd.DataFrame:
    """Add each file's `day` and its one `outcome`."""
    names = files["name"].tolist()
    is_ignored = re.compile("|".join(map(translate, ignore)) or "(?!)").match
    day = pd.Series([day_of(name) for name in names], files.index, dtype=object)
    tests: dict[str, Any] = {
        "ignored": np.array([is_ignored(name) is not None for name in names], bool),
        "undated": day == "",
        "outside": ~day.isin([str(when) for when in window.days]),
        "duplicate": _find_duplicates(files),
    }
    labels = np.array([*tests, "counted"], object)
    outcome = labels[np.select(list(tests.values()), list(range(len(tests))), len(tests))]
    return files.assign(day=day, outcome=pd.Series(outcome, files.index, dtype=object))


def _find_duplicates(files: pd.DataFrame) -> np.ndarray:
    """Every copy of an instrument's file but its largest: the others are uploads that broke off."""
    is_duplicate = files.duplicated(["refDes", "name"], keep=False).to_numpy(copy=True)
    copies = files[is_duplicate].reset_index(drop=True)
    order = np.argsort([-size_range(size)[0] for size in copies["size"]], kind="stable")
    is_smaller = copies.iloc[order].duplicated(["refDes", "name"]).sort_index()
    is_duplicate[np.flatnonzero(is_duplicate)] = is_smaller.to_numpy()
    return is_duplicate


def count_outcomes(classified: pd.DataFrame, instruments: Sequence[str]) -> pd.DataFrame:
    counts = classified.groupby(["refDes", "outcome"]).size().to_dict()
    return FILE_OUTCOMES.frame(
        (refdes, *(counts.get((refdes, outcome), 0) for outcome in OUTCOMES))
        for refdes in instruments
    )


def sum_days(classified: pd.DataFrame) -> pd.DataFrame:
    """Counted files by day, with the least and most bytes that their rounded sizes allow."""
    counted = classified[classified.outcome == "counted"]
    codes, sizes = pd.factorize(counted["size"])
    ranges = np.array([size_range(size) for size in sizes], np.int64).reshape(-1, 3)[codes]
    daily = counted[["refDes", "day"]].assign(
        files=1,
        delivered_bytes=ranges[:, 0],
        low_bytes=ranges[:, 1],
        high_bytes=ranges[:, 2],
        misfiled=list(map(is_misfiled, counted.folder.tolist(), counted.day.tolist())),
    )
    return daily.groupby(["refDes", "day"], as_index=False).sum().astype(DAILY_DELIVERY.dtypes)


@cache
def is_misfiled(folder: str, day: str) -> bool:
    days = folder_days(folder)
    return days is not None and not days[0] <= date.fromisoformat(day) < days[1]


def find_gaps(listings: pd.DataFrame, window: Window) -> dict[str, list[str]]:
    """The weeks that each instrument's failed listings touch."""
    gaps: dict[str, set[str]] = defaultdict(set)
    for row in records(listings[listings.outcome == "failed"]):
        if days := folder_days(row.folder):
            gaps[row.refDes].update(window.weeks_touching(*days))
    return {refdes: sorted(weeks) for refdes, weeks in sorted(gaps.items())}


def sum_weeks(
    daily: pd.DataFrame,
    instruments: Sequence[str],
    weeks: Sequence[str],
    unobserved: Mapping[str, Collection[str]],
) -> pd.DataFrame:
    """A week with no file is 0 bytes. One that is unobserved is empty, never a partial sum."""
    totals = daily.groupby(["refDes", daily.day.map(week_of)]).delivered_bytes.sum().to_dict()
    rows: list[tuple[object, ...]] = []
    for refdes in sorted(instruments):
        for week in weeks:
            size = int(totals.get((refdes, week), 0))
            is_unknown = week in unobserved.get(refdes, ())
            rows.append((refdes, week, *((None, "") if is_unknown else (size, human_size(size)))))
    return WEEKLY_DELIVERY.frame(rows)


def p95(sizes: Sequence[float]) -> int:
    return round(float(np.percentile(sizes, 95)))


def baseline_row(refdes: str, daily: pd.DataFrame) -> tuple[object, ...]:
    """One instrument's row of the baseline: the p95 of its weeks with data."""
    daily = daily[daily.delivered_bytes > 0]
    if daily.empty:
        return refdes, "", "", 0, 0, "0 B"
    weekly = daily.groupby(daily.day.map(week_of)).delivered_bytes.sum().to_numpy(float)
    size = p95(weekly.tolist())
    first, last = (day.replace("-", "") for day in (daily.day.min(), daily.day.max()))
    return refdes, first, last, len(weekly), size, human_size(size)
