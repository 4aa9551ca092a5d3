"""A report's `index.html`. Each section is a template, and this module holds what they call."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby
from operator import attrgetter
from statistics import mean
from typing import Any

from kpibook.audit.changes import CAUSES, total_by_cause
from kpibook.audit.explain import Explainer, state_value
from kpibook.audit.mends import list_mends
from kpibook.audit.outlook import forecast
from kpibook.incidents.causes import format_annotation, format_dates
from kpibook.incidents.wording import STATUS_WORDS, describe_loss
from kpibook.model import instruments
from kpibook.model.annotations import is_about
from kpibook.model.metrics import C2, DELIVERY, KINDS, METRICS, describe_measured
from kpibook.model.tables import records
from kpibook.model.workspace import PAGE
from kpibook.record.report import Report
from kpibook.scoring.means import LOW, tabulate_tenths
from kpibook.scoring.review import review_headline
from kpibook.scoring.verdicts import VERDICTS, measure_headline
from kpibook.sources import NEREUS, WITNESSES
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.views import notes, outlook
from kpibook.views.html import IN_RESULTS, Html, render, render_page
from kpibook.views.movement import describe_review
from kpibook.views.notes import find_cost, fit_note
from kpibook.weeks import describe_runs

Section = Callable[..., Html]
MAX_WEEKS = 53
"""The page's heatmaps show the latest weeks of a longer period. The pictures show them all."""


def draw_sections(
    report: Report, notebooks: list[str], targets: Mapping[str, float] | None = None
) -> dict[str, Section]:
    """The sections, in the order that a programme manager reads them.

    The page folds away those that follow the heatmaps, and does not print them.

    `notebooks` names the stages whose pages are, or are about to be, in `notebooks/`.
    """
    cells, weeks, note = report.cells, report.scored_weeks[-MAX_WEEKS:], fit_note(report)
    names, scored = sorted(report.instruments, key=instruments.row_order), cells.value.notna()
    worst = cells[scored & cells.week.isin(weeks)].sort_values("value", kind="stable")
    values: dict[str, dict[str, Any]] = {
        "headline": {
            "note": note,
            "scored": cells[scored].groupby("metric").refDes.nunique().to_dict(),
            "beside": _describe_other_readings(report),
            "forecasts": _describe_forecasts(report, targets or {}),
        },
        "losses": {"note": note, "notes": notes},
        "filter": {
            "sites": {instruments.site_of(name): instruments.name_site(name) for name in names},
            "kinds": {instruments.class_of(name): instruments.name_kind(name) for name in names},
        },
        "heatmaps": _gather_heatmaps(report, names, weeks),
        "outlook": {"outlook": outlook},
        "attention": {"shown": weeks, "format_annotation": format_annotation},
        "incidents": {
            "shown": weeks,
            "format_annotation": format_annotation,
            "find_cost": find_cost,
            "describe_loss": describe_loss,
            "STATUS_WORDS": STATUS_WORDS,
        },
        "drivers": {"worst_weeks": worst.groupby(["metric", "refDes"]).week.first().to_dict()},
        "witnesses": _gather_witnesses(report),
        "changes": {"CAUSES": CAUSES, "by_cause": total_by_cause, "origins": _list_origins(report)},
        "links": {"notebooks": notebooks},
    }
    mends = [] if report.is_period else list_mends(report)
    shared = {"report": report, "document": report.document, "mends": mends}
    return {name: partial(render, f"{name}.html", **shared, **values[name]) for name in values}


def preview(section: Section) -> Html:
    """A section as a notebook shows it: its links lead into the page, and nothing is for print."""
    return section(on_page=False, page=f"../{PAGE}", folder="..")


def join_sections(report: Report, sections: Mapping[str, Section]) -> bytes:
    drawn = {name: draw(on_page=True, page="", folder=".").text for name, draw in sections.items()}
    return render_page("report.html", IN_RESULTS, document=report.document, sections=drawn)


def describe_answer(capture: Capture) -> str:
    """What came of asking a witness."""
    when = f"{capture.day} at {capture.captured_at[11:16]} UTC"
    if capture.cause and not capture.rows:
        return f"could not be read on {when}: {capture.cause}"
    text = f"{capture.summary}, as read on {when}"
    text += f", but {capture.cause}" if capture.cause else ""
    text += "" if capture.is_timely else ". That is too long after these weeks to speak for them"
    return text


def describe_witnesses(captures: Mapping[Source, Capture]) -> dict[str, str]:
    """By title, what came of asking each witness."""
    answers = {witness.title: "not asked." for witness in WITNESSES.values()}
    for witness, capture in captures.items():
        mark = " Synthetic." if capture.synthetic else ""
        answers[witness.title] = f"{describe_answer(capture)}.{mark}"
    return answers


def _describe_forecasts(report: Report, targets: Mapping[str, float]) -> dict[str, str]:
    """By metric, where a period will end, beside its target."""
    weeks, metrics = report.document.weeks, report.metrics if report.is_period else []
    rows = (forecast(name, report.means[name], weeks, targets.get(name)) for name in metrics)
    return {row.metric: outlook.describe_forecast(row) for row in rows}


def _describe_other_readings(report: Report) -> dict[str, str]:
    """By metric, the figure that other records give: as measured, or as reviewed."""
    measured = measure_headline(report.cells, report.witness)
    readings = {metric: describe_measured(metric, figures) for metric, figures in measured.items()}
    if reviewed := review_headline(report.review):
        readings[C2] = describe_review(reviewed)
    return readings


def _gather_witnesses(report: Report) -> dict[str, Any]:
    table = report.witness[report.witness.metric.isin(KINDS[DELIVERY])]
    weekly = records(table.drop_duplicates(["refDes", "week"]))
    annotations = [
        (note, format_dates(note), names)
        for note in records(report.annotations)[::-1]
        if (names := [name for name in report.instruments if is_about(note, name)])
    ]
    by_instrument = [list(rows) for _, rows in groupby(weekly, attrgetter("refDes"))]
    noted = report.review[report.review.reviewed_low < report.review.value]
    means = noted.groupby("refDes")[["value", "reviewed_low", "reviewed_high"]].mean()
    return {
        "reviewed": means.assign(weeks=noted.refDes.value_counts()).reset_index(),
        "answers": {} if report.is_period else describe_witnesses(report.witnesses),
        "fixed": sorted(by_instrument, key=lambda rows: -_count_verdicts(rows)["lost"]),
        "totals": _count_verdicts(weekly),
        "statuses": records(report.load(NEREUS)),
        "annotations": annotations,
        "count_verdicts": _count_verdicts,
        "mean": mean,
        "VERDICTS": VERDICTS,
    }


def _count_verdicts(rows: list[Any]) -> Counter[str]:
    return Counter(row.verdict for row in rows)


def _list_origins(report: Report) -> dict[tuple[str, ...], list[str]]:
    """The metrics that a period takes from each revision, run of weeks and instrument."""
    origins: dict[tuple[str, ...], list[str]] = {}
    for key, weeks in report.sources.groupby(["refDes", "report", "revision", "metric"]).week:
        refdes, name, revision, metric = map(str, key)
        origins.setdefault((name, revision, describe_runs(weeks), refdes), []).append(metric)
    return origins


def _gather_heatmaps(report: Report, names: list[str], weeks: list[str]) -> dict[str, Any]:
    shown, metrics = report.cells[report.cells.week.isin(weeks)], report.metrics
    cells = {(cell.metric, cell.refDes, cell.week): cell for cell in records(shown)}
    is_low = (shown.reason == "unobserved") | (shown.value < LOW)
    # Most lines recur in many cells, so each is stored once and cells hold its number.
    lines: dict[tuple[str, str], int] = {}
    explainer = Explainer(report)

    def explain(refdes: str, week: str) -> list[list[int]]:
        known = [cell for metric in metrics if (cell := cells.get((metric, refdes, week)))]
        why = explainer.explain_week(known)
        told = {cell.metric: [("", state_value(cell)), *why[cell.metric]] for cell in known}
        return [[lines.setdefault(line, len(lines)) for line in told.get(m, [])] for m in metrics]

    tenths = (tabulate_tenths(shown, metric) for metric in metrics)
    rows = (records(table.reindex(index=names, columns=weeks).astype("Int64")) for table in tenths)
    # What the scripts need to explain a cell, take a filter's means and link to the receipts.
    data = {
        "weeks": weeks,
        "is_cut": weeks != report.scored_weeks,
        "why": {name: [explain(name, week) for week in weeks] for name in names},
        "lines": list(lines),
        "metrics": [(METRICS[metric].code, metric) for metric in metrics],
        "plain": {name: instruments.name_plainly(name) for name in names},
        "keywords": {name: instruments.list_keywords(name) for name in names},
        "tenths": dict(zip(names, zip(*rows, strict=True), strict=True)),
        "own": str(report),
        "sources": {
            f"{row.week} {metrics.index(row.metric)} {row.refDes}": f"{row.report}/{row.revision}"
            for row in records(report.sources[report.sources.week.isin(weeks)])
            if row.metric in metrics
        },
    }
    return {
        "names": names,
        "cells": cells,
        "low": {*shown.refDes[is_low]},
        "data": data,
        "LOW": LOW,
    }
