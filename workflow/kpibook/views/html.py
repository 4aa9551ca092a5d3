"""The one Jinja environment. It escapes every value, so users' text stays text."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from kpibook.errors import count, name_some
from kpibook.model import metrics

TEMPLATES = Path(__file__).parent / "templates"


@dataclass(frozen=True, repr=False)
class Html:
    """A piece of a page, which a notebook displays."""

    text: str

    def _repr_html_(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return "<HTML>"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["METRICS"] = metrics.METRICS
    environment.filters |= {
        "code": metrics.short_code,
        "counted": count,
        "some": name_some,
        "measured": metrics.spell_measured,
        "figure": lambda value: "\u2013" if value is None else f"{value:.1f}",
        "signed": lambda value, places=1: f"{round(value, places) + 0.0:+.{places}f}".replace(
            "-", "\u2212"
        ),
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def render(template: str, **values: object) -> Html:
    return Html(_environment().get_template(template).render(values))


def frame_page(title: str, body: str, marks: list[str]) -> bytes:
    """A whole page, with its style inside, so that it opens anywhere with no network."""
    return render("frame.html", title=title, body=body, marks=marks).text.encode()
