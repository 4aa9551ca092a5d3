"""The one Jinja environment. It escapes every value, so users' text stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from kpibook.errors import count, name_some
from kpibook.model import instruments, metrics
from kpibook.views import palette

TEMPLATES = Path(__file__).parent / "templates"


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
    title: str, body: str, marks: Sequence[str], kind: str, nav: Html, depth: int = 0
) -> bytes:
    """A whole page, with the styles of its `kind` inside, so that it opens with no network.

    It lies `depth` folders below the front door.
    """
    page = render("frame.html", title=title, body=body, marks=marks, kind=kind, nav=nav.text)
    return move_page(page.text.encode(), depth)


def move_page(page: bytes, depth: int) -> bytes:
    """Mend the links into the site, for a page that is to lie `depth` folders below its top."""
    return re.sub(rb' data-site href="(?:\.\./)*', b' data-site href="' + b"../" * depth, page)
