"""Where an instrument's losses lie: its gaps, its missing files and its failing days."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from statistics import median
from typing import Any

import pandas as pd

from kpibook.errors import name_some
from kpibook.model.metrics import GROSS_RANGE
from kpibook.model.tables import records
from kpibook.scoring.cells import LOSS
from kpibook.scoring.science import count_present
from kpibook.weeks import DAY

GAPS = ["first_day", "last_day", "days"]
FAULTS = ["day", "problem", "name", "files", "bytes", "usual_bytes"]
FAILURES = ["parameter", "first_day", "first_day_under_80", "last_day", "failed", "present"]
_NO_DATA = ("failed", "no_data", "store_behind", "unobserved")
_USUAL_DAYS = 7
_TIME = re.compile(r"(?<=[\d-]T)(\d\d):?(\d\d)")


def find_lowest_week(cells: pd.DataFrame, verdicts: pd.DataFrame) -> str:
    """The first of its lowest weeks. A typed score counts as measured, and no data as 0."""
    keys = ["refDes", "week", "metric"]
    measured = (
        cells[keys].merge(verdicts[[*keys, "measured"]], "left").measured.set_axis(cells.index)
    )
    typed = measured.astype(float).fillna(cells.computed).fillna(cells.value)
    scores = cells.value.mask(cells.reason == "fixed", typed).mask(cells.reason.isin(_NO_DATA), 0)
    # An instrument that is fixed at 100 and has no baseline may still have stopped.
    is_silent = (cells.delivered_bytes == 0).fillna(False) & (cells.delivered_bytes.sum() > 0)
    return str(
        cells.week.iloc[int(scores.mask(is_silent, 0).fillna(101).clip(upper=100.5).argmin())]
    )


def find_gaps(delivery: pd.DataFrame) -> pd.DataFrame:
    """Each run of rows that were observed and had no data. `delivery` is the API's."""
    is_empty = delivery.delivered_bytes == 0
    runs = delivery.days[is_empty].groupby((is_empty != is_empty.shift()).cumsum())
    spans = ((run.index[0].date(), int(run.sum())) for _, run in runs)
    return pd.DataFrame(
        [(first, first + (days - 1) * DAY, days) for first, days in spans], columns=GAPS
    )


def find_silent(first: date, last: date, deliveries: dict[str, pd.DataFrame]) -> dict[str, bool]:
    """For each instrument that was expected to deliver, whether it too was all but silent."""
    found = {}
    for refdes, delivery in deliveries.items():
        rows = delivery[str(first) : str(last)].dropna()
        if expected := rows.expected_bytes.sum():
            found[refdes] = bool(100 * rows.delivered_bytes.sum() < (100 - LOSS) * expected)
    return found


def find_failures(flags: pd.DataFrame) -> pd.DataFrame:
    """When each parameter failed the gross-range test. The one that failed most comes first."""
    own, rows = flags[flags.test == GROSS_RANGE], []
    for name, days in own.assign(present=count_present(own)).groupby("parameter"):
        if len(failing := days[days.flag_4 > 0]):
            low = failing.day[100 * (failing.present - failing.flag_4) < LOSS * failing.present]
            dates = failing.day.min(), min(low, default=None), failing.day.max()
            rows.append((name, *dates, int(days.flag_4.sum()), int(days.present.sum())))
    frame = pd.DataFrame(rows, columns=FAILURES)
    return frame.sort_values("failed", ascending=False, kind="stable", ignore_index=True)


def split_days(delivery: pd.DataFrame, days: Sequence[date]) -> tuple[list[str], list[str]]:
    """Those of `days` that fell short, and the full days nearest to them, to compare them with."""
    daily = delivery[(delivery.days == 1) & delivery.delivered_bytes.notna()]
    # A failed instrument is expected to give nothing, which would make each of its days full.
    expected = daily.expected_bytes.where(daily.expected_bytes > 0).ffill().bfill()
    is_full = 100 * daily.delivered_bytes >= LOSS * expected.fillna(daily.delivered_bytes.median())
    is_full &= daily.delivered_bytes > 0
    full, low = ([it.date() for it in daily.index[chosen]] for chosen in (is_full, ~is_full))
    nearest = sorted(full, key=lambda it: (it > days[-1], abs(it - days[0])))[:_USUAL_DAYS]
    return [str(it) for it in days if it in low], sorted(map(str, nearest))


def find_faults(files: pd.DataFrame, low: Sequence[str], usual: Sequence[str]) -> pd.DataFrame:
    """The files that the `low` days lack or have short, beside the `usual` days.

    Files are of one kind if their names differ only in their digits.
    """
    kinds: dict[str, list[Any]] = {}
    for file in records(files[files.outcome == "counted"]):
        kinds.setdefault(re.sub(r"\d+", "0", file.name), []).append(file)
    rows = [row for own in kinds.values() for row in _compare_kind(own, low, usual)]
    return pd.DataFrame(sorted(rows), columns=FAULTS)


def _compare_kind(
    files: list[Any], low: Sequence[str], usual: Sequence[str]
) -> Iterator[tuple[Any, ...]]:
    if not (models := [it for it in files if it.day in usual]):
        return
    by_day, size = Counter(it.day for it in models), round(median(it.bytes for it in models))
    number = int(median(by_day[it] for it in usual))
    seen = Counter(time for _, time in {(it.day, _read_time(it.name)) for it in models})
    times = sorted(it for it in seen if it and 2 * seen[it] > len(usual))
    for day in low:
        own = [it for it in files if it.day == day]
        if (lacking := number - len(own)) > 0:
            absent = sorted(set(times) - {_read_time(it.name) for it in own})
            when = f", due at {name_some(absent, 4)}" * (len(absent) == lacking)
            yield day, "missing", f"like {models[-1].name}{when}", lacking, 0, lacking * size
        for it in (it for it in own if 100 * it.bytes < LOSS * size):
            yield day, "short", it.name, 1, it.bytes, size


def _read_time(name: str) -> str:
    return f"{found[1]}:{found[2]}" if (found := _TIME.search(name)) else ""
