"""Slips that leave a well-formed row, and would move a headline with nobody the wiser."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import pairwise

from kpibook.config.sheet import Row, Sheet
from kpibook.config.values import DateReader, parse_number

MAX_DAYS_AFTER = 28
"""A placed table may end on a week that is not over, but not on one this long after its date."""
MAX_WEEKS_APART = 26

_SCORE = re.compile(r"exclude|(100|\d\d?)(\.\d+)?\s*%?", re.IGNORECASE)
_SIZE = re.compile(r"[\d.,]+\s*([KMGT]i?B?|B)", re.IGNORECASE)
_NAME_AT_END = re.compile(
    r"(\w{8}-\w{5}-\w\w-\w{9}|[-\w][*?][-\w?*\[\]!]*|\*[-\w?*\[\]!]+|]\*|^\*)$"
)


def is_fraction(text: str) -> bool:
    """Whether a score may be a spreadsheet's percentage that was saved without its format."""
    with suppress(ValueError):
        return 0 < parse_number(text) <= 1
    return False


def find_score_slips(row: Row, columns: list[str]) -> Iterator[str]:
    for column in (it for it in columns if is_fraction(row[it])):
        meant = f"{(100 * parse_number(row[column])).normalize():f}"
        yield (
            f"{column} '{row[column]}' may be a spreadsheet's way to save {meant}%. Write "
            f"{meant}{'%' * is_fraction(meant)}, or {row[column]}% if you mean so little."
        )


def find_note_slips(row: Row, separator: str, has_scores: bool) -> Iterator[str]:
    """An unquoted note may hold separators, so it swallows whatever has slid into it."""
    note, opening = row["note"], row.note_opening
    cells = note.split(separator)
    has_slid = opening is not None and (
        not opening or _SCORE.fullmatch(opening) or _SIZE.fullmatch(opening)
    )
    if has_slid or note.startswith(separator) or (has_scores and _SCORE.fullmatch(note)):
        yield (
            f"the note begins {note[:20]!r}, so the row seems to have a {separator!r} too many. "
            "Delete the extra one, or reword the note."
        )
    for place, cell in enumerate(cells[:-1]):
        if _NAME_AT_END.search(cell[-40:].strip(' "')) and _are_values(
            cells[place + 1 : place + 3]
        ):
            yield (
                f"the note holds what seems to be another row, at {cell[-27:].strip()!r}. Start a "
                "new line there, and close any quote mark that is open."
            )
            return


def _are_values(cells: list[str]) -> bool:
    """In a sentence that names an instrument, a space and words follow the comma."""
    fits = [_is_value(cell.strip(' "')[:40]) for cell in cells]
    return all(fits) and len(fits) > 1 if cells[0].startswith(" ") else fits[0]


def _is_value(text: str) -> bool:
    with suppress(ValueError):
        return bool(DateReader(["13/1/2001"])(text))  # Whether day or month is first is no matter.
    is_word = text.lower() in ("", "failed", "reduced")
    return is_word or bool(_SCORE.fullmatch(text) or _SIZE.fullmatch(text))


def doubt_weeks(sheet: Sheet, lines: dict[str, int], day: date) -> None:
    """`lines` has each week's first line. A mistyped year falls on a Monday one time in seven."""
    weeks = sorted(map(date.fromisoformat, lines))
    for week in (it for it in weeks if it - day > timedelta(MAX_DAYS_AFTER)):
        message = f"the week {week} is long after the report's date, {day}. Check its year."
        sheet.doubt(lines[str(week)], message)
    for week, following in [] if sheet.doubts else pairwise(weeks):
        if following - week > timedelta(weeks=MAX_WEEKS_APART):
            message = f"the week {week} is long before the next, {following}. Check both years."
            sheet.doubt(lines[str(week)], message)


def doubt_fractions(sheet: Sheet, column: str) -> None:
    filled = [row for row in sheet.rows if re.search("[1-9]", row[column])]
    if filled and all(is_fraction(row[column]) for row in filled):
        sheet.doubt(
            filled[0].line,
            f"no {column} is over 1, so these seem to be fractions. Write percentages, as 95.5 "
            "for 0.955, or put % after each.",
        )
