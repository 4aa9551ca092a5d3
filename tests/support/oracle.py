"""C2's counts the slow and obvious way: whole arrays, one record at a time."""

from collections import Counter
from datetime import date, timedelta

import numpy as np


def _result(value):
    try:
        number = float(value)
    except ValueError:
        return None
    return int(number) if number in (1, 2, 3, 4, 9) else None


def _digit(value, place):
    text = "" if str(value).startswith("25") else str(value)
    return int(text[place]) if text[place : place + 1] in list("12349") else None


def count_gross_range(time, executed, results, place, first, stop):
    """Counts by (day, flag), with None for no flag, and repeated timestamps by day."""
    last_row, repeats = {}, Counter()
    for row, second in enumerate(time.tolist()):
        if second == second:
            day = date(1900, 1, 1) + timedelta(days=second // 86400)
            if first <= day < stop:
                repeats[str(day)] += second in last_row
                last_row[second] = str(day), row
    counts = Counter()
    for day, row in last_row.values():
        digits, aggregates = (
            None if flags is None else np.ravel(flags[row]) for flags in (executed, results)
        )
        for bin in range(len(aggregates if digits is None else digits)):
            flag = None if digits is None else _digit(digits[bin], place)
            is_cut_fill = flag == 2 and executed.dtype == "U1" and aggregates is not None
            if is_cut_fill and _result(aggregates[bin]) is None:
                flag = None
            if flag is None and aggregates is not None:
                flag = _result(aggregates[bin])
            counts[day, flag] += 1
    return counts, +repeats
