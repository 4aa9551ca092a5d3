"""From file receipts to bytes by day and week, and from weeks to the baseline."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from fnmatch import translate
from functools import cache
from itertools import compress, repeat
from typing import Any

import numpy as np
import pandas as pd

from kpibook.config.settings import Options
from kpibook.config.weekly import Key
from kpibook.model import tables
from kpibook.model.layout import folder_days, list_days, size_range
from kpibook.model.tables import human_size, records
from kpibook.weeks import Window, week_of

OUTCOMES = tables.FILE_OUTCOMES.columns[1:]


def classify_files(files: pd.DataFrame, window: Window, options: Options) -> pd.DataFrame:
    """Add each file's `day` and its one `outcome`."""
    names = files["name"].tolist()
    day = pd.Series(list_days(names, options.date_stamps), files.index, dtype=object)
    tests: dict[str, Any] = {
        "ignored": _find_ignored(names, options.ignore),
        "undated": day.isin([""]),
        "outside": ~day.isin([str(when) for when in window.days]),
        "duplicate": _find_duplicates(files),
    }
    labels = np.array([*tests, "counted"], object)
    outcome = labels[np.select(list(tests.values()), list(range(len(tests))), len(tests))]
    return files.assign(day=day, outcome=pd.Series(outcome, files.index, dtype=object))


def _find_ignored(names: Sequence[str], ignore: Sequence[str]) -> np.ndarray:
    """A glob's plain ending rules out nearly every name, in a third of the time of a match."""
    endings = tuple(re.split(r"[*?\]]", glob)[-1] for glob in ignore)
    is_ignored = np.fromiter(map(str.endswith, names, repeat(endings)), bool, len(names))
    match = re.compile("|".join(map(translate, ignore))).match
    is_ignored[is_ignored] = [bool(match(name)) for name in compress(names, is_ignored.tolist())]
    return is_ignored


def _find_duplicates(files: pd.DataFrame) -> np.ndarray:
    """Every copy of an instrument's file but its largest: the others are uploads that broke off."""
    # Hashes find the few candidates in a quarter of the time that the names themselves take.
    hashes = pd.Index(np.fromiter(map(hash, files["name"].tolist()), np.int64))
    copies = files.reset_index(drop=True)[hashes.duplicated(keep=False)]
    order = np.argsort([-size_range(size)[0] for size in copies["size"].tolist()], kind="stable")
    is_smaller = copies.iloc[order].duplicated(["refDes", "name"])
    return is_smaller.reindex(range(len(files)), fill_value=False).to_numpy()


def count_outcomes(classified: pd.DataFrame, instruments: Sequence[str]) -> pd.DataFrame:
    counts = classified.groupby(["refDes", "outcome"]).size().to_dict()
    rows = ((name, *(counts.get((name, kind), 0) for kind in OUTCOMES)) for name in instruments)
    return tables.FILE_OUTCOMES.frame(rows)


def sum_days(classified: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Counted files by day, with the least and most bytes that their rounded sizes allow."""
    counted = classified[["refDes", "day", "folder", "size"]][classified.outcome.isin(["counted"])]
    codes, sizes = pd.factorize(counted.pop("size"))
    ranges = np.array([size_range(size) for size in sizes], np.int64).reshape(-1, 3)
    counted["files"] = 1
    counted[["delivered_bytes", "low_bytes", "high_bytes"]] = ranges[codes]
    by_folder = counted.groupby(["refDes", "day", "folder"], as_index=False, sort=False).sum()
    places = zip(by_folder.pop("folder").tolist(), by_folder.day.tolist(), strict=True)
    is_astray = [is_misfiled(folder, day, options.dated_folders) for folder, day in places]
    daily = by_folder.assign(misfiled=np.where(is_astray, by_folder.files, 0))
    daily = daily.groupby(["refDes", "day"], as_index=False).sum()
    return daily.astype(tables.DAILY_DELIVERY.dtypes)


@cache
def is_misfiled(folder: str, day: str, forms: tuple[str, ...]) -> bool:
    days = folder_days(folder, forms)
    return days is not None and not days[0] <= date.fromisoformat(day) < days[1]


def find_gaps(listings: pd.DataFrame, window: Window) -> dict[str, list[str]]:
    """The weeks that each instrument's failed listings touch."""
    gaps: dict[str, set[str]] = defaultdict(set)
    for row in records(listings[listings.outcome == "failed"]):
        if days := folder_days(row.folder):
            gaps[row.refDes].update(window.weeks_touching(*days))
    return {refdes: sorted(weeks) for refdes, weeks in sorted(gaps.items())}


def total_weeks(daily: pd.DataFrame, amounts: "pd.Series[int]") -> dict[Key, int]:
    """An amount for each row of a daily table, summed by instrument and week."""
    totals = amounts.groupby([daily.refDes, daily.day.map(week_of)]).sum()
    return dict(zip(totals.index, map(int, totals), strict=True))


def sum_weeks(daily: pd.DataFrame, keys: Collection[Key], known: Collection[Key]) -> pd.DataFrame:
    """A week with no file is 0 bytes. One that is not `known` is empty, never a partial sum."""
    totals = total_weeks(daily, daily.delivered_bytes)
    return tabulate_weeks({key: totals.get(key, 0) if key in known else None for key in keys})


def tabulate_weeks(sizes: Mapping[Key, int | None]) -> pd.DataFrame:
    rows = ((*key, size, "" if size is None else human_size(size)) for key, size in sizes.items())
    return tables.WEEKLY_DELIVERY.frame(sorted(rows))


def p95(sizes: Sequence[float]) -> int:
    return round(float(np.percentile(sizes, 95)))


def take_p95(daily: pd.DataFrame, instruments: Sequence[str]) -> pd.DataFrame:
    """The baseline: each instrument's p95 over its weeks with data."""
    rows: dict[Any, Any] = {name: (name, "", "", 0, 0, "0 B") for name in instruments}
    for refdes, days in daily[daily.delivered_bytes > 0].groupby("refDes"):
        weekly = days.groupby(days.day.map(week_of)).delivered_bytes.sum().tolist()
        first, last = (day.replace("-", "") for day in (days.day.min(), days.day.max()))
        rows[refdes] = refdes, first, last, len(weekly), p95(weekly), human_size(p95(weekly))
    return tables.BASELINE.frame(rows.values())
