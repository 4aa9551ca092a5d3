"""The sections of `index.html`, in the order that a programme manager reads them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from kpibook.audit.annotations import spell_annotation
from kpibook.audit.changes import CAUSES, total_by_cause
from kpibook.audit.drivers import LOW
from kpibook.audit.explain import Explainer, spell_span, state_value
from kpibook.model.metrics import METRICS, class_of, short_code, site_of
from kpibook.model.names import name_instruments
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
from kpibook.scoring.pivots import axes, whole_percent
from kpibook.views import palette
from kpibook.views.html import Html, frame_page, render
from kpibook.views.spark import chart
from kpibook.views.story import Story
from kpibook.views.witnesses import witnesses
from kpibook.weeks import Window, describe_runs

MAX_WEEKS = 53
"""The page's heatmaps show the latest weeks of a longer period. The pictures show them all."""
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
    notes = {it.id: spell_annotation(it) for it in records(story.annotations)}
    return render("incidents.html", story=story, names=names, spell_span=spell_span, notes=notes)


def drivers(story: Story) -> Html:
    worst = story.cells[story.cells.value.notna() & story.cells.week.isin(_shown_weeks(story))]
    worst = worst.sort_values("value", kind="stable").drop_duplicates(["metric", "refDes"])
    weeks = dict(zip(zip(worst.metric, worst.refDes, strict=True), worst.week, strict=True))
    most = max((rows[0].points_lost for rows in story.drivers.values() if rows), default=1)
    return render("drivers.html", story=story, worst_weeks=weeks, most=most)


def _shown_weeks(story: Story) -> list[str]:
    return axes(story.cells)[1][-MAX_WEEKS:]


def heatmaps(story: Story) -> Html:
    instruments, weeks = axes(story.cells)[0], _shown_weeks(story)
    rows = records(story.cells[story.cells.week.isin(weeks)])
    cells = {(cell.metric, cell.refDes, cell.week): cell for cell in rows}
    codes = Counter(map(short_code, instruments))
    labels = {it: short_code(it) if codes[short_code(it)] == 1 else it for it in instruments}
    # Most lines recur in many cells, so each is stored once and cells hold its number.
    lines: dict[tuple[str, str], int] = {}
    explainer = Explainer(story)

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
    return render(
        "heatmaps.html",
        story=story,
        weeks=weeks,
        is_cut=len(weeks) < story.cells.week.nunique(),
        labels=labels,
        tables=tables,
        mean_cell=lambda mean: _cell(None if mean is None else float(round(mean)), "mean"),
        colours=[(score, palette.fill(score), palette.ink(score)) for score in range(101)],
        data={"weeks": weeks, "lines": list(lines), "why": why},
        low=LOW,
    )


def _row(refdes: str, cells: list[Any]) -> tuple[str, bool, Markup]:
    """Built here, not in Jinja, for speed. A cell holds only digits and our own marks."""
    known = [cell for cell in cells if cell]
    is_low = any(
        it.reason == "unobserved" or (it.value is not None and it.value < LOW) for it in known
    )
    parts = (_cell(cell.value, cell.reason) if cell else _cell(None, "") for cell in cells)
    return refdes, is_low, Markup("").join(parts)


def _cell(value: float | None, reason: str) -> Markup:
    if value is None:
        style = reason if reason in palette.GLYPHS else "blank"
        return Markup(f'<td class="{style}">{palette.GLYPHS.get(reason, palette.OTHER_BLANK)}</td>')
    style = "over" if value > 100 else f"v{round(value)}"
    return Markup(
        f'<td class="{style}{" fixed" * (reason == "fixed")}">{whole_percent(value)}</td>'
    )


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
    return Html(section.text.replace('href="#', f'href="./{PAGE}#'))


def join_sections(story: Story, sections: Mapping[str, Html]) -> bytes:
    body = "\n".join(section.text for section in sections.values())
    return frame_page(story.document.title, body, story.document.marks)


def drop_packet_link(page: bytes) -> bytes:
    """A packet cannot hold itself."""
    before, _, rest = page.partition(b"<!--packet-->")
    return before + rest.partition(b"<!--/packet-->")[2]
