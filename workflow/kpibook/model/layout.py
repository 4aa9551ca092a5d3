"""What a listed size and a folder's name stand for."""

import re
from datetime import date
from fractions import Fraction
from functools import cache

from kpibook.weeks import DAY, shift_month

SIZE = re.compile(r"(\d{1,15}(?:\.\d)?)([KMGT]?)")
_DATED = re.compile(r"(\d{4})/(?:(\d\d)/(?:(\d\d)/)?)?")


@cache
def size_range(listed: str) -> tuple[int, int, int]:
    """The bytes that a listed size counts as, and the least and most that Apache rounds to it."""
    match = SIZE.fullmatch(listed)
    if not match:
        raise ValueError(f"'{listed}' is not a listed size")
    number, unit = Fraction(match[1]), 1024 ** ("KMGT".find(match[2]) + 1 if match[2] else 0)
    if unit == 1:
        return int(number), int(number), int(number)
    below, above = ("0.05", "0.0508") if "." in listed else ("0.5", "0.5")
    low, high = (number - Fraction(below)) * unit, (number + Fraction(above)) * unit
    return int(number * unit), max(0, int(low)), int(high)


def is_year(folder: str) -> bool:
    return len(folder) == len("YYYY/") and folder_days(folder) is not None


@cache
def folder_days(folder: str) -> tuple[date, date] | None:
    """The days `[first, stop)` that `YYYY/[MM/[DD/]]` and what lies below it stand for.

    The instrument's own folder, "", stands for all days. None marks a folder that is off this
    layout above the level of months, and is not crawled.
    """
    if not folder:
        return date.min, date.max
    match = _DATED.match(folder)
    if not match or (not match[2] and match.end() < len(folder)):
        return None
    try:
        first = date(int(match[1]), int(match[2] or 1), 1)
        stop = shift_month(first, 1 if match[2] else 12)
    except ValueError:
        return None
    if match[3] and first <= (day := first + (int(match[3]) - 1) * DAY) < stop:
        return day, day + DAY
    return first, stop
