"""A workbook's cells, and as much of its arithmetic as lies between a figure and its averages.

That is a reference, a date plus some days, and AVERAGE. Any other formula is left to the
spreadsheet program: its saved result holds until something that it rests on changes.
"""

import io
import posixpath
import re
import uuid
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from enum import Enum
from graphlib import CycleError, TopologicalSorter
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple
from xml.dom.minidom import Document, Element, parseString

import openpyxl
from openpyxl.formula import Tokenizer
from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries
from openpyxl.worksheet._reader import WorkSheetParser

from kpibook.config.sheet import read_bytes
from kpibook.errors import UserError, name_some
from kpibook.record.zips import read_entries

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_XML_BYTES = 20 * 2**20
"""The limit on all XML but the empty rows."""
MAX_CHARACTERS = 2_000_000
"""The limit on text and formulas, which a file can hold once and repeat in any number of cells."""
MAX_FORMULA_CELLS = 10_000
"""A formula that refers to more cells is left to the spreadsheet program."""
MAX_REFERENCES = 2_000_000
"""The limit on the cells that all the other formulas refer to."""
LAST_ROW, LAST_COLUMN = 1_048_576, 16_384
"""Excel's own limits."""

_EMPTY_CELL = rb"<(?:\w+:)?c [^<>]*(?:/>|></(?:\w+:)?c>)\s*"
_EMPTY_ROW = rb"<(?:\w+:)?row r=[^<>]*(?:/>|>\s*(?:%b){0,16384}</(?:\w+:)?row>)\s*" % _EMPTY_CELL
_EMPTY_ROWS = re.compile(rb"(%b(?:%b){0,99})" % (_EMPTY_ROW, _EMPTY_ROW))
"""A run of rows that hold only formats. A sheet may have a million such rows."""
_MAX_RUNS = 100_000
"""With the counts in the patterns, this bounds the memory that a search for empty rows takes."""
_STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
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


class Result(Enum):
    UNKNOWN = "a result that kpibook cannot work out"
    NO_NUMBERS = "#DIV/0!"


class Formula(NamedTuple):
    kind: str
    """`copy`, `average` or `other`."""
    areas: list[tuple[str, range, range]]
    """The sheet, rows and columns of each reference."""
    plus: int = 0
    has_average: bool = False
    """Whether AVERAGE is in the formula, also inside another function."""
    is_traced: bool = True
    """Whether `areas` are all that it rests on. A defined name could stand for any cell."""

    @property
    def size(self) -> int:
        return sum(len(rows) * len(columns) for _, rows, columns in self.areas)

    def list_places(self) -> list[Place]:
        return [Place(sheet, *cell) for sheet, *spans in self.areas for cell in product(*spans)]


class Book:
    def __init__(self, path: Path) -> None:
        self.path, self.data = path, read_bytes(path)
        with _reading(path):
            if not self.data.startswith(b"PK"):  # Such as an .xls file, or one with a password.
                raise zipfile.BadZipFile
            entries = read_entries(io.BytesIO(self.data), path, MAX_UNPACKED_BYTES)
            self._parts = {entry.filename: content for entry, content in entries}
            workbook = _open_simplified(path, self._parts)
            typed, saved = (list(_list_cells(path, workbook, flag)) for flag in (False, True))
            self.formulas = {
                place: _parse(place.sheet, text) for place, text, kind in typed if kind == "f"
            }
        if sum(formula.size for formula in self.formulas.values()) > MAX_REFERENCES:
            raise _over_limit(path, f"{MAX_REFERENCES:,} references to cells")
        self.places = [place for place, _, _ in typed]
        """The places of the cells that are not empty."""
        self.saved: dict[Place, Any] = {place: value for place, value, _ in saved}
        """What each cell showed in the file."""
        self.order = self._sort_formulas()
        """The places of the formulas, each after those that it is worked out from."""
        self._errors = {place for place, _, kind in saved if kind == "e"}
        self.write({})

    def _sort_formulas(self) -> list[Place]:
        sorter = TopologicalSorter[Place]()
        for place, formula in self.formulas.items():
            operands = [] if formula.kind == "other" else formula.list_places()
            sorter.add(place, *(operand for operand in operands if operand in self.formulas))
        try:
            return list(sorter.static_order())
        except CycleError as error:
            circle = name_some(list(map(str, error.args[1][:-1])))
            mend = "Correct it in a copy, and give that."
            raise UserError(
                f"{self.path} has a circular reference, through {circle}. {mend}"
            ) from None

    def write(self, values: Mapping[Place, float]) -> None:
        """Type values into cells, in place of any that were written before."""
        self._stale = self._find_stale(values) if values else set()
        self._changed, self._shown = {*values, *self._stale}, self.saved | dict(values)
        for place in self.order:
            try:
                self._shown[place] = self._compute(place, self.formulas[place])
            except OverflowError:  # Such as a date after the year 9999.
                self._shown[place] = Result.UNKNOWN

    def _find_stale(self, values: Mapping[Place, float]) -> set[Place]:
        """The formulas whose saved results no longer hold."""
        dependents: dict[Place, list[Place]] = defaultdict(list)
        for place, formula in self.formulas.items():
            for operand in formula.list_places():
                if operand in self.formulas or operand in values:
                    dependents[operand].append(place)
        stale = {place for place, formula in self.formulas.items() if not formula.is_traced}
        changed = {*values, *stale}
        while changed:
            changed = {dependent for place in changed for dependent in dependents[place]} - stale
            stale |= changed
        return stale

    def get(self, place: Place) -> Any:
        """What a cell shows. None is an empty one."""
        return self._shown.get(place)

    def _compute(self, place: Place, formula: Formula) -> Any:
        if formula.kind == "other":
            return Result.UNKNOWN if place in self._stale else self.saved.get(place, Result.UNKNOWN)
        values = list(map(self._get_operand, formula.list_places()))
        if failed := [value for value in values if isinstance(value, Result)]:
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

    def encode(self) -> bytes:
        """The file with only the XML of the changed cells changed, and their formulas' results.

        A preview shows the saved results. A library that wrote the workbook anew would drop those,
        and all else that it does not know, such as charts.
        """
        if not self._changed:
            return self.data
        parts = dict(self._parts)
        with _reading(self.path):
            main = next(
                name for name in _follow(parts, "").values() if name.endswith("workbook.xml")
            )
            workbook, targets = parseString(parts[main]), _follow(parts, main)
            for sheet in _find(workbook, "sheet"):
                title = sheet.getAttribute("name")
                if places := sorted(place for place in self._changed if place.sheet == title):
                    keys = (key for name, key in sheet.attributes.items() if name.endswith(":id"))
                    name = targets[next(keys)]
                    parts[name] = self._patch_sheet(parts[name], places)
            for settings in _find(workbook, "calcPr"):
                settings.setAttribute("fullCalcOnLoad", "1")
            parts[main] = workbook.toxml("UTF-8", True)
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            for name, content in parts.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return data.getvalue()

    def _patch_sheet(self, xml: bytes, places: list[Place]) -> bytes:
        """Empty rows are slow to parse, so a marker stands for each run of them meanwhile."""
        marker, pieces = uuid.uuid4().hex.encode(), _EMPTY_ROWS.split(xml, _MAX_RUNS)
        sheet = parseString(marker.join(pieces[::2]))
        rows = {row.getAttribute("r"): row for row in _find(sheet, "row")}
        cells = {cell.getAttribute("r"): cell for cell in _find(sheet, "c")}
        if "" in rows or "" in cells:
            mend = "Open it in Excel, and save it again."
            raise UserError(f"{self.path} does not name its cells. {mend}")
        for place in places:
            cell = cells.get(place.address) or _insert_cell(sheet, rows[str(place.row)], place)
            _set_value(sheet, cell, self.get(place))
        pieces[::2] = sheet.toxml("UTF-8", True).split(marker)
        return b"".join(pieces)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """A file that is no workbook can make a reader raise anything. This gives one message."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Of parts that openpyxl would lose.
            yield
    except UserError:
        raise
    except Exception:
        raise UserError(
            f"{path} cannot be read as an Excel workbook. Save it as .xlsx, with no password."
        ) from None


def _over_limit(path: Path, limit: str) -> UserError:
    mend = "Delete the sheets that the figures do not need in a copy, and give that."
    return UserError(f"{path} is over the limit of {limit}. {mend}")


def _open_simplified(path: Path, parts: dict[str, bytes]) -> Any:
    """Give openpyxl a copy with no empty rows, and with ordinary namespaces for Strict ones."""
    size = 0
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            if name.endswith((".xml", ".rels")) and not name.startswith("docProps/"):
                xml = _EMPTY_ROWS.sub(b"", content, _MAX_RUNS)
                if (size := size + len(xml)) > MAX_XML_BYTES:
                    raise _over_limit(path, f"{MAX_XML_BYTES >> 20} MiB of cells and formats")
                ordinary = rb"http://schemas.openxmlformats.org/\1/2006/"
                archive.writestr(name, _STRICT_NAMESPACE.sub(ordinary, xml))
    return openpyxl.load_workbook(copy, read_only=True, keep_links=False)


def _list_cells(path: Path, book: Any, saved: bool) -> Iterator[tuple[Place, Any, str]]:
    """Each cell that is not empty, with its value and type: `f` for a formula, `e` for an error.

    With `saved`, each formula's saved result stands in its place.
    """
    characters = 0
    for sheet in book.worksheets:
        # `iter_rows` wraps this parser, and would make up every row and cell that is not there.
        parser = WorkSheetParser(
            sheet._get_source(), sheet._shared_strings, saved, book.epoch, book._date_formats
        )
        cells = chain.from_iterable(row for _, row in parser.parse())
        for cell in (cell for cell in cells if cell["value"] is not None):
            place, value = Place(sheet.title, cell["row"], cell["column"]), cell["value"]
            if place.row > LAST_ROW or place.column > LAST_COLUMN:
                raise UserError(
                    f"{path}: the sheet '{sheet.title}' has a cell in row {place.row:,}, column "
                    f"{place.column:,}, which is past Excel's last. Get a new copy."
                )
            value = getattr(value, "text", value)  # An array formula is an object.
            characters += len(value) if isinstance(value, str) else 0
            if characters > MAX_CHARACTERS:
                raise _over_limit(path, f"{MAX_CHARACTERS:,} characters of text and formulas")
            if type(value) is date:  # An ISO date with no time of day.
                value = datetime.combine(value, time())
            yield place, value, cell["data_type"]


def _parse(sheet: str, text: Any) -> Formula:
    text = text if isinstance(text, str) else "=?"  # A data table has no text.
    tokens = [token for token in Tokenizer(text).items if token.type != "WHITE-SPACE"]
    matches = [_AREA.fullmatch(token.value) for token in tokens if token.subtype == "RANGE"]
    shape = "".join("@" if token.subtype == "RANGE" else token.value.upper() for token in tokens)
    areas = [_read_area(sheet, match) for match in matches if match]
    formula = Formula("other", areas, has_average="AVERAGE(" in shape)
    if (
        not all(matches)
        or re.search(r"(INDIRECT|OFFSET)\(", shape)
        or formula.size > MAX_FORMULA_CELLS
    ):
        return Formula("other", [], is_traced=False)
    if (copy := re.fullmatch(r"\+?@([-+]\d{1,4})?", shape)) and formula.size == 1:
        return Formula("copy", areas, int(copy[1] or 0))
    is_average = re.fullmatch(r"AVERAGE\(@(,@)*\)", shape)
    return formula._replace(kind="average") if is_average else formula


def _read_area(own_sheet: str, match: re.Match[str]) -> tuple[str, range, range]:
    sheet = (match[1] or "").replace("''", "'") or match[2] or own_sheet
    left, top, right, bottom = range_boundaries(match[3].replace("$", ""))
    (top, bottom), (left, right) = sorted([top, bottom]), sorted([left, right])
    return sheet, range(top, bottom + 1), range(left, right + 1)


def _find(parent: Document | Element, tag: str) -> list[Element]:
    return list(parent.getElementsByTagNameNS("*", tag))


def _follow(parts: dict[str, bytes], part: str) -> dict[str, str]:
    """The parts that a part refers to, by id."""
    folder, name = posixpath.split(part)
    links = parseString(parts[posixpath.join(folder, "_rels", f"{name}.rels")])
    targets = {}
    for link in _find(links, "Relationship"):
        path = posixpath.join("/", folder, link.getAttribute("Target"))
        targets[link.getAttribute("Id")] = posixpath.normpath(path)[1:]
    return targets


def _insert_cell(sheet: Document, row: Element, place: Place) -> Element:
    """A new cell takes the format of its row, or else that of the cell before it."""
    cells = {coordinate_to_tuple(cell.getAttribute("r"))[1]: cell for cell in _find(row, "c")}
    before = cells[max(column for column in cells if column < place.column)]
    cell = sheet.createElementNS(before.namespaceURI, before.tagName)
    cell.setAttribute("r", place.address)
    if style := row.getAttribute("s") or before.getAttribute("s"):
        cell.setAttribute("s", style)
    after = min((column for column in cells if column > place.column), default=0)
    row.insertBefore(cell, cells.get(after))
    return cell


def _set_value(sheet: Document, cell: Element, value: Any) -> None:
    """A formula with no result is one that any spreadsheet program works out on opening."""
    for old in [*_find(cell, "v"), *_find(cell, "is")]:
        cell.removeChild(old)
    if cell.hasAttribute("t"):
        cell.removeAttribute("t")
    if value is Result.NO_NUMBERS:
        cell.setAttribute("t", "e")
    elif not is_number(value):
        return
    saved = sheet.createElementNS(cell.namespaceURI, cell.tagName.removesuffix("c") + "v")
    saved.appendChild(sheet.createTextNode(repr(value) if is_number(value) else value.value))
    cell.insertBefore(saved, next(iter(_find(cell, "extLst")), None))
