"""The sections of `index.html`, in the order that a programme manager reads them."""

import re
from collections.abc import Mapping
from typing import Any

from kpibook.audit.changes import CAUSES, total_by_cause
from kpibook.audit.explain import format_span
from kpibook.config.causes import KINDS
from kpibook.incidents.causes import format_annotation
from kpibook.model.instruments import class_of, name_instruments, site_of
from kpibook.model.metrics import METRICS, format_caveats_plainly
from kpibook.model.tables import (
    ANNOTATIONS,
    CHANGES,
    FINDINGS,
    INCIDENTS,
    RESTATEMENT,
    WITNESS,
    Table,
    records,
)
from kpibook.model.workspace import PAGE, TEAM_NOTE
from kpibook.scoring.means import count_caveats
from kpibook.scoring.pivots import axes
from kpibook.views.cell_tables import heatmaps, list_shown_weeks
from kpibook.views.html import Html, frame_page, render
from kpibook.views.markdown import as_clause
from kpibook.views.nav import IN_RESULTS, draw_nav
from kpibook.views.spark import chart
from kpibook.views.story import Story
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


def headline(story: Story) -> Html:
    weeks, cells = story.document.weeks, story.cells
    trends = {
        metric: chart([float(means[week]) if week in means else None for week in weeks])
        for metric, means in story.means.items()
    }
    scored = cells[cells.value.notna()].groupby("metric").refDes.nunique().to_dict()
    instruments, _ = axes(cells)
    return render(
        "headline.html",
        story=story,
        window=Window.of(weeks),
        trends=trends,
        scored=scored,
        plain_caveats={it: format_caveats_plainly(count_caveats(cells, it)) for it in METRICS},
        instruments=instruments,
    )


def filters(story: Story) -> Html:
    instruments = story.cells.refDes.unique()
    sites, classes = (sorted(set(map(part, instruments))) for part in (site_of, class_of))
    return render("filter.html", story=story, sites=sites, classes=classes)


def attention(story: Story) -> Html:
    return render("attention.html", alerts=[it for it in story.alerts if it.acknowledged != "true"])


def incidents(story: Story) -> Html:
    names = {
        it.id: name_instruments(it.instruments.split(), story.instruments)
        for it in story.incident_rows
    }
    notes = {it.id: format_annotation(it) for it in records(story.annotations)}
    helpers = {"format_span": format_span, "as_clause": as_clause, "KINDS": KINDS}
    return render("incidents.html", story=story, names=names, notes=notes, **helpers)


def drivers(story: Story) -> Html:
    worst = story.cells[story.cells.value.notna() & story.cells.week.isin(list_shown_weeks(story))]
    worst = worst.sort_values("value", kind="stable").drop_duplicates(["metric", "refDes"])
    weeks = dict(zip(zip(worst.metric, worst.refDes, strict=True), worst.week, strict=True))
    most = max((rows[0].points_lost for rows in story.drivers.values() if rows), default=1)
    return render("drivers.html", story=story, worst_weeks=weeks, most=most)


def changes(story: Story) -> Html:
    def causes(table: Table) -> dict[str, list[Any]]:
        rows = list(total_by_cause(table.read_or_empty(story.folder)).itertuples())
        return {metric: [row for row in rows if row.metric == metric] for metric in METRICS}

    sources = story.sources
    origins: dict[tuple[str, str, str, str], list[str]] = {}
    for key, weeks in sources.groupby(["refDes", "report", "revision", "metric"]).week:
        refdes, report, revision, metric = map(str, key)
        origins.setdefault((report, revision, describe_runs(weeks), refdes), []).append(metric)
    return render(
        "changes.html",
        story=story,
        changed=causes(CHANGES),
        restated=causes(RESTATEMENT),
        CAUSES=CAUSES,
        origins=origins,
    )


def links(story: Story, notebooks: list[str]) -> Html:
    """`notebooks` names the stages whose pages are, or are about to be, in `notebooks/`."""
    own = {*story.document.tables, *story.list_comparisons(), *(it.file for it in FINDINGS)}
    own -= set() if story.has_incidents else {INCIDENTS.file}
    own -= set() if story.has_witnesses else {WITNESS.file, ANNOTATIONS.file}
    files = _DRAWN | {name: what for name, what in _TABLES.items() if name in own}
    if (story.folder / TEAM_NOTE).exists():
        files[TEAM_NOTE] = "the team's own note, as the earlier tool published it"
    return render("links.html", report=story.document, files=files, notebooks=notebooks)


def draw_sections(story: Story, notebooks: list[str]) -> dict[str, Html]:
    parts = (
        headline,
        filters,
        attention,
        *[incidents] * story.has_incidents,
        *[witnesses] * story.has_witnesses,
        drivers,
        heatmaps,
        changes,
    )
    sections = {it.__name__: it(story) for it in parts}
    return sections | {"links": links(story, notebooks)}


def preview(section: Html) -> Html:
    """A section as a notebook shows it, where its links lead into the page."""
    text = section.text.replace('href="#', f'href="./{PAGE}#')
    return Html(re.sub(r'<(\w+) class="[^"]*\b(?:print|if-filtered)\b.*?</\1>', "", text))


def join_sections(story: Story, sections: Mapping[str, Html], depth: int = IN_RESULTS) -> bytes:
    report, body = story.document, "\n".join(section.text for section in sections.values())
    nav = draw_nav(report.name, report.revision, "", has_notebooks=True)
    return frame_page(report.title, body, report.marks, "report", nav, depth)
