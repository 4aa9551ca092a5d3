"""A workbook's ZIP: its parts, and the cells that are not empty, read within limits."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import WorkSheetParser

from kpibook.errors import UserError
from kpibook.record.zips import read_entries

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_XML_BYTES = 20 * 2**20
"""Of all XML but the empty rows."""
MAX_CHARACTERS = 2_000_000
"""Of text and formulas. A file can hold either once, and repeat it in any number of cells."""
LAST_ROW, LAST_COLUMN = 1_048_576, 16_384
"""Excel's own limits."""
SHRINK = "Delete the sheets that the figures do not need in a copy, and give that."

_EMPTY_CELL = rb"<(?:\w+:)?c [^<>]*(?:/>|></(?:\w+:)?c>)\s*"
_EMPTY_ROW = rb"<(?:\w+:)?row r=[^<>]*(?:/>|>\s*(?:%b){0,16384}</(?:\w+:)?row>)\s*" % _EMPTY_CELL
_EMPTY_ROWS = re.compile(rb"%b(?:%b){0,99}" % (_EMPTY_ROW, _EMPTY_ROW))
_MAX_RUNS = 100_000
"""With the counts in the patterns, this bounds the memory that a search for empty rows takes."""
_STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")


class Place(NamedTuple):
    sheet: str
    row: int
    column: int

    @property
    def address(self) -> str:
        return f"{get_column_letter(self.column)}{self.row}"

    def __str__(self) -> str:
        return f"{self.sheet}!{self.address}"


class Cell(NamedTuple):
    value: Any
    data_type: str
    """`f` for a formula, and `e` for an error."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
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


def read_parts(path: Path, data: bytes) -> dict[str, bytes]:
    if not data.startswith(b"PK"):  # Such as an .xls file, or one with a password.
        raise zipfile.BadZipFile
    entries = read_entries(io.BytesIO(data), path, MAX_UNPACKED_BYTES)
    return {entry.filename: content for entry, content in entries}


def replace_empty_rows(xml: bytes, replace: Callable[[re.Match[bytes]], bytes]) -> bytes:
    """Replace each run of rows that hold only formats. A sheet may have a million such rows."""
    return _EMPTY_ROWS.sub(replace, xml, _MAX_RUNS)


def read_cells(path: Path, parts: dict[str, bytes]) -> tuple[dict[Place, Cell], dict[Place, Cell]]:
    """The cells as they were typed, and again with each formula's saved result in its place."""
    book = openpyxl.load_workbook(_simplify(path, parts), read_only=True, keep_links=False)
    return dict(_list_cells(path, book, False)), dict(_list_cells(path, book, True))


def _simplify(path: Path, parts: dict[str, bytes]) -> io.BytesIO:
    """A copy for openpyxl, with no empty rows, and with ordinary namespaces for Strict ones."""
    size = 0
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            if name.endswith((".xml", ".rels")) and not name.startswith("docProps/"):
                xml = replace_empty_rows(content, lambda _: b"")
                if (size := size + len(xml)) > MAX_XML_BYTES:
                    raise UserError(
                        f"{path} is over the limit of {MAX_XML_BYTES >> 20} MiB of cells and "
                        f"formats. {SHRINK}"
                    )
                ordinary = rb"http://schemas.openxmlformats.org/\1/2006/"
                archive.writestr(name, _STRICT_NAMESPACE.sub(ordinary, xml))
    return copy


def _list_cells(path: Path, book: Any, saved: bool) -> Iterator[tuple[Place, Cell]]:
    characters = 0
    for sheet in book.worksheets:
        # `iter_rows` wraps this parser, and would make up every row and cell that is not there.
        parser = WorkSheetParser(
            sheet._get_source(), sheet._shared_strings, saved, book.epoch, book._date_formats
        )
        for cell in (it for _, row in parser.parse() for it in row if it["value"] is not None):
            place, value = Place(sheet.title, cell["row"], cell["column"]), cell["value"]
            if place.row > LAST_ROW or place.column > LAST_COLUMN:
                raise UserError(
                    f"{path}: the sheet '{sheet.title}' has a cell in row {place.row:,}, column "
                    f"{place.column:,}, which is past Excel's last. Get a new copy."
                )
            value = getattr(value, "text", value)  # An array formula is an object.
            characters += len(value) if isinstance(value, str) else 0
            if characters > MAX_CHARACTERS:
                raise UserError(
                    f"{path} is over the limit of {MAX_CHARACTERS:,} characters of text and "
                    f"formulas. {SHRINK}"
                )
            if type(value) is date:  # An ISO date with no time of day.
                value = datetime.combine(value, time())
            yield place, Cell(value, cell["data_type"])
