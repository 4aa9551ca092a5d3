"""Workbooks that are odd, large or hostile, read and filled with no report."""

import io
import re
import zipfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest

from kpibook.errors import UserError
from kpibook.extras.funder.book import Book, Place, Result
from kpibook.extras.funder.handover import find_averages, find_rows
from support.earlier_tool import LABELS

SHEET = "xl/worksheets/sheet1.xml"
DAYS = ("2026-07-06", "2026-07-13", "2026-07-20")
B2, C2 = Place("Sheet", 2, 2), Place("Sheet", 2, 3)


def save(cells=(), rows="", change=lambda xml: xml, iso_dates=False):
    """Three weeks in B to D, of which two are dated by formula. `rows` is XML that follows them."""
    book = openpyxl.Workbook(iso_dates=iso_dates)
    book.active.append([None, date(2026, 7, 6), "=B1+7", "=C1+7"])
    for label in LABELS:
        book.active.append([label])
    for address, value in dict(cells).items():
        book.active[address] = value
    book.save(data := io.BytesIO())
    with zipfile.ZipFile(data) as old, zipfile.ZipFile("book.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name).decode().replace("</sheetData>", f"{rows}</sheetData>")
            new.writestr(name, change(xml), zipfile.ZIP_DEFLATED, 1)
    return Path("book.xlsx")


def fill(path):
    """The book with two figures written, and the XML of its copy's sheet."""
    book = Book(path)
    assert tuple(find_rows(book, DAYS[0], DAYS[-1])["technical"].cells) == DAYS
    book.write({B2: 0.5, C2: 1.0})
    return book, zipfile.ZipFile(io.BytesIO(book.encode())).read(SHEET).decode()


def make_strict(xml):
    for kind in ("spreadsheetml", "officeDocument", "drawingml"):
        xml = xml.replace(f"schemas.openxmlformats.org/{kind}/2006", f"purl.oclc.org/ooxml/{kind}")
    return xml.replace("<workbook ", '<workbook conformance="strict" ')


@pytest.mark.parametrize("change", [str, make_strict])
def test_iso_dates_and_a_strict_workbook_are_filled_and_stay_as_they_are(change):
    _, xml = fill(save({"E2": "=AVERAGE(B2:D2)"}, change=change, iso_dates=True))
    assert "<f>AVERAGE(B2:D2)</f><v>0.75</v>" in xml
    assert 't="d"><v>2026-07-06</v>' in xml
    assert ("purl.oclc.org" in xml) == (change is make_strict)


@pytest.mark.parametrize(
    "row",
    [
        '<row r="{0}" s="1" customFormat="1"/>',
        '<row r="{0}"><c r="A{0}" s="1"/><c r="XFD{0}" s="1"></c></row>\n',
    ],
)
def test_formatted_empty_rows_are_copied_and_never_parsed(row, monkeypatch):
    monkeypatch.setattr("kpibook.extras.funder.book.MAX_XML_BYTES", 50_000)
    empty = "".join(row.format(number) for number in range(5, 5000))
    last = '<row r="1048576"><c r="A1048576"><f>B2</f></c></row>'
    _, xml = fill(save(rows=empty + last))
    assert empty + last.replace("</f>", "</f><v>0.5</v>") in xml


@pytest.mark.parametrize("step", [1, -1])
def test_a_long_chain_of_references_leads_to_its_average(step):
    first, *rest = range(10, 610)[::step]
    cells = {f"B{first}": "=B2", **{f"B{row}": f"=B{row - step}" for row in rest}}
    book, _ = fill(
        save(cells | {f"C{rest[-1]}": "=C2", "E2": f"=AVERAGE(B{rest[-1]}:C{rest[-1]})"})
    )
    averages = find_averages(book, find_rows(book, DAYS[0], DAYS[-1]))
    assert book.get(averages[DAYS[:2]]["technical"]) == 0.75


@pytest.mark.parametrize(
    ("formula", "result"),
    [
        ("=AVERAGE(D2:B2)", 0.75),
        ("=AVERAGE(A5:XFD1048576)", Result.UNKNOWN),
        ("=AVERAGE(A5:A2000000000,B2000000000:B5)", Result.UNKNOWN),
        ("=F4+9999", Result.UNKNOWN),
    ],
)
def test_what_is_too_large_to_work_out_is_left_to_the_spreadsheet(formula, result):
    book, _ = fill(save({"E2": formula, "F4": date(9999, 1, 1)}))
    assert book.get(Place("Sheet", 2, 5)) == result


@pytest.mark.parametrize(
    ("cells", "rows", "message"),
    [
        (
            {"F5": "=G5", "G5": "=AVERAGE(E5:F5)"},
            "",
            "circular reference, through Sheet!F5, Sheet!G5",
        ),
        ({}, '<row r="2000000000"><c r="A2000000000"><v>1</v></c></row>', "row 2,000,000,000"),
        ({f"A{n}": "=SUM(B1:B10000)" for n in range(5, 206)}, "", "2,000,000 references"),
        ({f"A{n}": "x" * 32_000 for n in range(5, 68)}, "", "2,000,000 characters"),
    ],
    ids=["circle", "row", "references", "text"],
)
def test_a_workbook_past_a_limit_gets_one_message(cells, rows, message):
    with pytest.raises(UserError, match=f"^book.xlsx.*{re.escape(message)}"):
        Book(save(cells, rows))


@pytest.mark.parametrize("limit", ["MAX_XML_BYTES", "MAX_UNPACKED_BYTES"])
def test_a_workbook_that_unpacks_to_too_much_is_refused(limit, monkeypatch):
    monkeypatch.setattr(f"kpibook.extras.funder.book.{limit}", 2**20)
    with pytest.raises(UserError, match=r"book\.xlsx is over the limit .*\b1 MiB"):
        Book(save(rows="<row><c><v>1</v></c></row>" * 50_000))


def test_a_part_that_only_the_copy_needs_may_be_damaged_too():
    path = save(change=lambda xml: xml.replace('Target="xl/workbook.xml"', ""))
    with pytest.raises(UserError, match="cannot be read as an Excel workbook"):
        fill(path)
