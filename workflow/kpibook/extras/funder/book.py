"""A workbook's cells, and as much of its arithmetic as lies between a figure and its averages.

That is a reference, a date plus some days, and AVERAGE. Any other formula is left to the
spreadsheet program: its saved result holds until something that it rests on changes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from openpyxl.formula import Tokenizer
from openpyxl.utils import range_boundaries

from kpibook.config.sheet import read_bytes
from kpibook.errors import UserError, name_some
from kpibook.extras.funder.parts import SHRINK, Place, read_cells, read_parts, reading

MAX_FORMULA_CELLS = 10_000
"""A formula that refers to more cells is left to the spreadsheet program."""
MAX_REFERENCES = 2_000_000
"""To cells, by all the other formulas together."""
_AREA = re.compile(
    r"(?:'((?:[^']|'')+)'!|([^!']+)!)?(\$?[A-Z]{1,3}\$?\d+(?::\$?[A-Z]{1,3}\$?\d+)?)"
)


class Area(NamedTuple):
    first: Place
    last: Place

    @property
    def size(self) -> int:
        first, last = self
        return (last.row - first.row + 1) * (last.column - first.column + 1)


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
        with reading(path):
            self.parts = read_parts(path, self.data)
            typed, saved = read_cells(path, self.parts)
            self.formulas = {
                place: _parse(place.sheet, cell.value)
                for place, cell in typed.items()
                if cell.data_type == "f"
            }
        if sum(area.size for it in self.formulas.values() for area in it.areas) > MAX_REFERENCES:
            raise UserError(
                f"{path} is over the limit of {MAX_REFERENCES:,} references to cells. {SHRINK}"
            )
        self.places = list(typed)
        """Those that are not empty."""
        self.order = self._sort_formulas()
        """The places of the formulas, each after those that it is worked out from."""
        self._saved = {place: cell.value for place, cell in saved.items()}
        self._errors = {place for place, cell in saved.items() if cell.data_type == "e"}
        self._results: dict[Place, Any] = {}
        self.written: dict[Place, float] = {}
        self.stale: set[Place] = set()
        """The formulas whose saved results no longer hold."""
        self.write({})

    def _sort_formulas(self) -> list[Place]:
        operands = {
            place: [it for it in self.list_places(formula) if it in self.formulas]
            if formula.kind != "other"
            else []
            for place, formula in self.formulas.items()
        }
        try:
            return list(TopologicalSorter(operands).static_order())
        except CycleError as error:
            circle = name_some([str(it) for it in error.args[1][:-1]])
            raise UserError(
                f"{self.path} has a circular reference, through {circle}. Correct it in a copy, "
                "and give that."
            ) from None

    def write(self, values: Mapping[Place, float]) -> None:
        """These take the place of any that were written before."""
        self.written, self.stale = dict(values), self._find_stale(values) if values else set()
        for place in self.order:
            try:
                self._results[place] = self._compute(place, self.formulas[place])
            except OverflowError:  # Such as a date after the year 9999.
                self._results[place] = Result.UNKNOWN

    def _find_stale(self, values: Mapping[Place, float]) -> set[Place]:
        dependents: dict[Place, list[Place]] = defaultdict(list)
        for place, formula in self.formulas.items():
            for operand in self.list_places(formula):
                if operand in self.formulas or operand in values:
                    dependents[operand].append(place)
        stale = {place for place, formula in self.formulas.items() if not formula.is_traced}
        changed = {*values, *stale}
        while changed:
            changed = {it for place in changed for it in dependents[place]} - stale
            stale |= changed
        return stale

    def get(self, place: Place) -> Any:
        """What a cell shows. None is an empty one."""
        if place in self.formulas:
            return self._results[place]
        return self.written.get(place, self._saved.get(place))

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


def _parse(sheet: str, formula: Any) -> Formula:
    text = formula if isinstance(formula, str) else "=?"  # A data table has no text.
    tokens = [it for it in Tokenizer(text).items if it.type != "WHITE-SPACE"]
    found = [_AREA.fullmatch(it.value) for it in tokens if it.subtype == "RANGE"]
    areas = [_read_area(sheet, it) for it in found if it]
    shape = "".join("@" if it.subtype == "RANGE" else it.value.upper() for it in tokens)
    cells = sum(area.size for area in areas)
    is_known = len(areas) == len(found) and not re.search(r"INDIRECT\(|OFFSET\(", shape)
    if not is_known or cells > MAX_FORMULA_CELLS:
        return Formula("other", [], is_traced=False)
    if (copy := re.fullmatch(r"\+?@([-+]\d{1,4})?", shape)) and cells == 1:
        return Formula("copy", areas, int(copy[1] or 0))
    has_average = "AVERAGE(" in shape
    is_average = has_average and re.fullmatch(r"AVERAGE\(@(,@)*\)", shape)
    return Formula("average" if is_average else "other", areas, has_average=has_average)


def _read_area(own_sheet: str, match: re.Match[str]) -> Area:
    sheet = (match[1] or "").replace("''", "'") or match[2] or own_sheet
    left, top, right, bottom = range_boundaries(match[3].replace("$", ""))
    (top, bottom), (left, right) = sorted([top, bottom]), sorted([left, right])
    return Area(Place(sheet, top, left), Place(sheet, bottom, right))
