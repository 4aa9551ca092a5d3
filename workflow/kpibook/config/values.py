"""Parse one cell as people spell it. Each ValueError finishes the sentence "column 'text' ..."."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

REFDES = re.compile(r"[A-Z0-9]+(-[A-Z0-9]+){3}")
_GLOB = re.compile(r"[-A-Z0-9*?\[\]!]+")
_SIZE = re.compile(r"([\d.,'\s]+?)\s*(?:([KMGT])(?:I?B)?|(B|BYTES?))?", re.IGNORECASE)
_MIDNIGHT = re.compile(r"[T ]\s*(0?0:00(:00(\.0+)?)?|12:00(:00)?\s*AM)\s*(Z|UTC|\+00:?00)?$", re.I)
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})|(\d{4})(\d\d)(\d\d)")
_WORDY = ["%d %b %Y", "%d %b %y", "%b %d %Y", "%Y %b %d", "%a %b %d %Y", "%a %d %b %Y"]
_DASHES = str.maketrans("\u2010\u2011\u2012\u2013\u2014\u2212", "------")


def is_glob(pattern: str) -> bool:
    return any(mark in pattern for mark in "*?[")


@lru_cache(maxsize=4096)
def parse_refdes(text: str) -> str:
    refdes = text.upper().translate(_DASHES)
    if not REFDES.fullmatch(refdes):
        raise ValueError("is malformed. Write SUBSITE-NODE-PORT-CODE.")
    return refdes


def parse_pattern(text: str) -> str:
    """A refDes, or a glob of them."""
    pattern = text.upper().translate(_DASHES)
    if is_glob(pattern) and _GLOB.fullmatch(pattern):
        return pattern
    if re.fullmatch(r"[A-Z0-9]+", pattern):
        raise ValueError(f"is only a part of a refDes. Write all four parts, or *-{pattern}*.")
    return parse_refdes(text)


def parse_number(text: str, separator: str = ",") -> Decimal:
    """A number with a decimal point or comma, and perhaps marks between thousands."""
    digits = re.sub(r"(?<=\d)[\s'](?=\d{3})", "", text.strip())
    lone_mark = r"[1-9]\d{0,2}[.,]\d{3}" if separator == ";" else r"[1-9]\d{0,2},\d{3}"
    if re.fullmatch(lone_mark, digits):
        whole = re.sub("[.,]", "", digits)
        raise ValueError(f"is ambiguous. Write {whole}, or give it four decimals.")
    if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+|\d{1,3}(,\d{3}){2,}", digits):
        digits = digits.replace(",", "")
    elif re.fullmatch(r"\d{1,3}(\.\d{3})+,\d+|\d{1,3}(\.\d{3}){2,}", digits):
        digits = digits.replace(".", "")
    if not re.fullmatch(r"\d{1,16}([.,]\d*)?([eE][+-]?[01]?\d)?|[.,]\d+", digits):
        raise ValueError("is not a number of 0 or more.")
    return Decimal(digits.replace(",", "."))


def parse_count(text: str) -> int:
    """A whole number, in which three digits after a mark can only be thousands."""
    if re.fullmatch(r"\d{1,3}[.,]\d{3}", text):
        return int(re.sub("[.,]", "", text))
    number = parse_number(text)
    if int(number.as_tuple().exponent) > 0:
        raise ValueError("has lost digits to a spreadsheet's rounding. Restore the whole number.")
    if number % 1:
        raise ValueError("is not a whole number.")
    return int(number)


def parse_size(text: str, separator: str = ",") -> int:
    match = _SIZE.fullmatch(text)
    if not match:
        raise ValueError("is not a size. Write a number and a unit, such as 500 MiB.")
    number = parse_number(match[1], separator)
    if number and not (match[2] or match[3]):
        raise ValueError(f"has no unit. Add one, as in {text} MiB.")
    size = int(number * 1024 ** ("KMGT".index(match[2].upper()) + 1 if match[2] else 0))
    if size >= 2**50:
        raise ValueError("is over the limit of 1024 TiB. Check the unit.")
    return size


def parse_percent(text: str) -> float:
    with suppress(ValueError):
        number = parse_number(text.removesuffix("%"))
        if number <= 100:
            return round(float(number), 1)
    raise ValueError("is not a score from 0 to 100.")


def is_fraction(text: str) -> bool:
    """Whether a score may be a spreadsheet's percentage that was saved without its format."""
    with suppress(ValueError):
        return 0 < parse_number(text) <= 1
    return False


class DateReader:
    """Reads one file's dates. Any date that has only one reading settles day or month first."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        dates = [match for text in set(texts) if (match := _YEAR_LAST.fullmatch(_trim(text)))]
        self.day_first = any(12 < int(parts[1]) <= 31 and int(parts[2]) <= 12 for parts in dates)
        self.month_first = any(12 < int(parts[2]) <= 31 and int(parts[1]) <= 12 for parts in dates)
        short = [parts for parts in dates if len(parts[3]) == 2]
        self._year_last = {_separator(parts) for parts in short if not _read_year_first(parts)}
        """The separators of short dates, such as 8/20/26, whose year can only be last."""

    def doubt_year(self, text: str) -> str | None:
        """The complaint about a date such as 26-08-20, if none like it shows where years go."""
        match = _YEAR_LAST.fullmatch(_trim(text))
        other = match and _separator(match) not in self._year_last and _read_year_first(match)
        if not other or other == self(text):
            return None
        return f"could be {other} or {self(text)}. Write it as YYYY-MM-DD."

    def __call__(self, text: str) -> date:
        day = self._read(_trim(text))
        if day is None or not 1990 <= day.year <= 9999:
            raise ValueError("is not a date. Write it as YYYY-MM-DD.")
        return day

    def _read(self, text: str) -> date | None:
        if match := _YEAR_FIRST.fullmatch(text):
            return _make_date(*(int(part) for part in match.groups() if part))
        if match := _YEAR_LAST.fullmatch(text):
            first, second, year = map(int, match.groups())
            year += 2000 if year < 100 else 0
            return self._choose(_make_date(year, second, first), _make_date(year, first, second))
        if re.fullmatch(r"[3-6]\d{4}", text):  # A date cell that lost its format in Excel.
            return date(1899, 12, 30) + timedelta(days=int(text))
        words = " ".join(re.findall(r"\d+|[A-Za-z]+|:", _shorten(text)))
        for form in _WORDY:
            with suppress(ValueError):
                return datetime.strptime(words, form).date()
        return None

    def _choose(self, day_first: date | None, month_first: date | None) -> date | None:
        if day_first is None or month_first is None or day_first == month_first:
            return day_first or month_first
        if self.day_first == self.month_first:
            raise ValueError(f"could be {month_first} or {day_first}. Write it as YYYY-MM-DD.")
        return day_first if self.day_first else month_first


def _trim(text: str) -> str:
    return _MIDNIGHT.sub("", text.translate(_DASHES).lstrip("'")).strip()


def _separator(match: re.Match[str]) -> str:
    return match[0][len(match[1])]


def _read_year_first(match: re.Match[str]) -> date | None:
    is_possible = len(match[1]) == len(match[3]) == 2
    return _make_date(2000 + int(match[1]), int(match[2]), int(match[3])) if is_possible else None


def _shorten(text: str) -> str:
    """Cut names of months and days to three letters, and drop the `th` of `4th`."""
    return re.sub(r"([A-Za-z]{3})[A-Za-z]+", r"\1", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))


def _make_date(*parts: int) -> date | None:
    try:
        return date(*parts)
    except ValueError:
        return None
