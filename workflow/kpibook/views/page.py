"""The sections of `index.html`, in the order that a programme manager reads them."""

import re
from collections.abc import Mapping
from typing import Any

from kpibook.audit.changes import CAUSES, total_by_cause
from kpibook.audit.explain import format_span
from kpibook.incidents.causes import format_annotation
from kpibook.model.instruments import class_of, name_instruments, site_of
from kpibook.model.metrics import METRICS, format_caveats_plainly
from kpibook.model.tables import CHANGES, COMPARISON, DRIVERS, FINDINGS, RESTATEMENT, Table, records
from kpibook.model.workspace import PAGE, TEAM_NOTE
from kpibook.record.report import Report
from kpibook.scoring.means import count_caveats, describe_caveats
from kpibook.scoring.pivots import axes
from kpibook.scoring.verdicts import measure_headline
from kpibook.views.cell_tables import heatmaps, list_shown_weeks
from kpibook.views.html import IN_RESULTS, Html, draw_nav, frame_page, render
from kpibook.views.losses import find_cost
from kpibook.views.markdown import as_clause
from kpibook.views.spark import chart
from kpibook.views.witnesses import witnesses
from kpibook.weeks import Window, describe_runs

_DRAWN = {
    "kpi.xlsx": "the block for the funder's workbook, with pivots and drivers",
    "kpi_notes.md": "a draft of the note for the funder",
}
_TABLES = {
    "summary.csv": "the headline figures",
    "kpi.csv": "every instrument and week",
    "cells.csv": "every value, with its reason",
    "drivers.csv": "points lost, by instrument",
    "incidents.csv": "runs of loss, with their dates and causes",
    "alerts.csv": "what needs attention",
    "witness.csv": "each fixed cell, beside what was measured",
    "annotations.csv": "the notes by OOI's staff on these weeks",
    "changes.csv": "each changed cell, with its cause",
    "restatement.csv": "the same, against the revision that was sent",
    "comparison.csv": "this period beside the one before",
    "checks.csv": "the reconciliation",
    "sources.csv": "the revision that each week came from",
}


def headline(built: Report) -> Html:
    weeks, cells = built.document.weeks, built.cells
    trends = {
        metric: chart([float(means[week]) if week in means else None for week in weeks])
        for metric, means in built.means.items()
    }
    scored = cells[cells.value.notna()].groupby("metric").refDes.nunique().to_dict()
    instruments, _ = axes(cells)
    return render(
        "headline.html",
        built=built,
        window=Window.of(weeks),
        trends=trends,
        scored=scored,
        plain_caveats={it: format_caveats_plainly(count_caveats(cells, it)) for it in METRICS},
        instruments=instruments,
        caveats={metric: describe_caveats(cells, metric) for metric in METRICS},
        as_measured=measure_headline(cells, built.witness),
    )


def filters(built: Report) -> Html:
    instruments = built.cells.refDes.unique()
    sites, classes = (sorted(set(map(part, instruments))) for part in (site_of, class_of))
    return render("filter.html", built=built, sites=sites, classes=classes)


def attention(built: Report) -> Html:
    return render("attention.html", alerts=[it for it in built.alerts if it.acknowledged != "true"])


def incidents(built: Report) -> Html:
    names = {
        it.id: name_instruments(it.instruments.split(), built.instruments)
        for it in built.incident_rows
    }
    notes = {it.id: format_annotation(it) for it in records(built.annotations)}
    helpers = {"cost": find_cost, "format_span": format_span, "as_clause": as_clause}
    return render("incidents.html", built=built, names=names, notes=notes, **helpers)


def drivers(built: Report) -> Html:
    worst = built.cells[built.cells.value.notna() & built.cells.week.isin(list_shown_weeks(built))]
    worst = worst.sort_values("value", kind="stable").drop_duplicates(["metric", "refDes"])
    weeks = dict(zip(zip(worst.metric, worst.refDes, strict=True), worst.week, strict=True))
    rows = [row for row in records(built.table(DRIVERS)) if row.points_lost]
    most = max((row.points_lost for row in rows), default=1)
    return render("drivers.html", built=built, drivers=rows, worst_weeks=weeks, most=most)


def changes(built: Report) -> Html:
    def causes(table: Table) -> dict[str, list[Any]]:
        rows = list(total_by_cause(built.table(table)).itertuples())
        return {metric: [row for row in rows if row.metric == metric] for metric in METRICS}

    sources = built.sources
    origins: dict[tuple[str, str, str, str], list[str]] = {}
    for key, weeks in sources.groupby(["refDes", "report", "revision", "metric"]).week:
        refdes, report, revision, metric = map(str, key)
        origins.setdefault((report, revision, describe_runs(weeks), refdes), []).append(metric)
    return render(
        "changes.html",
        built=built,
        changed=causes(CHANGES),
        restated=causes(RESTATEMENT),
        CAUSES=CAUSES,
        origins=origins,
    )


def links(built: Report, notebooks: list[str]) -> Html:
    """`notebooks` names the stages whose pages are, or are about to be, in `notebooks/`."""
    others = (table.file for table in (*FINDINGS, COMPARISON, RESTATEMENT) if built.has(table))
    own = {*built.document.tables, *others}
    files = _DRAWN | {name: what for name, what in _TABLES.items() if name in own}
    if (built.folder / TEAM_NOTE).exists():
        files[TEAM_NOTE] = "the team's own note, as the earlier tool published it"
    return render("links.html", report=built.document, files=files, notebooks=notebooks)


def draw_sections(built: Report, notebooks: list[str]) -> dict[str, Html]:
    parts = (headline, filters, attention, incidents, witnesses, drivers, heatmaps, changes)
    sections = {it.__name__: it(built) for it in parts}
    return sections | {"links": links(built, notebooks)}


def preview(section: Html) -> Html:
    """A section as a notebook shows it, where its links lead into the page."""
    text = section.text.replace('href="./', 'href="../').replace('href="#', f'href="../{PAGE}#')
    return Html(re.sub(r'<(\w+) class="[^"]*\b(?:print|if-filtered)\b.*?</\1>', "", text))


def join_sections(built: Report, sections: Mapping[str, Html]) -> bytes:
    report, body = built.document, "\n".join(section.text for section in sections.values())
    nav = draw_nav(report.name, report.revision, "")
    return frame_page(report.title, body, report.marks, "report", nav, IN_RESULTS)
