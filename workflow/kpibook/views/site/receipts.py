"""`results/receipts/`: an instrument's days, files and flag counts, as one report captured them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd
from markupsafe import Markup

from kpibook.model.instruments import row_order, short_code
from kpibook.model.metrics import GROSS_RANGE
from kpibook.model.tables import DAILY_DELIVERY, FLAG_COLUMNS, WEEKLY_DELIVERY, human_size, records
from kpibook.record.report import Report
from kpibook.scoring.cells import LOSS
from kpibook.scoring.science import FLAG_WORDS, count_present
from kpibook.sources import ARCHIVE, ZARR
from kpibook.sources.archive.receipts import classify_files
from kpibook.sources.zarr.receipts import load_flags
from kpibook.views.site.frame import Frame
from kpibook.weeks import Window, week_of

Key = tuple[str, str]
INDEX = "index.html"


def draw_receipts(report: Report) -> Iterator[tuple[str, bytes]]:
    """By name, a page for each instrument, and last the one that lists them."""
    document, archive, zarr = report.document, *map(report.find_receipts, (ARCHIVE, ZARR))
    frame = Frame(document.name, [it for it in document.marks if document.synthetic][:1])
    files = _list_files(classify_files(archive, document.options)) if archive else {}
    flags = _tabulate_flags(load_flags(zarr))
    daily = {it[:2]: it for it in records(report.table(DAILY_DELIVERY))}
    totals = {it[:2]: it.delivered_bytes for it in records(report.table(WEEKLY_DELIVERY))}
    unread = zarr.unread() if zarr else set()
    days = {week: Window.of([week]).days for week in document.weeks}
    names = sorted(report.cells.refDes.unique(), key=row_order)
    for refdes in names:
        weeks: list[dict[str, Any]] = [
            {
                "label": week,
                "total": totals.get((refdes, week)),
                "days": [(day, daily.get((refdes, str(day)))) for day in days[week]],
                "files": files.get((refdes, week), []),
                "flags": flags.get((refdes, week)),
                "is_unread": (refdes, week) in unread,
            }
            for week in document.weeks
        ]
        sizes = (it.delivered_bytes for week in weeks for _, it in week["days"] if it)
        values = {"refdes": refdes, "weeks": weeks, "most": max(sizes, default=0)}
        values |= {"archive": archive, "zarr": zarr, "size": human_size, "FLAG_WORDS": FLAG_WORDS}
        title = f"{short_code(refdes)}: days, files and flags"
        yield f"{refdes}.html", frame.draw("receipts", title, 3, "receipts", **values)
    title = f"Receipts of {document.name}"
    yield INDEX, frame.draw("receipts_index", title, 3, "receipts", names=names)


def _list_files(files: pd.DataFrame) -> dict[Key, list[str]]:
    """By instrument and week, the lines of a listing."""
    lines: dict[Key, list[str]] = defaultdict(list)
    folders: dict[Key, str] = {}
    dated = files[files.day != ""]
    columns = (dated[it].tolist() for it in ("refDes", "day", "folder", "name", "size", "outcome"))
    # The receipts are all but in this order, of which Python's sort takes advantage.
    for refdes, day, folder, name, size, outcome in sorted(zip(*columns, strict=True)):
        if folders.get(key := (refdes, week_of(day))) != folder:
            folders[key] = folder
            lines[key].append(folder)
        lines[key].append(
            f"{size:>6}  {name}" + f"  (not counted: {outcome})" * (outcome != "counted")
        )
    return lines


def _tabulate_flags(flags: pd.DataFrame) -> dict[Key, Markup]:
    """By instrument and week, the rows of a table. They are built here, not in Jinja, for speed."""
    rows: dict[Key, list[str]] = defaultdict(list)
    own = flags[flags.test == GROSS_RANGE].sort_values(["parameter", "day"])
    for it in records(own):
        rows[it.refDes, week_of(it.day)].append(_draw_flags(it))
    return {key: Markup("\n".join(it)) for key, it in rows.items()}


def _draw_flags(row: Any) -> str:
    counts = "".join(f"<td>{getattr(row, it):,}" for it in FLAG_COLUMNS)
    share = f"{100 * row.flag_4 / present:.3g}%" if (present := count_present(row)) else ""
    start = '<tr class="low">' if 100 * (present - row.flag_4) < LOSS * present else "<tr>"
    return f"{start}<td>{Markup.escape(row.parameter)}<td>{row.day}{counts}<td>{share}"
