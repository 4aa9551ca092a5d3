"""A workbook's cells, and as much of its arithmetic as lies between a figure and its averages.

That is a reference, a date plus some days, and AVERAGE. Any other formula is left to the
spreadsheet program: its saved result holds until something that it rests on changes.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.formula import Tokenizer
from openpyxl.utils import get_column_letter, range_boundaries

from kpibook.errors import UserError
from kpibook.model.sheet import MAX_BYTES, read_bytes

_MOST_UNPACKED = 5 * MAX_BYTES
_AREA = re.compile(
    r"(?:'((?:[^']|'')+)'!|([^!']+)!)?(\$?[A-Z]{1,3}\$?\d+(?::\$?[A-Z]{1,3}\$?\d+)?)"
)


class Place(NamedTuple):
    sheet: str
    row: int
    column: int

    @property
    def address(self) -> str:
        return f"{get_column_letter(self.column)}{self.row}"

    def __str__(self) -> str:
        return f"{self.sheet}!{self.address}"


class Area(NamedTuple):
    first: Place
    last: Place

    def holds(self, place: Place) -> bool:
        first, last = self
        is_inside = (
            first.row <= place.row <= last.row and first.column <= place.column <= last.column
        )
        return place.sheet == first.sheet and is_inside


class Result(Enum):
    UNKNOWN = "a result that kpibook cannot work out"
    NO_NUMBERS = "#DIV/0!"


@dataclass(frozen=True)
class Formula:
    kind: str
    """`copy`, `average` or `other`."""
    areas: list[Area]
    plus: int = 0
    has_average: bool = False
    """Whether AVERAGE is in it, also inside another function."""
    is_traced: bool = True
    """Whether `areas` are all that it rests on. A defined name could stand for any cell."""


class Book:
    def __init__(self, path: Path) -> None:
        self.path, self.data = path, read_bytes(path)
        try:
            with zipfile.ZipFile(io.BytesIO(self.data)) as archive:
                if sum(it.file_size for it in archive.infolist()) > _MOST_UNPACKED:
                    raise UserError(
                        f"{path} unpacks to over {_MOST_UNPACKED >> 20} MiB, the limit."
                    )
            typed, saved = _read_cells(self.data, False), _read_cells(self.data, True)
            self.formulas = {
                place: _parse(place.sheet, cell.value)
                for place, cell in typed.items()
                if cell.data_type == "f"
            }
        except UserError:
            raise
        except Exception:  # A file that is no workbook can make the reader raise anything.
            raise UserError(
                f"{path} cannot be read as an Excel workbook. Save it as .xlsx, with no password."
            ) from None
        self.places = list(typed)
        """Those that are not empty."""
        self._saved = {place: cell.value for place, cell in saved.items()}
        self._errors = {place for place, cell in saved.items() if cell.data_type == "e"}
        self._known: dict[Place, Any] = {}
        self.written: dict[Place, float] = {}
        self.stale: set[Place] = set()
        """The formulas whose saved results no longer hold."""

    def write(self, values: Mapping[Place, float]) -> None:
        """These take the place of any that were written before."""
        self.written, self.stale, self._known, changed = dict(values), set(), {}, set(values)
        while changed:
            changed = {
                place
                for place, formula in self.formulas.items()
                if place not in self.stale
                and (
                    not formula.is_traced
                    or any(it.holds(p) for it in formula.areas for p in changed)
                )
            }
            self.stale |= changed

    def get(self, place: Place) -> Any:
        """What a cell shows. None is an empty one."""
        if place not in self.formulas:
            return self.written.get(place, self._saved.get(place))
        if place not in self._known:
            self._known[place] = Result.UNKNOWN  # So a circle ends.
            self._known[place] = self._compute(place, self.formulas[place])
        return self._known[place]

    def get_saved(self, place: Place) -> Any:
        """What it showed in the file."""
        return self._saved.get(place)

    def list_places(self, formula: Formula) -> Iterator[Place]:
        for first, last in formula.areas:
            for row in range(first.row, last.row + 1):
                yield from (
                    Place(first.sheet, row, it) for it in range(first.column, last.column + 1)
                )

    def _compute(self, place: Place, formula: Formula) -> Any:
        if formula.kind == "other":
            is_saved = place in self._saved and place not in self.stale
            return self._saved[place] if is_saved else Result.UNKNOWN
        places = list(self.list_places(formula))
        values = [self._get_operand(it) for it in places]
        if failed := [it for it in values if isinstance(it, Result)]:
            return failed[0]
        if formula.kind == "average":  # It passes over text and empty cells, but not a copy of one.
            numbers = list(filter(is_number, values))
            return sum(numbers) / len(numbers) if numbers else Result.NO_NUMBERS
        value = 0 if values[0] is None else values[0]
        if formula.plus and isinstance(value, datetime):
            return value + timedelta(days=formula.plus)
        if formula.plus:
            return value + formula.plus if is_number(value) else Result.UNKNOWN
        return value

    def _get_operand(self, place: Place) -> Any:
        value = self.get(place)
        if place in self._errors and isinstance(value, str):
            return Result.NO_NUMBERS if value == Result.NO_NUMBERS.value else Result.UNKNOWN
        return value


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _read_cells(data: bytes, data_only: bool) -> dict[Place, Any]:
    with warnings.catch_warnings(action="ignore"):  # Of parts that it would lose if it saved.
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
        return {
            Place(sheet.title, cell.row, cell.column): cell
            for sheet in book.worksheets
            for row in sheet.iter_rows()
            for cell in row
            if cell.value is not None
        }


def _parse(sheet: str, formula: Any) -> Formula:
    text = formula if isinstance(formula, str) else getattr(formula, "text", None) or "=?"
    tokens = [it for it in Tokenizer(text).items if it.type != "WHITE-SPACE"]
    found = [_AREA.fullmatch(it.value) for it in tokens if it.subtype == "RANGE"]
    areas = [_read_area(sheet, it) for it in found if it]
    shape = "".join("@" if it.subtype == "RANGE" else it.value.upper() for it in tokens)
    if len(areas) < len(found) or re.search(r"INDIRECT\(|OFFSET\(", shape):
        return Formula("other", areas, is_traced=False)
    cells = sum((b.row - a.row + 1) * (b.column - a.column + 1) for a, b in areas)
    if (copy := re.fullmatch(r"\+?@([-+]\d{1,4})?", shape)) and cells == 1:
        return Formula("copy", areas, int(copy[1] or 0))
    has_average = "AVERAGE(" in shape and cells <= 10_000
    is_average = has_average and re.fullmatch(r"AVERAGE\(@(,@)*\)", shape)
    return Formula("average" if is_average else "other", areas, has_average=has_average)


def _read_area(own_sheet: str, match: re.Match[str]) -> Area:
    sheet = (match[1] or "").replace("''", "'") or match[2] or own_sheet
    left, top, right, bottom = range_boundaries(match[3].replace("$", ""))
    return Area(Place(sheet, top, left), Place(sheet, bottom, right))
