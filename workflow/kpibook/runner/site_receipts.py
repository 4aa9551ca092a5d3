"""Keep the site's pages of receipts: a folder of them for each capture of each sealed report."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kpibook.errors import UserError
from kpibook.files import digest
from kpibook.model.tables import DAILY_DELIVERY, WEEKLY_DELIVERY, WEEKLY_FLAGS
from kpibook.model.workspace import RECEIPTS, Workspace
from kpibook.record.document import Mark
from kpibook.record.report import Report
from kpibook.sources import SOURCES
from kpibook.sources.capture import RECORD
from kpibook.views.html import render
from kpibook.views.site.frame import Frame, Pages, draw_redirect
from kpibook.views.site.receipts import INDEX, draw_receipts


def name_receipts(sealed: Report) -> str | None:
    """The folder of its pages of receipts. Revisions that differ only by an edit share one."""
    if not any(sealed.packet.find_checksum(it.file) for it in (DAILY_DELIVERY, WEEKLY_FLAGS)):
        return None
    names = [
        *(f"capture/{it}/{RECORD}" for it in SOURCES),
        DAILY_DELIVERY.file,
        WEEKLY_DELIVERY.file,
    ]
    return f"{RECEIPTS}/{sealed.name}/{digest(list(map(sealed.packet.find_checksum, names)))[:8]}"


def draw_all_receipts(
    workspace: Workspace,
    current: Sequence[Report],
    superseded: Sequence[Report],
    marks: Sequence[Mark],
    force: bool,
) -> Pages:
    yield f"{RECEIPTS}/style.css", render("styles/receipts.css").text.encode()
    for sealed in current:
        yield from _draw(workspace, sealed, marks, force)
    for sealed in superseded:
        # No figure rests on it, and `kpibook health` names its damage.
        with suppress(UserError):
            yield from _draw(workspace, sealed, marks, force)


def _draw(workspace: Workspace, sealed: Report, marks: Sequence[Mark], force: bool) -> Pages:
    """They take a second, and never change, so they are drawn once."""
    name, listed = sealed.name, sealed.packet.listed
    title, path = f"Receipts of {name}", f"{RECEIPTS}/{sealed}.html"
    if (folder := name_receipts(sealed)) is None:
        values: Any = {"revision": listed.revision, "imported": listed.origin == "imported"}
        title = f"The report of {name} has no receipts"
        yield path, Frame(name, marks).draw("no_receipts", title, 2, "receipts", **values)
        return
    if force or not _is_drawn(workspace.results / folder):
        (workspace.results / folder / INDEX).unlink(missing_ok=True)
        # A copy, so that the cells that it reads are not kept.
        report = Report.open_sealed(sealed.packet)
        yield from ((f"{folder}/{file}", page) for file, page in draw_receipts(report))
    yield path, draw_redirect(title, f"{Path(folder).name}/{INDEX}", Path(folder).name)


def _is_drawn(folder: Path) -> bool:
    """Its index is written last, and names the rest."""
    index = (folder / INDEX).read_text("utf-8") if (folder / INDEX).exists() else ""
    names = re.findall(r'<li><a href="([-\w]+\.html)">', index)
    return "</html>" in index and {it.name for it in folder.iterdir()}.issuperset(names)
