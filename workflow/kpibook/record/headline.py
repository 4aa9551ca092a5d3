"""Check that a packet's page, note and workbook carry the headline of its tables, and its marks.

Nothing is drawn here, so the words and the layout of those files are free to change.
"""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from kpibook import older_formats
from kpibook.errors import UserError, raise_all
from kpibook.model.metrics import FIRST_METRICS, METRICS
from kpibook.model.workspace import NOTE, PAGE, WORKBOOK
from kpibook.record.document import INCOMPLETE, PARTIAL, SYNTHETIC
from kpibook.record.report import Report
from kpibook.record.zips import read_entries

_PERCENT = re.compile(r"[\d.]*\d%")
_MAX_CELLS = 5_000_000
"""The most cells from A1 to a sheet's last one. openpyxl makes an object even of an empty one."""


def check_headline(report: Report) -> list[str]:
    """Raise a UserError that names what a file lacks, or say what was checked."""
    document, note = report.document, report.read(NOTE).decode("utf-8", "replace")
    figures = {
        METRICS[metric].title: f"{headline.reported:.1f}%"
        for metric, headline in document.headline.items()
        if headline.reported is not None
    }
    page, cells = LexborHTMLParser(report.read(PAGE)), read_workbook(report.read(WORKBOOK))
    page.strip_tags(["script", "style"])
    for hidden in page.css("[hidden]")[::-1]:
        hidden.decompose()
    texts = {PAGE: page.text(), WORKBOOK: " ".join(str(cell.value) for cell in cells)}
    problems = [*_check_page(page, list(figures.values())), *_check_workbook(report, cells)]
    # An imported report may hold the team's own note, which cannot know the revision.
    if document.origin != "imported" or document.revision in note:
        texts[NOTE] = note
        problems += _check_note(note, figures)
    labels = {mark.label for mark in document.marks} & {SYNTHETIC.label, INCOMPLETE, PARTIAL}
    for name, text in texts.items():
        lacking = sorted(label for label in labels if f"{label}:" not in text)
        problems += [f"data/{name} lacks the mark {label!r}" for label in lacking]
    raise_all(problems)
    files = "page, the note and the workbook" if NOTE in texts else "page and the workbook"
    checked = f"The {files} carry that headline and its marks."
    checked += " Only a manifest vouches for their other words."
    return (
        [checked] if NOTE in texts else [checked, "The note is the team's own, and is unchecked."]
    )


def _check_page(page: LexborHTMLParser, figures: list[str]) -> Iterator[str]:
    places = page.css("[data-headline]") or page.css(older_formats.HEADLINE_SELECTOR)
    shown = [figure for place in places for figure in _PERCENT.findall(place.text())]
    if shown != figures:
        has, gives = (", ".join(side)[:140] or "nothing" for side in (shown, figures))
        yield f"data/{PAGE}: its headline shows {has}, but the tables give {gives}"


def _check_note(note: str, figures: dict[str, str]) -> Iterator[str]:
    """The note must give the figures in the order of the metrics, with anything between them."""
    rest = iter(_PERCENT.findall(note))
    for title, figure in figures.items():
        if figure not in rest:
            yield f"data/{NOTE} does not show {title} as {figure}, which the tables give"
            return


def _check_workbook(report: Report, cells: list[Any]) -> Iterator[str]:
    """A spreadsheet works the headline out again from the weekly means, so those count too."""
    shares = (cell for cell in cells if cell.data_type == "n" and "%" in cell.number_format)
    shown = Counter(round(100 * cell.value, 3) for cell in shares)
    wanted = Counter[float]()
    for means in filter(None, (report.means[metric] for metric in FIRST_METRICS)):
        weekly = [round(mean) for mean in means.values()]
        wanted.update([*weekly, round(sum(weekly) / len(weekly), 3)])
    for figure in wanted - shown:
        yield f"data/{WORKBOOK} lacks a figure of {figure:g}% that the tables give"


def read_workbook(data: bytes) -> list[Any]:
    """The cells that are not empty, with each formula's saved result."""
    import openpyxl

    list(read_entries(io.BytesIO(data), f"data/{WORKBOOK}"))  # This holds it to the limits.
    try:
        with warnings.catch_warnings(action="ignore"):  # They would repeat the packet's text.
            book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    except Exception:  # A file that is no workbook can make the reader raise anything.
        raise UserError(f"data/{WORKBOOK} cannot be read as an Excel workbook.") from None
    if any(sheet.max_row * sheet.max_column > _MAX_CELLS for sheet in book):
        raise UserError(f"data/{WORKBOOK} has a cell far outside what kpibook draws there.")
    rows = (row for sheet in book for row in sheet.iter_rows())
    return [cell for row in rows for cell in row if cell.value is not None]
