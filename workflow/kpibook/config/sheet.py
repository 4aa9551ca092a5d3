"""Read a CSV file as people save it from a spreadsheet or type it, keeping line numbers."""

import csv
import difflib
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from bs4.dammit import UnicodeDammit

from kpibook.errors import UserError, raise_all

T = TypeVar("T")

MAX_BYTES = 20 * 2**20
FREE_TEXT = ("note", "cause")
"""As a last column, these may hold the separator with no quote marks."""
_COMMENT = re.compile(r"\s*#(?!(REF!|N/A|NAME\?|VALUE!))")  # Not a spreadsheet's error.
_NAMES = re.compile(r"[A-Za-z]\w*(-\w+){3}|\*|(?=.*\w)[-\w?]*\*[-\w?*]*(?<!\*\*)")
_SEPARATORS = ",;\t|"
_ROW_INSIDE_A_CELL = re.compile(r"\n\s*[\w*?]*[-*][-\w*?]*\s*[,;\t|].*[,;\t|]")


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path}: the file is over the limit of {MAX_BYTES >> 20} MiB.")
    return path.read_bytes()


def sniff(data: bytes) -> UnicodeDammit:
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])


def decode(data: bytes) -> str:
    return (data and sniff(data).unicode_markup) or ""  # `sniff` logs a warning for no bytes.


def format_line(cells: Iterable[object], separator: str) -> str:
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\r\n").writerow(cells)
    return text.getvalue().removesuffix("\r\n")


def suggest(word: str, choices: Collection[str], most: int = 1) -> str:
    """Ask about the nearest choice, if any is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=most)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""


@dataclass(frozen=True)
class Row:
    line: int
    cells: Mapping[str, str]
    note_opening: str | None = None
    """If the note runs on over separators with no quote marks, what stands before the first."""

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


@dataclass
class Sheet:
    """A table's rows by column name. `problems` gathers every fault, each with file and line."""

    source: str
    separator: str = ","
    header_line: int = 1
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Likely typos, which leave the rows readable. They stop a run, but not a packet's reading."""

    def complain(self, line: int, message: str) -> None:
        self.problems.append(f"{self.source}:{line}: {message}")

    def doubt(self, line: int, message: str) -> None:
        self.doubts.append(f"{self.source}:{line}: {message}")

    def require_sound(self) -> None:
        raise_all([*self.problems, *self.doubts])

    def parse(self, row: Row, column: str, parser: Callable[[str], T]) -> T | None:
        """A cell's value. None if the cell is empty, or wrong and complained of."""
        try:
            return parser(row[column]) if row[column] else None
        except ValueError as error:
            self.complain(row.line, f"{column} {row[column][:80]!r} {error}")
            return None

    def name_rows(self, parser: Callable[[str], str], unique: bool) -> Iterator[tuple[str, Row]]:
        """Each row that has a sound refDes, with that refDes. The others are complained of."""
        lines: dict[str, int] = {}
        for row in self.rows:
            if not row["refDes"]:
                self.complain(row.line, "refDes is empty. Fill it in, or delete the row.")
            elif (name := self.parse(row, "refDes", parser)) in lines and unique:
                self.complain(row.line, f"{name} is on line {lines[name]} too. Delete one row.")
            elif name:
                lines[name] = row.line
                yield name, row


def parse_sheet(
    data: bytes,
    source: str,
    required: Sequence[str],
    optional: Sequence[str] | None,
    aliases: Mapping[str, str] | None = None,
) -> Sheet:
    """Parse a table whose header holds `refDes`. With `optional=None` any other column may be."""
    sheet = Sheet(source)
    lines = list(io.StringIO(decode(data), newline=None))
    if (header_place := _find_header(lines)) is None:
        sheet.complain(1, f"no header. Save it as CSV with the columns {', '.join(required)}.")
        return sheet
    start, sheet.separator = header_place
    for number, text in enumerate(lines[:start], 1):
        # Sorting a sheet with its header included puts rows above the header.
        cells = [_clean(cell) for cell in text.split(sheet.separator)]
        if len(cells) > 1 and not _COMMENT.match(text) and any(map(_NAMES.fullmatch, cells)):
            message = f"this row is above the header, on line {start + 1}. Move it down."
            sheet.complain(number, message)
    rows = _split(sheet, lines, start)
    sheet.header_line, header = next(rows, (start + 1, []))
    known = {_fold(name): name for name in [*required, *(optional or ())]}
    known |= {_fold(alias): name for alias, name in (aliases or {}).items()}
    sheet.columns = [known.get(_fold(cell), _clean(cell)) for cell in header]
    while sheet.columns and not sheet.columns[-1]:
        sheet.columns.pop()
    _check_header(sheet, required, optional)
    if not sheet.problems:
        folded = [_fold(cell) for cell in header]
        for line, cells in rows:
            # Two files pasted together repeat the header.
            if _fold(cells[0]) != folded[0] or [_fold(cell) for cell in cells] != folded:
                _add_row(sheet, line, cells)
    return sheet


@lru_cache(maxsize=4096)
def _fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def _clean(cell: str) -> str:
    cell = cell.strip().strip("\u200b\ufeff")
    quoted = len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1]
    return cell[1:-1].strip() if quoted else cell


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    for number, line in enumerate(lines[:50]):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            names = [_fold(cell) for cell in line.split(separator)]
            if "refdes" in names and sum(map(bool, names)) > 1:
                return number, separator
    return None


def _split(sheet: Sheet, lines: list[str], start: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, with the line on which it starts."""
    reader = csv.reader(lines[start:], delimiter=sheet.separator)
    line = start + 1
    try:
        for cells in reader:
            is_comment = cells and _COMMENT.match(cells[0]) and line > start + 1
            if any(_ROW_INSIDE_A_CELL.search(cell) for cell in cells if "\n" in cell):
                sheet.complain(line, "a quote mark is never closed, and hides the rows below it.")
            elif any(_clean(cell) for cell in cells) and not is_comment:
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        sheet.complain(line, f"cannot be read as CSV ({error}). Look for a stray quote mark.")


def _check_header(sheet: Sheet, required: Sequence[str], optional: Sequence[str] | None) -> None:
    line, allowed = sheet.header_line, [*required, *(optional or ())]
    for name in dict.fromkeys(filter(None, sheet.columns)):
        if name in allowed and sheet.columns.count(name) > 1:
            sheet.complain(line, f"the column {name} appears twice. Delete one.")
        elif optional is not None and name not in allowed:
            hint = suggest(name, allowed) or f" The columns are {', '.join(allowed)}."
            sheet.complain(line, f"unknown column '{name[:80]}'.{hint}")
    if not sheet.problems:
        for name in required:
            if name not in sheet.columns:
                sheet.complain(line, f"the column {name} is missing. Add it to the header.")


def _add_row(sheet: Sheet, line: int, cells: list[str]) -> None:
    width = len(sheet.columns)
    while len(cells) > width and not cells[-1].strip():
        cells.pop()
    note_opening = None
    if len(cells) > width and sheet.columns[-1] in FREE_TEXT:
        note_opening = _clean(cells[width - 1])
        cells[width - 1 :] = [sheet.separator.join(cells[width - 1 :])]
    cleaned = [_clean(cell) for cell in cells]
    pairs = list(zip(sheet.columns, cleaned, strict=False))
    if len(cells) > width or any(cell for name, cell in pairs if not name):
        sheet.complain(
            line,
            "a cell has no column name above it. Name the column, or put quote marks round a "
            f"value that holds '{sheet.separator}'.",
        )
    else:
        sheet.rows.append(Row(line, dict(pairs), note_opening))
