"""Find the array's three rows by their labels, and their columns by the dates above them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from kpibook.config.values import DateReader
from kpibook.errors import UserError, name_some
from kpibook.extras.funder.book import Book, is_number
from kpibook.extras.funder.parts import Place
from kpibook.model.metrics import FUNDER_METRICS, METRICS

LABELS = {name: METRICS[name].funder_label for name in FUNDER_METRICS}


@dataclass(frozen=True)
class Line:
    """The cells of one metric that people type into."""

    label: Place
    cells: dict[str, Place]
    """By the date of their column."""


def find_lines(book: Book, first_day: str, last_day: str) -> dict[str, Line]:
    """By metric, the row that has columns between these days."""
    dates, lines = _read_dates(book), {}
    texts = {it: _fold(book.get(it)) for it in book.places if it not in book.formulas}
    labels = {it: [p for p, text in texts.items() if text == _fold(LABELS[it])] for it in LABELS}
    if lacking := [f"'{LABELS[it]}'" for it, found in labels.items() if not found]:
        raise UserError(f"{book.path}: no row is labelled {' or '.join(lacking)}. {_MEND}")
    for metric, places in labels.items():
        dated = [line for it in places if (line := _follow(book, it, dates))]
        typed = [it for it in dated if _is_typed(book, it)]
        fitting = [it for it in typed if any(first_day <= day <= last_day for day in it.cells)]
        opening = f"{book.path}: the row '{LABELS[metric]}'"
        if not typed:
            raise UserError(
                f"{opening} ({places[0]}) has no cells to type in under a row of dates. {_MEND}"
            )
        if not fitting:
            days = sorted(day for it in typed for day in it.cells)
            raise UserError(
                f"{opening} has no column dated {first_day} to {last_day}. Its columns run from "
                f"{days[0]} to {days[-1]}. Give the workbook of that programme year."
            )
        if len(fitting) > 1:
            both = name_some([str(it.label) for it in fitting])
            raise UserError(f"{opening} is there more than once, at {both}. Relabel all but one.")
        lines[metric] = fitting[0]
    return lines


_MEND = "Give the funder's KPI workbook, with the layout that the funder sent."


def _is_typed(book: Book, line: Line) -> bool:
    """A row that copies another by formula may have had a cell or two typed over."""
    return 2 * sum(it in book.formulas for it in line.cells.values()) < len(line.cells)


def _fold(value: object) -> str:
    return re.sub(r"[\W_]+", "", value.lower()) if isinstance(value, str) else ""


def _read_dates(book: Book) -> dict[tuple[str, int], dict[int, str]]:
    """By sheet and row, the date in each column that has one."""
    values = {place: book.get(place) for place in book.places}
    read = DateReader(it for it in values.values() if isinstance(it, str))
    dates: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    for place, value in values.items():
        with suppress(ValueError):
            if isinstance(value, datetime):
                dates[place.sheet, place.row][place.column] = str(value.date())
            elif isinstance(value, str) or (is_number(value) and value >= 30_000):
                dates[place.sheet, place.row][place.column] = str(read(str(value)))
    return dates


def _follow(book: Book, label: Place, dates: dict[tuple[str, int], dict[int, str]]) -> Line | None:
    """Its cells run from the label to where the label is repeated, under the nearest dates."""

    def is_own(column: int) -> bool:
        return _fold(book.get(label._replace(column=column))) != _fold(book.get(label))

    above = {
        row: days
        for (sheet, row), days in dates.items()
        if sheet == label.sheet and row < label.row
    }
    last = max((column for days in above.values() for column in days), default=0)
    span = set(takewhile(is_own, range(label.column + 1, last + 1)))
    for row, days in sorted(above.items(), reverse=True):
        if len(columns := [it for it in days if it in span]) > 1:
            cells: dict[str, Place] = {}
            for place in (label._replace(column=it) for it in columns):
                if (first := cells.setdefault(day := days[place.column], place)) != place:
                    raise UserError(
                        f"{book.path}: {first._replace(row=row)} and {place._replace(row=row)} are "
                        f"both dated {day}. Correct one of them."
                    )
            return Line(label, cells)
    return None


def find_averages(book: Book, lines: Mapping[str, Line]) -> dict[tuple[str, ...], dict[str, Place]]:
    """By the dates of the columns that they cover, the cells that show each metric's average.

    If one metric's stands in its own row, the cells of that column are the other metrics' too,
    whatever has been typed over them.
    """
    found: dict[tuple[str, str], dict[str, tuple[Place, list[str]]]] = defaultdict(dict)
    for metric, line in lines.items():
        for place, days in _list_averages(book, line):
            is_in_row = place[:2] == line.label[:2]
            key = (place.sheet, str(place.column)) if is_in_row else (days[0], days[-1])
            found[key][metric] = place, days
            for other, its in lines.items() if is_in_row else ():
                if book.get(beside := its.label._replace(column=place.column)) is not None:
                    found[key].setdefault(other, (beside, []))
    spans: dict[tuple[str, ...], dict[str, Place]] = {}
    for own in found.values():
        days = sorted({day for _, covered in own.values() for day in covered})
        spans.setdefault(tuple(days), {it: own[it][0] for it in lines if it in own})
    return dict(sorted(spans.items()))


def _list_averages(book: Book, line: Line) -> Iterator[tuple[Place, list[str]]]:
    """Each formula with an AVERAGE of this row's cells, or of copies of them, with their dates."""
    days = {place: day for day, place in line.cells.items()}
    for place in book.order:
        formula = book.formulas[place]
        if formula.kind == "copy" and not formula.plus and formula.areas[0].first in days:
            days.setdefault(place, days[formula.areas[0].first])
    for place, formula in book.formulas.items():
        places = list(book.list_places(formula)) if formula.has_average else []
        is_one_row = len({it[:2] for it in places}) == 1
        if is_one_row and (found := sorted(filter(None, map(days.get, places)))):
            yield place, found
