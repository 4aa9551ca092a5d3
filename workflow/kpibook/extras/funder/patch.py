"""Save a workbook by changing only the XML of the cells that changed.

A library that reads a workbook and writes it anew drops what it does not know, such as charts and
the saved result of every formula.
"""

import io
import posixpath
import re
import uuid
import zipfile
from collections import defaultdict
from typing import Any
from xml.dom.minidom import Document, Element, parseString

from openpyxl.utils import coordinate_to_tuple

from kpibook.errors import UserError
from kpibook.extras.funder.book import Book, Result, is_number
from kpibook.extras.funder.parts import Place, reading, replace_empty_rows


def encode_book(book: Book) -> bytes:
    """Each formula that rests on a new figure gets its new result, since a preview shows that."""
    if not book.written:
        return book.data
    changed: dict[str, list[Place]] = defaultdict(list)
    for place in sorted({*book.written, *book.stale}):
        changed[place.sheet].append(place)
    parts = dict(book.parts)
    with reading(book.path):
        main = next(it for it in _follow(parts, "").values() if it.endswith("workbook.xml"))
        workbook, targets = parseString(parts[main]), _follow(parts, main)
        for sheet in _find(workbook, "sheet"):
            if places := changed.get(sheet.getAttribute("name")):
                keys = (it for name, it in sheet.attributes.items() if name.endswith(":id"))
                name = targets[next(keys)]
                parts[name] = _patch_sheet(parts[name], book, places)
        for settings in _find(workbook, "calcPr"):
            settings.setAttribute("fullCalcOnLoad", "1")
        parts[main] = workbook.toxml("UTF-8", True)
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def _patch_sheet(xml: bytes, book: Book, places: list[Place]) -> bytes:
    """Empty rows are slow to parse, so a marker stands for each run of them meanwhile."""
    marker, runs = uuid.uuid4().hex.encode(), list[bytes]()

    def set_aside(run: re.Match[bytes]) -> bytes:
        runs.append(run[0])
        return marker

    sheet = parseString(replace_empty_rows(xml, set_aside))
    _write_cells(sheet, book, places)
    pieces = sheet.toxml("UTF-8", True).split(marker)
    return b"".join(it for pair in zip(pieces, [*runs, b""], strict=True) for it in pair)


def _find(parent: Document | Element, tag: str) -> list[Element]:
    return list(parent.getElementsByTagNameNS("*", tag))


def _follow(parts: dict[str, bytes], part: str) -> dict[str, str]:
    """The parts that a part refers to, by id."""
    folder, name = posixpath.split(part)
    links = parseString(parts[posixpath.join(folder, "_rels", f"{name}.rels")])
    return {
        it.getAttribute("Id"): posixpath.normpath(
            posixpath.join("/", folder, it.getAttribute("Target"))
        )[1:]
        for it in _find(links, "Relationship")
    }


def _write_cells(sheet: Document, book: Book, places: list[Place]) -> None:
    rows = {it.getAttribute("r"): it for it in _find(sheet, "row")}
    cells = {it.getAttribute("r"): it for it in _find(sheet, "c")}
    if "" in rows or "" in cells:
        raise UserError(
            f"{book.path} does not name its cells. Open it in Excel, and save it again."
        )
    for place in places:
        cell = cells.get(place.address) or _insert_cell(sheet, rows[str(place.row)], place)
        _set_value(sheet, cell, book.get(place))


def _insert_cell(sheet: Document, row: Element, place: Place) -> Element:
    """It takes the format of its row, or else that of the cell before it."""
    cells = {coordinate_to_tuple(it.getAttribute("r"))[1]: it for it in _find(row, "c")}
    before = cells[max(it for it in cells if it < place.column)]
    cell = sheet.createElementNS(before.namespaceURI, before.tagName)
    cell.setAttribute("r", place.address)
    if style := row.getAttribute("s") or before.getAttribute("s"):
        cell.setAttribute("s", style)
    row.insertBefore(cell, cells.get(min((it for it in cells if it > place.column), default=0)))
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
