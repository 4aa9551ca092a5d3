"""The page's three heatmaps, with the explanation of every cell in them."""

from collections import Counter
from typing import Any

from markupsafe import Markup

from kpibook.audit.explain import Explainer, state_value
from kpibook.model.instruments import (
    class_of,
    list_keywords,
    name_kind,
    name_site,
    short_code,
    site_of,
)
from kpibook.model.metrics import METRICS
from kpibook.model.tables import records
from kpibook.record.report import Report
from kpibook.scoring.means import LOW, tabulate_tenths
from kpibook.scoring.pivots import axes
from kpibook.views import palette
from kpibook.views.html import Html, render

MAX_WEEKS = 53
"""The page's heatmaps show the latest weeks of a longer period. The pictures show them all."""
_ROOMY_WEEKS = 30
"""With more, a printed cell has no room for three digits."""


def list_shown_weeks(built: Report) -> list[str]:
    return axes(built.cells)[1][-MAX_WEEKS:]


def heatmaps(built: Report) -> Html:
    instruments, weeks = axes(built.cells)[0], list_shown_weeks(built)
    rows = records(built.cells[built.cells.week.isin(weeks)])
    cells = {(cell.metric, cell.refDes, cell.week): cell for cell in rows}
    codes = Counter(map(short_code, instruments))
    labels = {it: short_code(it) if codes[short_code(it)] == 1 else it for it in instruments}
    # Most lines recur in many cells, so each is stored once and cells hold its number.
    lines: dict[tuple[str, str], int] = {}
    explainer = Explainer(built)

    def explain(refdes: str, week: str) -> list[list[int]]:
        own = {it: cells[it, refdes, week] for it in METRICS if (it, refdes, week) in cells}
        why = explainer.explain_week(list(own.values()))
        found = ([("", state_value(own[it])), *why[it]] if it in own else [] for it in METRICS)
        return [[lines.setdefault(line, len(lines)) for line in it] for it in found]

    why = {refdes: [explain(refdes, week) for week in weeks] for refdes in instruments}
    tables = {
        metric: [_row(it, [cells.get((metric, it, week)) for week in weeks]) for it in instruments]
        for metric in METRICS
    }
    is_cut = len(weeks) < built.cells.week.nunique()
    return render(
        "heatmaps.html",
        built=built,
        weeks=weeks,
        is_cut=is_cut,
        is_long=len(weeks) > _ROOMY_WEEKS,
        page_data=_describe_page(built, instruments, weeks) | {"is_cut": is_cut},
        labels=labels,
        tables=tables,
        mean_cell=lambda mean: draw_cell(None if mean is None else float(round(mean)), "mean"),
        data={"weeks": weeks, "lines": list(lines), "why": why},
        low=LOW,
    )


def _describe_page(built: Report, instruments: list[str], weeks: list[str]) -> dict[str, object]:
    """What the scripts need to take the means of a filter, and to link a cell to its receipts."""
    tables = [
        tabulate_tenths(built.cells, it).reindex(index=instruments, columns=weeks).astype("Int64")
        for it in METRICS
    ]
    rows = zip(*map(records, tables), strict=True)
    return {
        "metrics": [(it.code, it.name) for it in METRICS.values()],
        "sites": {site_of(it): name_site(it) for it in instruments if name_site(it) != site_of(it)},
        "classes": {class_of(it): name_kind(it) for it in instruments},
        "keywords": {it: list_keywords(it) for it in instruments},
        "tenths": dict(zip(instruments, rows, strict=True)),
        "own": f"{built.document.name}/{built.document.revision}",
        "sources": {
            f"{it.week} {list(METRICS).index(it.metric)} {it.refDes}": f"{it.report}/{it.revision}"
            for it in records(built.sources[built.sources.week.isin(weeks)])
        },
    }


def _row(refdes: str, cells: list[Any]) -> tuple[str, bool, Markup]:
    """Built here, not in Jinja, for speed. A cell holds only digits and our own marks."""
    known = [cell for cell in cells if cell]
    is_low = any(
        it.reason == "unobserved" or (it.value is not None and it.value < LOW) for it in known
    )
    parts = (draw_cell(cell.value, cell.reason) if cell else draw_cell(None, "") for cell in cells)
    return refdes, is_low, Markup("").join(parts)


def draw_cell(value: float | None, reason: str) -> Markup:
    style, text = palette.choose_style(value, reason)
    return Markup(f'<td class="{style}">{text}</td>')
