"""`results/receipts/`: an instrument's days, files and flag counts, and the sums that they end in.

Each capture of each sealed report has a folder of these pages.
"""

import html
import json
from collections import defaultdict
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kpibook.config.weekly import Key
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
from kpibook.views.sums import Shares, describe_sum, list_shares
from kpibook.weeks import Window, week_of

_CONTENTS = "pages.json"
"""A folder's pages, and the versions whose sums they give. It is written after the pages."""


def name_receipts(report: Report) -> str | None:
    """The folder of a report's pages of receipts. Revisions that differ by an edit share one."""
    if not (report.has(DAILY_DELIVERY) or report.has(WEEKLY_FLAGS)):
        return None
    names = [f"capture/{source}/{RECORD}" for source in SOURCES]
    checksums = map(
        report.packet.find_checksum, [*names, DAILY_DELIVERY.file, WEEKLY_DELIVERY.file]
    )
    return f"{RECEIPTS}/{report.name}/{digest(list(checksums))[:8]}"


def draw_receipts(site: Website, force: bool) -> list[Pages]:
    """The pages in batches, one for each folder. None is drawn until it is asked for."""
    sharing: dict[str | None, list[Report]] = defaultdict(list)
    for report in site.history.list_reports():
        sharing[name_receipts(report)].append(report)
    current = set(sharing)
    for report in site.superseded[::-1]:
        with suppress(UserError):  # No figure rests on a revision that was replaced.
            sharing[name_receipts(report)].append(report)

    def draw(folder: str | None) -> Pages:
        with nullcontext() if folder in current else suppress(UserError):
            yield from _draw_revisions(site, sharing[folder], folder, force)

    return [iter([site.draw("receipts.css", f"{RECEIPTS}/style.css")]), *map(draw, sharing)]


def _draw_revisions(
    site: Website, revisions: list[Report], folder: str | None, force: bool
) -> Pages:
    """The pages that these revisions share, and for each revision a page that leads to them."""
    if folder:
        # A folder takes a second, so it is drawn again only when its revisions change.
        contents = site.history.workspace.results / folder / _CONTENTS
        if force or not _is_drawn(contents, [_name_version(site, report) for report in revisions]):
            contents.unlink(missing_ok=True)
            yield from _draw_folder(site, revisions, folder)
    for report in revisions:
        template = "receipts_redirect.html" if folder else "no_receipts.html"
        values = {"date": report.name, "listed": report.packet.listed, "shared": folder}
        yield site.draw(template, f"{RECEIPTS}/{report}.html", **values)


def _is_current(site: Website, report: Report) -> bool:
    return report.revision == site.reports[report.name].revision


def _name_version(site: Website, report: Report) -> str:
    if _is_current(site, report):
        return "the current version"
    return f"earlier version {report.revision[:8]} (of {report.packet.listed.sealed_at[:10]})"


def _is_drawn(contents: Path, versions: list[str]) -> bool:
    try:
        drawn = json.loads(contents.read_bytes())
        names, is_same = drawn["pages"], drawn["versions"] == versions
    except (FileNotFoundError, ValueError, TypeError):  # An older one is only a list.
        return False
    return is_same and {path.name for path in contents.parent.iterdir()}.issuperset(names)


def _draw_folder(site: Website, revisions: list[Report], folder: str) -> Pages:
    report = Report.open_sealed(revisions[0].packet)  # A copy, so that its cells are not kept.
    document, archive, zarr = report.document, *map(report.find_receipts, (ARCHIVE, ZARR))
    weekly_flags, cells = report.table(WEEKLY_FLAGS), {_name_version(site, report): report.cells}
    for earlier in revisions[1:]:
        with suppress(UserError):
            cells[_name_version(site, earlier)] = earlier.read_cells()
    # A table that somebody placed is laid out as they saved it, and has no days to add up.
    weekly = report.table(WEEKLY_DELIVERY) if archive else WEEKLY_DELIVERY.frame()
    daily, names = report.table(DAILY_DELIVERY), sorted(report.instruments, key=row_order)
    values: dict[str, Any] = {
        "date": report.name,
        "marks": [SYNTHETIC] if document.synthetic else [],
        "archive": archive,
        "zarr": zarr,
        "unread": zarr.unread() if zarr else set(),
        "days": {
            week: {str(day): f"{day:%a} {day}" for day in Window.of([week]).days}
            for week in document.weeks
        },
        "daily": {(row.refDes, row.day): row for row in records(daily)},
        "largest": daily.groupby("refDes").delivered_bytes.max().to_dict(),
        "weekly": {(row.refDes, row.week): row for row in records(weekly)},
        "files": _list_files(classify_files(archive, document.options)) if archive else {},
        "flags": _list_flags(load_flags(zarr), weekly_flags),
        "sums": _list_sums(cells, list_shares(weekly_flags)),
        "is_current": _is_current(site, report),
        "FLAG_WORDS": FLAG_WORDS,
    }
    for refdes in names:
        yield site.draw("receipts.html", f"{folder}/{refdes}.html", refdes=refdes, **values)
    yield site.draw("receipts_index.html", f"{folder}/index.html", names=names, **values)
    pages = [f"{name}.html" for name in (*names, "index")]
    yield f"{folder}/{_CONTENTS}", encode_json({"pages": pages, "versions": list(cells)})


def _list_sums(cells: dict[str, pd.DataFrame], shares: Shares) -> dict[Key, Any]:
    """By instrument and week, and then by metric, each different sum with its versions."""
    sums: dict[Key, Any] = defaultdict(lambda: defaultdict(dict))
    for version, table in cells.items():
        for cell in records(table):
            found = sums[cell.refDes, cell.week][cell.metric]
            found.setdefault(describe_sum(cell, shares), []).append(version)
    return sums


def _list_flags(daily: pd.DataFrame, weekly: pd.DataFrame) -> dict[Key, str]:
    """By instrument and week, each parameter's gross-range counts by day, and then their total.

    They are rows of HTML, since a template takes three times as long over so many.
    """
    daily, weekly = (flags[flags.test == GROSS_RANGE] for flags in (daily, weekly))
    flags = pd.concat([daily.assign(week=daily.day.map(week_of)), weekly.assign(day="Week")])
    flags = flags.sort_values(["parameter", "day"])
    present, failed = count_present(flags).to_numpy(int), flags.flag_4.to_numpy(int)
    tags = np.where(100 * (present - failed) < LOSS * present, '<tr class="low">', "<tr>")
    columns = [
        np.where(flags.day == "Week", '<tr class="total">', tags).tolist(),
        map(cache(html.escape), flags.parameter.tolist()),
        flags.day.tolist(),
        *(map(cache("{:,}".format), flags[name].tolist()) for name in FLAG_COLUMNS),
        map(cache(_format_share), failed.tolist(), present.tolist()),
    ]
    rows = np.array(list(map("<td>".join, zip(*columns, strict=True))), object)
    weeks: dict[Any, Any] = flags.groupby(["refDes", "week"]).indices
    return {key: "\n".join(rows[places]) for key, places in weeks.items()}


def _format_share(failed: int, present: int) -> str:
    return f"{100 * failed / present:.3g}%" if present else ""


def _list_files(files: pd.DataFrame) -> dict[Key, str]:
    """By instrument and week, a listing of each folder and its files, in the crawl's order."""
    sizes = files["size"].map(cache("{:>6}  ".format))
    lines = sizes.to_numpy(object) + files["name"].to_numpy(object)
    is_skipped = ~files.outcome.isin(["counted"])
    lines[is_skipped] += "  (not counted: " + files.outcome[is_skipped].to_numpy(object) + ")"
    listings: dict[Key, list[str]] = defaultdict(list)
    folders: dict[Key, str] = {}
    groups: dict[Any, Any] = files.groupby(["refDes", "day", "folder"]).indices
    for refdes, day, folder in sorted(group for group in groups if group[1]):
        if folders.get(key := (refdes, week_of(day))) != folder:
            folders[key] = folder
            listings[key].append(folder)
        listings[key] += lines[groups[refdes, day, folder]].tolist()
    return {key: "\n".join(listing) for key, listing in listings.items()}
