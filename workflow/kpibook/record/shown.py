"""Hold a packet's page, note and workbook to its tables, by drawing them again.

The code that drew them must give the same bytes. An earlier release said less, so its files may
lack some of what is drawn today. They must hold nothing else, and have each figure in its place.
"""

import io
import json
import re
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from kpibook.bundled import NOTEBOOKS, code_digest
from kpibook.errors import raise_all
from kpibook.model.tables import Files
from kpibook.record.additions import find_additions, open_workbook
from kpibook.record.bag import Bag
from kpibook.record.zips import read_entries
from kpibook.runner.packet import DRAWN, SETTINGS, VERSIONS
from kpibook.views import first_note, notes, page
from kpibook.views.nav import IN_PACKET
from kpibook.views.story import Story
from kpibook.views.workbook import make_workbook

Figures = Iterator[tuple[str, object]]
"""Each figure that a file shows, after the name of its place there."""

PAGE, NOTE, WORKBOOK = DRAWN


def check_shown(bag: Bag) -> list[str]:
    """Raise unless they show the tables' figures. Gives what was checked."""
    story, found = Story(bag.folder / "data"), {it: bag.read(f"data/{it}") for it in DRAWN}
    settings, versions = (json.loads(bag.read(f"data/{it}")) for it in (SETTINGS, VERSIONS))
    layout, story.layout = (versions.get(f"{it}_layout", 1) for it in ("workbook", "page"))
    drawn = _draw(story, found[PAGE], settings["year_start_month"], layout)
    names, remarks = "The page, the note and the workbook", []
    openings = notes.OPENING.encode(), first_note.OPENING.encode()
    if story.document.origin == "imported" and not found[NOTE].startswith(openings):
        del drawn[NOTE]
        names, remarks = (
            "The page and the workbook",
            ["The note is the team's own, and is unchecked."],
        )
    differing = [name for name in drawn if _unzip(name, found[name]) != _unzip(name, drawn[name])]
    raise_all([line for name in differing for line in _compare(name, found[name], drawn[name])])
    if not differing:
        return [f"{names} were drawn again from the tables, and are the same.", *remarks]
    if _is_by_this_code(versions):
        raise_all([f"data/{name} is not as kpibook draws it from the tables" for name in differing])
    marks = story.document.marks
    raise_all(
        [line for it in differing for line in find_additions(it, found[it], drawn[it], marks)]
    )
    other = "Another release drew them. They say nothing that this one does not, but may say less."
    return [f"{names} show the figures of the tables. {other}", *remarks]


def _draw(story: Story, sealed_page: bytes, year_start: int, layout: int) -> Files:
    linked = re.findall(r'href="\./notebooks/(\w+)\.html"', sealed_page.decode())
    stages = [it for it in linked if (NOTEBOOKS / f"{it}.ipynb").exists()]
    return {
        PAGE: page.join_sections(story, page.draw_sections(story, stages), IN_PACKET),
        NOTE: (notes.draft_notes if story.has_incidents else first_note.draft_first_note)(
            story
        ).encode(),
        WORKBOOK: make_workbook(story, year_start, layout),
    }


def _is_by_this_code(versions: dict[str, Any]) -> bool:
    return versions["code_sha256"] == code_digest() and all(
        versions["libraries"].get(it) == metadata.version(it) for it in ("jinja2", "xlsxwriter")
    )


def _unzip(name: str, data: bytes) -> object:
    """A workbook's bytes depend on the zlib that packed it, and its parts do not."""
    if name != WORKBOOK:
        return data
    return [(it.filename, part) for it, part in read_entries(io.BytesIO(data), f"data/{name}")]


def _compare(name: str, found: bytes, drawn: bytes) -> Iterator[str]:
    read = {PAGE: _read_page, NOTE: _read_note, WORKBOOK: _read_workbook}[name]
    sides: tuple[dict[str, list[str]], ...] = {}, {}
    for side, data in zip(sides, (found, drawn), strict=True):
        for place, figure in read(data):
            side.setdefault(place, []).append(str(figure))
    for place in sides[1] | sides[0]:
        if sides[0].get(place) != sides[1].get(place):
            shows, gives = (", ".join(it.get(place, ["nothing"]))[:140] for it in sides)
            yield f"data/{name}, {place[:140]}: it shows {shows}, but the tables give {gives}"


def _read_page(data: bytes) -> Figures:
    tree = LexborHTMLParser(data)
    for printed in tree.css(".print"):  # The first layout has no words that are only for print.
        printed.decompose()
    places = {
        "the title": "title, h1, h1 + p, #marks p",
        "the headline": "#headline h2, .big b",
        "the headline's change": ".big span",
        "the points lost": "#drivers h3",
        "what changed": "#changes h3, #changes .number",
        "the heatmaps' titles": "#heatmaps h3",
    }
    for place, selector in places.items():
        yield from ((place, it.text()) for it in tree.css(selector))
    yield from (("the trend", it.attrs["d"]) for it in tree.css("#headline path"))
    for item in tree.css("#drivers li"):
        yield f"the points of {item.attrs['data-names']}", item.text()
    for number, table in enumerate(tree.css("table.heat"), 1):
        weeks, *rows = table.css("tr")
        labels = [it.text() for it in weeks.iter()]
        for row in rows:
            for week, cell in zip(labels, row.iter(), strict=True):
                place = f"heatmap {number}, {row.attrs.get('data-names') or 'the mean'} {week}"
                yield place, cell.text()
    why = json.loads("".join(it.text() for it in tree.css("#why-data")))
    for refdes, by_week in why["why"].items():
        for week, cells in zip(why["weeks"], by_week, strict=True):
            for lines in filter(None, cells):
                yield f"why {refdes} {week}", why["lines"][lines[0]][1].partition(":")[0]


def _read_note(data: bytes) -> Figures:
    place = "its opening"
    for line in data.decode().splitlines():
        if line.startswith(("#", "**")):
            yield "its headings", line
            place = line.strip("# *").partition(":")[0]
        else:
            figure = r"[-+]?[\d.]+(?:%| points| to \d+%)|[-+]\d+\.\d+|\b[0-9a-f]{16}\b|\*\*\S+\*\*"
            yield from ((f"under {place}", it) for it in re.findall(figure, line))


def _read_workbook(data: bytes) -> Figures:
    """Each cell of a row that holds a number or a formula, as it is typed and as it was saved."""
    for sheet in open_workbook(data):
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number == 1 or any(it.data_type in "nf" and it.value is not None for it in row):
                for cell in (it for it in row if it.value is not None):
                    shown = (
                        cell.value if cell.data_type == "s" else (cell.value, cell.number_format)
                    )
                    yield f"{sheet.title}!{cell.coordinate}", shown
