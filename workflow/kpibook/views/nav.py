"""The links that tie a report's page and its stages' pages to each other, and to the site."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from kpibook.model.tables import Files
from kpibook.model.workspace import CONFIG, PAGE, STANDING
from kpibook.record.document import name_title
from kpibook.sources import SOURCES
from kpibook.sources.witness import STAGE
from kpibook.views.html import Html, move_page, render

IN_RESULTS, IN_PACKET = 1, 4
"""How many folders below the front door a report's page lies."""
READING = ("crawl_baseline",), tuple(it.stage for it in SOURCES.values()), (STAGE,)
DAG = *READING, ("compute_kpi", "compute_period"), ("reconcile",), ("report", "evidence")
"""The stages in order. Those of one step run side by side, or in each other's place."""
STAGES = [stage for step in DAG for stage in step]

_FILE = re.compile(r"(?<![\w/.-])\w[\w/-]*\.(?:csv|json|html|png|xlsx|md|log|ipynb)(?:\.gz)?\b")
_BLOCKS = {
    "marks": r'<aside id="marks">.*?</aside>',
    "nav": r'<div id="standing".*?<!--standing-->',
    "stages": r'<nav class="stages".*?</nav>',
}


def list_up_to(stage: str) -> list[str]:
    """It, those beside it and those before it."""
    last = next(step for step in DAG if stage in step)[-1]
    return STAGES[: STAGES.index(last) + 1]


def draw_nav(name: str, revision: str, report_page: str | None, has_notebooks: bool) -> Html:
    """A build has no `revision` until its cells are computed."""
    place = {"name": name, "revision": revision, "title": name_title(name), "STANDING": STANDING}
    return render("nav.html", **place, report_page=report_page, has_notebooks=has_notebooks)


def mark_names(body: str) -> str:
    """Mark the files and revisions that a notebook names. `link_stage` makes links of the files."""

    def mark_files(element: re.Match[str]) -> str:
        return _FILE.sub(r'<a data-file="\g<0>">\g<0></a>', element[0])

    return re.sub(
        r"<td>(\d{4}-\d\d-\d\d)</td><td>([0-9a-f]{16})</td>",
        r'<td>\1</td><td>\2 <a class="listed" data-site href="published/\1/\2/data/index.html">'
        r"open</a></td>",
        re.sub(r"<(code|dt|dd)>[^<]*</\1>", mark_files, body),
    )


def link_stage(
    page: bytes, stage: str, name: str, revision: str, files: Collection[str], depth: int
) -> bytes:
    """Link a stage's page to those of the report's `files` that it leads to, and to no other."""

    def link_file(marked: re.Match[str]) -> str:
        places = (f"{folder}{marked[1]}" for folder in ("", f"{CONFIG}/", "baseline/"))
        if (found := next((it for it in places if it in files), None)) is None:
            return f'<a data-file="{marked[1]}">'
        saved = f' download="{name}-{PurePosixPath(found).name}"' * (found != PAGE)
        return f'<a data-file="{marked[1]}" href="../{found}"{saved}>'

    present = [it for it in STAGES if f"notebooks/{it}.html" in files]
    place, steps = present.index(stage), [[it for it in step if it in present] for step in DAG]
    stages = render(
        "stages.html",
        name=name,
        here=stage,
        steps=list(filter(None, steps)),
        before=present[:place][-1:],
        after=present[place + 1 :][:1],
        has_notebook=f"notebooks/{stage}.ipynb" in files,
    )
    nav = draw_nav(name, revision, f"../{PAGE}" if PAGE in files else None, has_notebooks=False)
    text = _replace(_replace(page.decode(), "nav", nav), "stages", stages)
    return move_page(re.sub(r'<a data-file="([^"]+)"[^>]*>', link_file, text).encode(), depth + 1)


def link_report(files: Files, name: str, revision: str, depth: int) -> Files:
    """All of a report's files, with its pages made to lie at another depth."""
    pages = {PAGE: move_page(files[PAGE], depth)} if PAGE in files else {}
    for stage in STAGES:
        if (file := f"notebooks/{stage}.html") in files:
            pages[file] = link_stage(files[file], stage, name, revision, files, depth)
    return files | pages


def replace_marks(page: bytes, marks: Sequence[str]) -> bytes:
    return _replace(page.decode(), "marks", render("marks.html", marks=marks)).encode()


def _replace(text: str, block: str, new: Html) -> str:
    return re.sub(_BLOCKS[block], lambda _: new.text.strip(), text, flags=re.DOTALL)
