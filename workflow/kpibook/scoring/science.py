"""From daily flag counts to C2."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kpibook.model.metrics import CLIMATOLOGY, GROSS_RANGE
from kpibook.model.tables import FLAG_COLUMNS, WEEKLY_FLAGS, WEEKLY_SCIENCE, defuse, records
from kpibook.weeks import week_of

if TYPE_CHECKING:
    import xarray as xr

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
    shares: dict[tuple[str, str], dict[str, list[Fraction]]] = defaultdict(dict)
    for row in records(weekly_flags[weekly_flags.test.isin([GROSS_RANGE, CLIMATOLOGY])]):
        if present := count_present(row):
            share = Fraction(100 * (present - row.flag_4), present)
            shares[row.refDes, row.week].setdefault(row.test, []).append(share)
    return WEEKLY_SCIENCE.frame(
        (*key, _mean(by_test.get(GROSS_RANGE)), _mean(by_test.get(CLIMATOLOGY)))
        for key, by_test in sorted(shares.items())
    )


def _mean(shares: list[Fraction] | None) -> float | None:
    return round(float(sum(shares) / len(shares)), 1) if shares else None


def describe_flags(weekly_flags: pd.DataFrame) -> dict[tuple[str, str], tuple[int, str]]:
    """For each instrument and week: the gross-range flags present, and their counts in words."""
    suspect = {
        (row.refDes, row.week, row.parameter): 100 * row.flag_3 / count_present(row)
        for row in records(weekly_flags[weekly_flags.test == CLIMATOLOGY])
        if row.flag_3
    }
    found: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for row in records(weekly_flags[weekly_flags.test == GROSS_RANGE]):
        counts = {word: getattr(row, column) for column, word in FLAG_WORDS.items()}
        text = f"{defuse(row.parameter)}: " + ", ".join(
            f"{n} {word}" for word, n in counts.items() if n
        )
        if share := suspect.get((row.refDes, row.week, row.parameter)):
            text += f" (climatology: {share:.1f}% suspect)"
        found[row.refDes, row.week].append((count_present(row), text))
    return {
        key: (sum(present for present, _ in parts), " | ".join(text for _, text in parts))
        for key, parts in found.items()
    }
