"""The files that an instrument's low days lack, found by comparing them with its full days."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import pandas as pd

from kpibook.errors import UserError, name_some
from kpibook.model.tables import records
from kpibook.scoring.cells import LOSS
from kpibook.scoring.means import LOW
from kpibook.weeks import Window, week_of

_COLUMNS = ["day", "problem", "name", "files", "bytes", "usual_bytes"]
_USUAL_DAYS = 7
_TIME = re.compile(r"(?<=[\d-]T)(\d\d):?(\d\d)")


def find_missing_files(
    daily: pd.DataFrame, week: str, list_files: Callable[[list[str]], pd.DataFrame]
) -> pd.DataFrame:
    """The files that are missing or short in a week.

    `daily` has the bytes delivered and expected on each day that is known, and `list_files` gives
    the instrument's files in some weeks.
    """
    days = Window.of([week]).days
    # A failed instrument is expected to give nothing, which would make each of its days full.
    expected = daily.expected_bytes.where(daily.expected_bytes > 0).ffill().bfill()
    shares = 100 * daily.delivered_bytes / expected.fillna(daily.delivered_bytes.median())
    shares = shares.fillna(0).set_axis(pd.DatetimeIndex(daily.index).date)
    low = [str(when) for when in shares.index[shares < LOSS] if when in days]
    # In a slow decline, the nearest days that are not low are nearly as short.
    full = shares[shares >= (LOW if (shares >= LOW).any() else LOSS)]
    nearest = sorted(full.index, key=lambda when: (when > days[-1], abs(when - days[0])))
    if not (usual := sorted(map(str, nearest := nearest[:_USUAL_DAYS]))) and low:
        raise UserError("It has no full day to compare with, so its usual files are not known.")
    floor = LOSS / min(full[nearest].median(), 100)
    files = list_files([week, *map(week_of, usual)]).query("outcome == 'counted'")
    kinds = files.groupby(files.name.replace(r"\d+", "0", regex=True))
    faults = (row for _, kind in kinds for row in _compare_kind(records(kind), low, usual, floor))
    return pd.DataFrame(sorted(faults), columns=_COLUMNS)


def _compare_kind(
    files: list[Any], low: list[str], usual: list[str], floor: float
) -> Iterator[tuple[Any, ...]]:
    """The files of one kind that the `low` days lack, or have under `floor` of the usual size."""
    if not (models := [file for file in files if file.day in usual]):
        return
    by_day, size = Counter(file.day for file in models), round(median(f.bytes for f in models))
    number = int(median(by_day[day] for day in usual))
    seen = Counter(time for _, time in {(file.day, _read_time(file.name)) for file in models})
    times = {time for time in seen if time and 2 * seen[time] > len(usual)}
    for day in low:
        present = [file for file in files if file.day == day]
        if (lacking := number - len(present)) > 0:
            absent = sorted(times - {_read_time(file.name) for file in present})
            when = f", due at {name_some(absent, 4)}" if len(absent) == lacking else ""
            yield day, "missing", f"like {models[-1].name}{when}", lacking, 0, lacking * size
        for file in present:
            if file.bytes < floor * size:
                yield day, "short", file.name, 1, file.bytes, size


def _read_time(name: str) -> str:
    return f"{match[1]}:{match[2]}" if (match := _TIME.search(name)) else ""
