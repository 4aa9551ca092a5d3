"""Weekly tables that come without receipts: imported, or placed by hand."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache
from itertools import pairwise
from typing import TypeVar

from kpibook.config.sheet import Row, Sheet, parse_sheet
from kpibook.config.values import DateReader, is_fraction, parse_count, parse_percent, parse_refdes
from kpibook.errors import UserError

T = TypeVar("T")
Key = tuple[str, str]
"""A refDes and a week."""

MAX_DAYS_AFTER = 28
"""A placed table may end on a week that is not over, but not on one this long after its date."""
MAX_WEEKS_APART = 26


def parse_delivery(
    data: bytes, source: str, placed_on: date | None = None
) -> dict[Key, int | None]:
    """Each week's bytes. Given its report's date, a table is also searched for likely typos."""
    sheet = parse_sheet(data, source, ["refDes", "week", "delivered_bytes"], ["delivered_human"])
    rows = index_rows(sheet)
    table = {key: _read(sheet, row, "delivered_bytes", parse_count) for key, row in rows.items()}
    _require_sound(sheet, rows, placed_on)
    if not table:
        raise UserError(f"{source}: the table has no rows. Fill it in, or delete it.")
    return table


def parse_science(
    data: bytes, source: str, placed_on: date | None = None
) -> dict[Key, tuple[float | None, float | None]]:
    """Each week's `pct_science` and `pct_climatology`."""
    sheet = parse_sheet(data, source, ["refDes", "week", "pct_science"], ["pct_climatology"])
    rows, table = index_rows(sheet), {}
    for key, row in rows.items():
        score = _read(sheet, row, "pct_science", parse_percent)
        table[key] = score, _read(sheet, row, "pct_climatology", parse_percent)
    _require_sound(sheet, rows, placed_on)
    return table


def _read(sheet: Sheet, row: Row, column: str, parser: Callable[[str], T]) -> T | None:
    """Programs write these tables, and some spell a blank."""
    return None if row[column].lower() in ("nan", "na", "n/a") else sheet.parse(row, column, parser)


def index_rows(sheet: Sheet) -> dict[Key, Row]:
    """Key a table's rows by instrument and week, complaining of any that cannot be."""
    dates = DateReader(row["week"] for row in sheet.rows)

    @cache
    def parse_week(text: str) -> str:
        if (day := dates(text)).weekday() != 0:
            raise ValueError(f"is a {day:%A}. A week's label is the Monday after it.")
        return day.isoformat()

    rows: dict[Key, Row] = {}
    for row in sheet.rows:
        refdes = sheet.parse(row, "refDes", parse_refdes)
        week = sheet.parse(row, "week", parse_week)
        if not (row["refDes"] and row["week"]):
            sheet.complain(row.line, "refDes or week is empty. Fill it in, or delete the row.")
        elif refdes and week and (first := rows.setdefault((refdes, week), row)) is not row:
            sheet.complain(row.line, f"{refdes} {week} is on line {first.line} too. Delete one.")
    return rows


def _require_sound(sheet: Sheet, rows: dict[Key, Row], placed_on: date | None) -> None:
    if placed_on:
        _doubt_years(sheet, rows, placed_on)
        for column in ("pct_science", "pct_climatology"):
            filled = [row for row in sheet.rows if re.search("[1-9]", row[column])]
            if filled and all(is_fraction(row[column]) for row in filled):
                sheet.doubt(
                    filled[0].line,
                    f"no {column} is over 1, so these seem to be fractions. Write percentages, as "
                    "95.5 for 0.955, or put % after each.",
                )
    sheet.require_sound()


def _doubt_years(sheet: Sheet, rows: dict[Key, Row], day: date) -> None:
    """A week with a mistyped year still falls on a Monday one time in seven."""
    lines = {date.fromisoformat(week): row.line for (_, week), row in reversed(rows.items())}
    for week in sorted(lines):
        if week - day > timedelta(MAX_DAYS_AFTER):
            message = f"the week {week} is long after the report's date, {day}. Check its year."
            sheet.doubt(lines[week], message)
    for week, following in [] if sheet.doubts else pairwise(sorted(lines)):
        if following - week > timedelta(weeks=MAX_WEEKS_APART):
            message = f"the week {week} is long before the next, {following}. Check both years."
            sheet.doubt(lines[week], message)
