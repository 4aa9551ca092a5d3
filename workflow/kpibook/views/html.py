"""The one Jinja environment. It escapes every value, so users' text stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from kpibook.errors import count, name_some
from kpibook.model import instruments, metrics
from kpibook.model.tables import Files
from kpibook.model.workspace import STANDING
from kpibook.record.document import Mark, name_title
from kpibook.views import palette

TEMPLATES = Path(__file__).parent / "templates"
IN_RESULTS, IN_PACKET = 1, 4
"""How many folders below the front door a report's page lies."""


@dataclass(frozen=True, repr=False)
class Html:
    """A piece of a page, which a notebook displays."""

    text: str

    def _repr_html_(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return "<HTML>"


def _sign(value: float, places: int = 1) -> str:
    return f"{round(value, places) + 0.0:+.{places}f}".replace("-", "\u2212")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "METRICS": metrics.METRICS,
        "KINDS": metrics.KINDS,
        "QUALITY": metrics.QUALITY,
        "link": lambda refdes, week, metric: f"#{refdes}/{week}/{metric}",
        "C1": metrics.C1,
        "C2": metrics.C2,
        "choose_style": palette.choose_style,
        "cell_styles": palette.format_styles,
    }
    environment.filters |= {
        "named": instruments.name_plainly,
        "code": instruments.short_code,
        "counted": count,
        "some": name_some,
        "measured": metrics.format_measured,
        "figure": lambda value: "\u2013" if value is None else f"{value:.1f}",
        "signed": _sign,
        "since": lambda now, before: _sign(round(now, 1) - round(before, 1)),
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def compile_templates() -> None:
    for name in _environment().list_templates(["html", "css", "js", "txt"]):
        _environment().get_template(name)


def render(template: str, **values: object) -> Html:
    return Html(_environment().get_template(template).render(values))


def frame_page(
    title: str, body: str, marks: Sequence[Mark], kind: str, nav: Html, depth: int = 0
) -> bytes:
    """A whole page, with the styles of its `kind` inside, so that it opens with no network.

    It lies `depth` folders below the front door.
    """
    page = render("frame.html", title=title, body=body, marks=marks, kind=kind, nav=nav.text)
    return _move_page(page.text.encode(), depth)


def draw_nav(name: str, revision: str, report_page: str | None) -> Html:
    """The links at the top of a report's page, or of a stage's, which leads to `report_page`."""
    place = {"name": name, "revision": revision, "title": name_title(name), "STANDING": STANDING}
    return render("nav.html", **place, report_page=report_page, has_notebooks=report_page == "")


def move_pages(files: Files, depth: int) -> Files:
    """A report's files, with its pages made to lie `depth` folders below the front door."""
    pages = (name for name in files if name.endswith(".html"))
    return files | {name: _move_page(files[name], depth + name.count("/")) for name in pages}


def _move_page(page: bytes, depth: int) -> bytes:
    """Give each link that is marked `data-site` the way up to the top of the site."""
    return re.sub(rb' data-site href="(?:\.\./)*', b' data-site href="' + b"../" * depth, page)
