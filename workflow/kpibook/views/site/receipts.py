"""`results/receipts/`: an instrument's days, files and flag counts, as one report captured them.

Each capture of each sealed report has a folder of these pages.
"""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from kpibook.errors import UserError
from kpibook.files import digest, encode_json
from kpibook.model.instruments import row_order
from kpibook.model.metrics import GROSS_RANGE
from kpibook.model.tables import (
    DAILY_DELIVERY,
    FLAG_COLUMNS,
    WEEKLY_DELIVERY,
    WEEKLY_FLAGS,
    records,
)
from kpibook.model.workspace import RECEIPTS
from kpibook.record.document import SYNTHETIC
from kpibook.record.report import Report
from kpibook.scoring.cells import LOSS
from kpibook.scoring.science import FLAG_WORDS, count_present
from kpibook.sources import ARCHIVE, SOURCES, ZARR
from kpibook.sources.archive.receipts import classify_files
from kpibook.sources.capture import RECORD
from kpibook.sources.zarr.receipts import load_flags
from kpibook.views.site.pages import Pages, Website
from kpibook.weeks import Window, week_of

_CONTENTS = "pages.json"
"""The names of a folder's pages. It is written after them."""


def name_receipts(report: Report) -> str | None:
    """The folder of a report's pages of receipts. Revisions that differ by an edit share one."""
    if not (report.has(DAILY_DELIVERY) or report.has(WEEKLY_FLAGS)):
        return None
    names = [f"capture/{source}/{RECORD}" for source in SOURCES]
    checksums = map(
        report.packet.find_checksum, [*names, DAILY_DELIVERY.file, WEEKLY_DELIVERY.file]
    )
    return f"{RECEIPTS}/{report.name}/{digest(list(checksums))[:8]}"


def draw_receipts(site: Website, force: bool) -> Pages:
    yield site.draw("receipts.css", f"{RECEIPTS}/style.css")
    for report in site.history.list_reports():
        yield from _draw_revision(site, report, force)
    for report in site.superseded:
        with suppress(UserError):  # No figure rests on it, and `kpibook health` names its damage.
            yield from _draw_revision(site, report, force)


def _draw_revision(site: Website, report: Report, force: bool) -> Pages:
    path, folder = f"{RECEIPTS}/{report}.html", name_receipts(report)
    if folder is None:
        yield site.draw("no_receipts.html", path, date=report.name, listed=report.packet.listed)
        return
    # A folder takes a second, and never changes, so it is drawn once.
    contents = site.history.workspace.results / folder / _CONTENTS
    if force or not _is_drawn(contents):
        contents.unlink(missing_ok=True)
        # A copy of the report, so that the cells that it reads are not kept.
        yield from _draw_folder(site, Report.open_sealed(report.packet), folder)
    yield site.draw("receipts_redirect.html", path, date=report.name, folder=Path(folder).name)


def _is_drawn(contents: Path) -> bool:
    try:
        names = json.loads(contents.read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    return {path.name for path in contents.parent.iterdir()}.issuperset(names)


def _draw_folder(site: Website, report: Report, folder: str) -> Pages:
    document, archive, zarr = report.document, *map(report.find_receipts, (ARCHIVE, ZARR))
    daily, names = report.table(DAILY_DELIVERY), sorted(report.instruments, key=row_order)
    values: dict[str, Any] = {
        "date": report.name,
        "marks": [SYNTHETIC] if document.synthetic else [],
        "archive": archive,
        "zarr": zarr,
        "unread": zarr.unread() if zarr else set(),
        "days": {week: Window.of([week]).days for week in document.weeks},
        "daily": {(row.refDes, row.day): row for row in records(daily)},
        "largest": daily.groupby("refDes").delivered_bytes.max().to_dict(),
        "weekly": {(row.refDes, row.week): row for row in records(report.table(WEEKLY_DELIVERY))},
        "files": _list_files(classify_files(archive, document.options)) if archive else {},
        "flags": _list_flags(load_flags(zarr)),
        "FLAG_WORDS": FLAG_WORDS,
        "LOSS": LOSS,
    }
    for refdes in names:
        yield site.draw("receipts.html", f"{folder}/{refdes}.html", refdes=refdes, **values)
    yield site.draw("receipts_index.html", f"{folder}/index.html", names=names, **values)
    yield f"{folder}/{_CONTENTS}", encode_json([f"{name}.html" for name in (*names, "index")])


def _list_flags(flags: pd.DataFrame) -> dict[tuple[str, str], list[Any]]:
    """By instrument and week, the gross-range counts of each parameter and day."""
    rows = defaultdict(list)
    flags = flags[flags.test == GROSS_RANGE].sort_values(["parameter", "day"])
    columns = (flags.refDes, flags.day, flags.parameter, count_present(flags), flags.flag_4)
    counts = flags[FLAG_COLUMNS].to_numpy(int).tolist()
    for row in zip(*(column.tolist() for column in columns), counts, strict=True):
        rows[row[0], week_of(row[1])].append(row[1:])
    return rows


def _list_files(files: pd.DataFrame) -> dict[tuple[str, str], list[str]]:
    """By instrument and week, the lines of a listing."""
    lines: dict[tuple[str, str], list[str]] = defaultdict(list)
    folders: dict[tuple[str, str], str] = {}
    dated, fields = files[files.day != ""], ("refDes", "day", "folder", "name", "size", "outcome")
    columns = [dated[field].tolist() for field in fields]
    # The receipts are all but in this order, of which Python's sort takes advantage.
    for refdes, day, folder, name, size, outcome in sorted(zip(*columns, strict=True)):
        if folders.get(key := (refdes, week_of(day))) != folder:
            folders[key] = folder
            lines[key].append(folder)
        remark = "" if outcome == "counted" else f"  (not counted: {outcome})"
        lines[key].append(f"{size:>6}  {name}{remark}")
    return lines
