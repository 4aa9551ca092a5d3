"""An executed notebook as a page."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from nbconvert.exporters import HTMLExporter
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from kpibook.views.html import TEMPLATES, frame_page
from kpibook.views.nav import draw_nav, mark_names


def render_notebook(notebook: Any, checksum: str, title: str, marks: list[str]) -> bytes:
    """The page that goes in `notebooks/`, with the code. `nav.link_stage` fills in its links."""
    stages = '<nav class="stages"></nav>'
    body = stages + mark_names(_export(notebook)).replace('href="./', 'href="../') + stages
    body += f'<p class="quiet">The executed notebook has SHA-256 <code>{checksum}</code></p>'
    return frame_page(title, body, marks, "notebook", draw_nav("all", "", None, False))


class _Exporter(HTMLExporter):
    def from_notebook_node(self, nb: Any, resources: Any = None, **options: Any) -> Any:
        """Skip HTMLExporter's own pass, which parses the whole page again to mend its templates."""
        return super(HTMLExporter, self).from_notebook_node(nb, resources, **options)


def _best_type(data: dict[str, Any]) -> Sequence[str]:
    return [it for it in ("text/html", "image/png", "text/markdown", "text/plain") if it in data][
        :1
    ]


def _highlight(source: str) -> str:
    return str(highlight(source, PythonLexer(), HtmlFormatter(nowrap=True))).rstrip("\n")


def _export(notebook: Any) -> str:
    return str(_make_exporter().from_notebook_node(notebook)[0])


@cache
def _make_exporter() -> _Exporter:
    return _Exporter(  # type: ignore[no-untyped-call]
        template_name="notebook",
        extra_template_basedirs=[str(TEMPLATES)],
        filters={"filter_data_type": _best_type, "highlight_source": _highlight},
    )
