"""What the site's own pages share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kpibook.record.document import Mark
from kpibook.views.html import frame_page, render

Pages = Iterator[tuple[str, bytes]]
"""Each by its path in the site."""


@dataclass(frozen=True)
class Frame:
    report: str
    """The date of the report whose packet and notebooks the page leads to."""
    marks: Sequence[Mark]

    def draw(
        self, template: str, title: str, depth: int, kind: str = "site", **values: object
    ) -> bytes:
        body = render(f"site/{template}.html", title=title, report=self.report, **values)
        nav = render("site/nav.html", report=self.report)
        return frame_page(title, body.text, self.marks, kind, nav, depth)


def draw_redirect(title: str, target: str, folder: str | None = None) -> bytes:
    """With `folder`, a link to `#REFDES/WEEK` goes on to that instrument's page in it."""
    return render("site/redirect.html", title=title, target=target, folder=folder).text.encode()
