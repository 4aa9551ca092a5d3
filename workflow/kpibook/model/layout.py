"""How the raw archive is laid out: its dates, folders and listed sizes.

In the two lists, `%Y`, `%m`, `%d` and `%j` stand for the year, month, day and day of the year. A
report records both lists, so an older packet still replays after one of them has grown.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from fractions import Fraction
from functools import cache

from kpibook.weeks import DAY, shift_month

DATE_STAMPS = ("%Y%m%dT", "%Y-%m-%dT", "%Y%m%d-T")
"""The ways in which a file's name may spell its day."""
DATED_FOLDERS = ("%Y/", "%Y/%m/", "%Y/%m/%d/")
"""The folders below an instrument's own that stand for a year, a month or a day."""
SIZE = re.compile(r"(\d{1,15}(?:\.\d)?)([KMGT]?)")
_DIGITS = {"%Y": 4, "%m": 2, "%d": 2, "%j": 3}


@cache
def _compile(*forms: str) -> re.Pattern[str]:
    pattern = "|".join(map(re.escape, forms)) or "(?!)"
    for field, digits in _DIGITS.items():
        pattern = pattern.replace(field, r"\d" * digits)
    return re.compile(pattern, re.ASCII)


def list_days(names: Iterable[str], stamps: tuple[str, ...] = DATE_STAMPS) -> list[str]:
    """The first date in each file's name. It is empty if there is none, or if it is impossible."""
    days, opening, day, search = [], "", "", _compile(*stamps).search
    for name in names:
        # Most names start as the one before did, up to the end of its date.
        if not (opening and name.startswith(opening)):
            match = search(name)
            opening, day = (name[: match.end()], _read_day(match[0], stamps)) if match else ("", "")
        days.append(day)
    return days


@cache
def _read_day(text: str, stamps: tuple[str, ...]) -> str:
    for stamp in stamps:
        with suppress(ValueError):
            return datetime.strptime(text, stamp).date().isoformat()
    return ""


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
    """Whether a folder in an instrument's own is dated, as those of its years are."""
    return folder_days(folder) is not None


@cache
def folder_days(folder: str, forms: tuple[str, ...] = DATED_FOLDERS) -> tuple[date, date] | None:
    """The days `[first, stop)` that a dated folder, and whatever lies below it, stand for.

    The instrument's own folder, "", stands for all days. None marks a folder that is off the
    layout above the level of months, and is not crawled.
    """
    if not folder:
        return date.min, date.max
    for form in sorted(forms, key=len, reverse=True):
        if match := _compile(form).match(folder):
            with suppress(ValueError, OverflowError):
                first = datetime.strptime(match[0], form).date()
                if "%d" in form or "%j" in form:
                    return first, first + DAY
                if "%m" in form or match[0] == folder:
                    return first, shift_month(first, 1 if "%m" in form else 12)
    return None
