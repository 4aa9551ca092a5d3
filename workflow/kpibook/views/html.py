"""The one Jinja environment. In a page it escapes every value, so users' text stays text."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from kpibook import errors, weeks
from kpibook.model import instruments, metrics, tables, workspace
from kpibook.record.document import name_title
from kpibook.views import attention, charts, palette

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


def as_clause(text: str) -> str:
    """Somebody's note or cause, without its full stop."""
    return text.rstrip(". ")


def upper_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_moment(timestamp: str) -> str:
    """A timestamp as "2026-08-03 at 06:15 UTC"."""
    return f"{timestamp[:10]} at {timestamp[11:16]} UTC"


def _escape_markdown(text: str) -> str:
    """Keep the team's own words from being read as Markdown or HTML."""
    escaped = re.sub(r"([\\`*\[\]~|]|(?<!\w)_|_(?!\w))", r"\\\1", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def _format_signed(value: float, places: int = 1) -> str:
    return f"{round(value, places) + 0.0:+.{places}f}".replace("-", "\u2212")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=lambda name: not str(name).endswith(".md"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # A template may use the names of these modules, as in `metrics.C1` and `tables.DRIVERS`.
    modules = (attention, charts, instruments, metrics, palette, tables, weeks, workspace)
    environment.globals |= {module.__name__.split(".")[-1]: module for module in modules}
    environment.globals["METRICS"] = metrics.METRICS
    environment.filters |= {
        "as_clause": as_clause,
        "cell_style": palette.choose_style,
        "code": instruments.short_code,
        "counted": errors.count,
        "figure": lambda value: "\u2013" if value is None else f"{value:.1f}",
        "grouped": "{:,}".format,
        "in_row_order": lambda names: sorted(names, key=instruments.row_order),
        "moment": format_moment,
        "literal": _escape_markdown,
        "named": instruments.name_plainly,
        "records": tables.records,
        "report_title": name_title,
        "signed": _format_signed,
        "since": lambda now, before: _format_signed(round(now, 1) - round(before, 1)),
        "size": tables.human_size,
        "some": errors.name_some,
        "upper_first": upper_first,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def compile_templates() -> None:
    for name in _environment().list_templates(["html", "css", "js", "txt", "md"]):
        _environment().get_template(name)


def render(template: str, /, **values: object) -> Html:
    return Html(_environment().get_template(template).render(values))


def render_page(template: str, depth: int, /, **values: object) -> bytes:
    """A whole page that lies `depth` folders below the front door. See `frame.html`."""
    return _move_page(render(template, **values).text.encode(), depth)


def move_pages(files: tables.Files, depth: int) -> tables.Files:
    """A report's files, with its pages made to lie `depth` folders below the front door."""
    pages = (name for name in files if name.endswith(".html"))
    return files | {name: _move_page(files[name], depth + name.count("/")) for name in pages}


def _move_page(page: bytes, depth: int) -> bytes:
    """Give each link that is marked `data-site` the way up to the top of the site."""
    return re.sub(rb' data-site href="(?:\.\./)*', b' data-site href="' + b"../" * depth, page)
