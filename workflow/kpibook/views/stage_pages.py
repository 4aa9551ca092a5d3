"""An executed notebook as a page, with links to the report's other stages and to its files.

The page opens with the notebook's first cell, and then those that are tagged `findings`. It leaves
out those tagged `by-hand`, which tell how to run the notebook and not what happened.

The page is drawn from the notebook, so that it can get its marks and links later without anything
reading HTML back.
"""

import json
import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import Any

import mistune
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from kpibook.files import sha256
from kpibook.model.workspace import CONFIG, PAGE
from kpibook.record.document import Document, Mark
from kpibook.sources import SOURCES
from kpibook.sources.source import WITNESS_STAGE
from kpibook.views.html import render, render_page

READING = ("crawl_baseline",), tuple(source.stage for source in SOURCES.values()), (WITNESS_STAGE,)
SCORING = "compute_kpi", "compute_period"
DAG = *READING, SCORING, ("reconcile",), ("report", "evidence")
"""The stages in order. Those of one step run side by side, or in each other's place."""
STAGES = [stage for step in DAG for stage in step]
AFTER_SCORING = STAGES[STAGES.index(SCORING[-1]) + 1 :]
_LEFT_OUT = {"by-hand", "papermill-error-cell-tag"}


def list_up_to(stage: str) -> list[str]:
    """A stage, those that run beside it, and those that run before it."""
    last = next(step for step in DAG if stage in step)[-1]
    return STAGES[: STAGES.index(last) + 1]


class _Prose(mistune.HTMLRenderer):
    """Renders Markdown, with a link for each code span that names one of the report's files."""

    def __init__(self, name: str, files: Collection[str]) -> None:
        super().__init__()
        self._name, self._files = name, files

    def codespan(self, text: str) -> str:
        for path in (text, f"{CONFIG}/{text}", f"baseline/{text}"):
            if path in self._files:
                saved = None if path == PAGE else f"{self._name}-{PurePosixPath(path).name}"
                return f"<code>{render('file.html', path=path, text=text, saved=saved).text}</code>"
        return super().codespan(text)


def draw_stage_page(
    notebook: bytes,
    stage: str,
    name: str,
    document: Document | None,
    marks: Sequence[Mark],
    files: Collection[str],
    failure: str = "",
) -> bytes:
    """The page that goes in a report's `notebooks/`. It links to none but the report's `files`.

    A build has no `document` until its cells are computed.
    """
    present = [other for other in STAGES if other == stage or f"notebooks/{other}.html" in files]
    cells = [cell for cell in json.loads(notebook)["cells"] if not _list_tags(cell) & _LEFT_OUT]
    opening, steps = cells[:1], cells[1:]
    while failure and steps and not steps[-1].get("execution_count"):
        steps.pop()  # These never ran, so what they say did not happen.
    return render_page(
        "notebook.html",
        2,
        opening=opening,
        findings=[cell for cell in steps if "findings" in _list_tags(cell) and not failure],
        method=[cell for cell in steps if "findings" not in _list_tags(cell) or failure],
        failure=failure,
        document=document,
        checksum=sha256(notebook),
        name=name,
        revision=document.revision if document else "",
        marks=marks,
        report_page=f"../{PAGE}" if PAGE in files else None,
        here=stage,
        present=present,
        steps=DAG,
        prose=mistune.create_markdown(renderer=_Prose(name, files), plugins=["table"]),
        highlight=_highlight,
        strip_colours=lambda text: re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text),
    )


def _list_tags(cell: dict[str, Any]) -> set[str]:
    return set(cell["metadata"].get("tags", ()))


@cache
def _highlight(source: str) -> str:
    return str(highlight(source, PythonLexer(), HtmlFormatter(nowrap=True))).rstrip("\n")
