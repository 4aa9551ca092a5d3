"""From daily flag counts to C2."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kpibook.model.metrics import CLIMATOLOGY, GROSS_RANGE
from kpibook.model.tables import FLAG_COLUMNS, WEEKLY_FLAGS, WEEKLY_SCIENCE, defuse, records
from kpibook.weeks import week_of

if TYPE_CHECKING:
    import xarray as xr

Share = tuple[int, int]
"""A part, and the whole."""

FLAG_WORDS = dict(
    zip(
        FLAG_COLUMNS,
        ["pass", "not evaluated", "suspect", "fail", "missing", "no flag"],
        strict=True,
    )
)


def count_present(row: Any) -> Any:
    """Flags 1 to 4, of one row or of a whole frame."""
    return row.flag_1 + row.flag_2 + row.flag_3 + row.flag_4


def label_flags(flags: pd.DataFrame) -> "xr.DataArray":
    """Daily flag counts by `series`, `day`, `test` and `flag`.

    A series is one parameter of one instrument, and is selected by `refDes` and `parameter`. As
    two axes they would be nearly all padding. A day without such a count is NaN.
    """
    import xarray as xr

    series = pd.MultiIndex.from_frame(flags[["refDes", "parameter"]])
    axes = {"series": series, "day": pd.DatetimeIndex(flags.day), "test": pd.Index(flags.test)}
    labels = {name: it.unique().sort_values() for name, it in axes.items()}
    counts = np.full([*map(len, labels.values()), len(FLAG_COLUMNS)], np.nan)
    places = tuple(labels[name].get_indexer(it) for name, it in axes.items())
    counts[places] = flags[FLAG_COLUMNS].to_numpy(float)
    coords = xr.Coordinates.from_pandas_multiindex(labels["series"], "series")
    return xr.DataArray(counts, coords, (*axes, "flag"), "count").assign_coords(
        day=labels["day"].to_numpy(),
        test=labels["test"].to_numpy(object),
        flag=list(FLAG_WORDS.values()),
    )


def sum_flag_weeks(flags: pd.DataFrame) -> pd.DataFrame:
    keys = ["refDes", "week", "parameter", "test"]
    weekly = flags.assign(week=flags.day.map(week_of)).groupby(keys, as_index=False)[FLAG_COLUMNS]
    return weekly.sum().astype(WEEKLY_FLAGS.dtypes)


def drop_weeks(weekly: pd.DataFrame, weeks: Mapping[str, Collection[str]]) -> pd.DataFrame:
    """Without these weeks of these instruments."""
    keys = zip(weekly.refDes, weekly.week, strict=True)
    return weekly.loc[[week not in weeks.get(refdes, ()) for refdes, week in keys]]


def count_record_days(daily: pd.DataFrame) -> dict[tuple[str, str], int]:
    """For each instrument and week, the days on which its store has any record."""
    days = daily.groupby(["refDes", daily.day.map(week_of)]).size()
    return dict(zip(days.index, days.tolist(), strict=True))


def score_weeks(weekly_flags: pd.DataFrame) -> pd.DataFrame:
    """The mean over parameters of the share that did not fail. A week with none has no row."""
    shares: dict[tuple[str, str], dict[str, list[Share]]] = defaultdict(dict)
    rows = weekly_flags[weekly_flags.test.isin([GROSS_RANGE, CLIMATOLOGY])]
    columns = rows.refDes, rows.week, rows.test, count_present(rows), rows.flag_4
    for refdes, week, test, present, failed in zip(*(it.tolist() for it in columns), strict=True):
        if present:
            shares[refdes, week].setdefault(test, []).append((present - failed, present))
    return WEEKLY_SCIENCE.frame(
        (*key, _mean(by_test.get(GROSS_RANGE)), _mean(by_test.get(CLIMATOLOGY)))
        for key, by_test in sorted(shares.items())
    )


def read_both_ways(weekly_flags: pd.DataFrame) -> dict[tuple[str, str], list[float | None]]:
    """C2 as labelled and in the other order, for each instrument and week that has two readings.

    That is a week in which all of a parameter's 4s are in another test's place. Only gross range
    is set up to fail values, and OOI's stores have their digits in both orders.
    """
    keys, is_own = ["refDes", "week", "parameter"], weekly_flags.test == GROSS_RANGE
    own, others = weekly_flags[is_own], weekly_flags[~is_own & (weekly_flags.flag_4 > 0)]
    strays = others.merge(own[own.flag_4 == 0][keys]).sort_values("flag_4", kind="stable")
    swapped = pd.concat([own, strays.assign(test=GROSS_RANGE)]).drop_duplicates(keys, keep="last")
    readings = [
        {(it.refDes, it.week): it.pct_science for it in records(score_weeks(flags))}
        for flags in (own, swapped)
    ]
    weeks = sorted(set(zip(strays.refDes, strays.week, strict=True)))
    return {key: [it.get(key) for it in readings] for key in weeks}


def _mean(shares: list[Share] | None) -> float | None:
    """In percent. Over a common denominator the sum is exact."""
    if not shares:
        return None
    common = math.lcm(*(whole for _, whole in shares))
    total = sum(part * (common // whole) for part, whole in shares)
    return round(100 * total / (common * len(shares)), 1)


def describe_flags(weekly_flags: pd.DataFrame) -> dict[tuple[str, str], tuple[int, str]]:
    """For each instrument and week: the gross-range flags present, and their counts in words."""
    keys, spell = ["refDes", "week", "parameter"], cache(defuse)
    rows = weekly_flags[(weekly_flags.test == CLIMATOLOGY) & (weekly_flags.flag_3 > 0)]
    shares = (100 * rows.flag_3 / count_present(rows)).tolist()
    suspect = dict(zip(map(tuple, rows[keys].to_numpy().tolist()), shares, strict=True))
    found: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    rows = weekly_flags[weekly_flags.test == GROSS_RANGE]
    columns = rows[keys].to_numpy(), rows[FLAG_COLUMNS].to_numpy("int64"), count_present(rows)
    for (refdes, week, name), counts, present in zip(*(it.tolist() for it in columns), strict=True):
        words = zip(counts, FLAG_WORDS.values(), strict=True)
        text = f"{spell(name)}: " + ", ".join([f"{n} {word}" for n, word in words if n])
        if share := suspect.get((refdes, week, name)):
            text += f" (climatology: {share:.1f}% suspect)"
        found[refdes, week].append((present, text))
    return {
        key: (sum(present for present, _ in parts), " | ".join(text for _, text in parts))
        for key, parts in found.items()
    }
