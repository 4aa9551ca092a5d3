"""Weekly tables that come without receipts: imported, or placed by hand."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import TypeVar

from kpibook.config.likely_typos import doubt_fractions, doubt_weeks
from kpibook.config.sheet import Row, Sheet, parse_sheet
from kpibook.config.values import DateReader, parse_count, parse_percent, parse_refdes
from kpibook.errors import UserError, raise_all

T = TypeVar("T")
Key = tuple[str, str]
"""A refDes and a week."""


def parse_delivery(
    data: bytes, source: str, placed_on: date | None = None
) -> dict[Key, int | None]:
    """With the date of its report, a table is also searched for slips that leave it well formed."""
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
    """`pct_science` and `pct_climatology`."""
    sheet = parse_sheet(data, source, ["refDes", "week", "pct_science"], ["pct_climatology"])
    rows = index_rows(sheet)
    table = {
        key: (
            _read(sheet, row, "pct_science", parse_percent),
            _read(sheet, row, "pct_climatology", parse_percent),
        )
        for key, row in rows.items()
    }
    _require_sound(sheet, rows, placed_on)
    return table


def _require_sound(sheet: Sheet, rows: dict[Key, Row], placed_on: date | None) -> None:
    if placed_on:
        doubt_weeks(sheet, {week: row.line for (_, week), row in reversed(rows.items())}, placed_on)
        for column in ("pct_science", "pct_climatology"):
            doubt_fractions(sheet, column)
    raise_all([*sheet.problems, *sheet.doubts])


def _read(sheet: Sheet, row: Row, column: str, parser: Callable[[str], T]) -> T | None:
    """Programs write these tables, and some spell a blank."""
    return None if row[column].lower() in ("nan", "na", "n/a") else sheet.parse(row, column, parser)


def index_rows(sheet: Sheet) -> dict[Key, Row]:
    """Key a table's rows by instrument and week, complaining of any that cannot be."""
    parse_week = _week_parser([row["week"] for row in sheet.rows])
    rows: dict[Key, Row] = {}
    for row in sheet.rows:
        refdes = sheet.parse(row, "refDes", parse_refdes)
        week = sheet.parse(row, "week", parse_week)
        if not (row["refDes"] and row["week"]):
            sheet.complain(row.line, "refDes or week is empty. Fill it in, or delete the row.")
        elif refdes and week and (first := rows.setdefault((refdes, week), row)) is not row:
            sheet.complain(row.line, f"{refdes} {week} is on line {first.line} too. Delete one.")
    return rows


def _week_parser(texts: list[str]) -> Callable[[str], str]:
    dates = DateReader(texts)
    labels = {}
    for text in set(texts):
        with suppress(ValueError):
            if (day := dates(text)).weekday() == 0:
                labels[text] = day.isoformat()

    def parse(text: str) -> str:
        if text not in labels:
            raise ValueError(f"is a {dates(text):%A}. A week's label is the Monday after it.")
        return labels[text]

    return parse
