"""From daily flag counts to C2."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kpibook.config.weekly import Key
from kpibook.model.metrics import CLIMATOLOGY, GROSS_RANGE
from kpibook.model.tables import FLAG_COLUMNS, WEEKLY_FLAGS, WEEKLY_SCIENCE, defuse, records
from kpibook.weeks import week_of

if TYPE_CHECKING:
    import xarray as xr

_WORDS = "pass", "not evaluated", "suspect", "fail", "missing", "no flag"
FLAG_WORDS = dict(zip(FLAG_COLUMNS, _WORDS, strict=True))


def count_present(row: Any) -> Any:
    """The count of flags 1 to 4, in one row or in a whole frame."""
    return row.flag_1 + row.flag_2 + row.flag_3 + row.flag_4


def label_flags(flags: pd.DataFrame) -> "xr.DataArray":
    """Daily flag counts by `series`, `day`, `test` and `flag`.

    A series is one parameter of one instrument, and is selected by `refDes` and `parameter`. As
    two axes they would be nearly all padding. A day without such a count is NaN.
    """
    import xarray as xr

    series = pd.MultiIndex.from_frame(flags[["refDes", "parameter"]])
    axes = {"series": series, "day": pd.DatetimeIndex(flags.day), "test": pd.Index(flags.test)}
    labels = {name: axis.unique().sort_values() for name, axis in axes.items()}
    counts = np.full([*map(len, labels.values()), len(FLAG_COLUMNS)], np.nan)
    places = tuple(labels[name].get_indexer(axis) for name, axis in axes.items())
    counts[places] = flags[FLAG_COLUMNS].to_numpy(float)
    coords = xr.Coordinates.from_pandas_multiindex(labels["series"], "series")
    return xr.DataArray(counts, coords, (*axes, "flag"), "count").assign_coords(
        day=labels["day"].to_numpy(),
        test=labels["test"].to_numpy(object),
        flag=list(_WORDS),
    )


def sum_flag_weeks(flags: pd.DataFrame) -> pd.DataFrame:
    keys = ["refDes", "week", "parameter", "test"]
    weekly = flags.assign(week=flags.day.map(week_of)).groupby(keys, as_index=False)[FLAG_COLUMNS]
    return weekly.sum().astype(WEEKLY_FLAGS.dtypes)


def drop_weeks(weekly: pd.DataFrame, weeks: Mapping[str, Collection[str]]) -> pd.DataFrame:
    """A weekly table without these weeks of these instruments."""
    keys = zip(weekly.refDes, weekly.week, strict=True)
    return weekly.loc[[week not in weeks.get(refdes, ()) for refdes, week in keys]]


def count_record_days(daily: pd.DataFrame) -> dict[Key, int]:
    """For each instrument and week, the days on which its store has any record."""
    days = daily.groupby(["refDes", daily.day.map(week_of)]).size()
    return dict(zip(days.index, days.tolist(), strict=True))


def score_weeks(weekly_flags: pd.DataFrame) -> pd.DataFrame:
    """The mean over parameters of the share that did not fail. A week with none has no row."""
    shares: dict[Key, dict[str, list[Fraction]]] = defaultdict(lambda: defaultdict(list))
    for row in records(weekly_flags[weekly_flags.test.isin([GROSS_RANGE, CLIMATOLOGY])]):
        if total := count_present(row):
            shares[row.refDes, row.week][row.test].append(Fraction(total - row.flag_4, total))
    return WEEKLY_SCIENCE.frame(
        (*key, _percent(by_test[GROSS_RANGE]), _percent(by_test[CLIMATOLOGY]))
        for key, by_test in sorted(shares.items())
    )


def _percent(shares: list[Fraction]) -> float | None:
    return round(float(100 * sum(shares) / len(shares)), 1) if shares else None


def read_both_ways(weekly_flags: pd.DataFrame) -> dict[Key, list[float | None]]:
    """C2 as labelled and in the other order, for each instrument and week that has two readings.

    That is a week in which all of a parameter's 4s are in another test's place. Only gross range
    is set up to fail values, and OOI's stores have their digits in both orders.
    """
    keys, is_gross = ["refDes", "week", "parameter"], weekly_flags.test == GROSS_RANGE
    gross, others = weekly_flags[is_gross], weekly_flags[~is_gross & (weekly_flags.flag_4 > 0)]
    strays = others.merge(gross[gross.flag_4 == 0][keys]).sort_values("flag_4", kind="stable")
    swapped = pd.concat([gross, strays.assign(test=GROSS_RANGE)]).drop_duplicates(keys, keep="last")
    readings = [
        {(row.refDes, row.week): row.pct_science for row in records(score_weeks(flags))}
        for flags in (gross, swapped)
    ]
    weeks = sorted(set(zip(strays.refDes, strays.week, strict=True)))
    return {key: [scores.get(key) for scores in readings] for key in weeks}


def describe_flags(weekly_flags: pd.DataFrame) -> dict[Key, tuple[int, str]]:
    """For each instrument and week: the gross-range flags present, and their counts in words."""
    rows, details = records(weekly_flags[WEEKLY_FLAGS.columns]), dict[Key, tuple[int, str]]()
    suspect = {row[:3]: row for row in rows if row.test == CLIMATOLOGY and row.flag_3}
    for row in (row for row in rows if row.test == GROSS_RANGE):
        counts = [f"{size} {word}" for size, word in zip(row[4:], _WORDS, strict=True) if size]
        text = f"{defuse(row.parameter)}: {', '.join(counts)}"
        if other := suspect.get(row[:3]):
            text += f" (climatology: {100 * other.flag_3 / count_present(other):.1f}% suspect)"
        present, before = details.get(row[:2], (0, ""))
        details[row[:2]] = present + count_present(row), f"{before} | {text}" if before else text
    return details
