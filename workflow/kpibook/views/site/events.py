"""What is known of an instrument besides its scores, as stretches of a time axis."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from fnmatch import fnmatchcase
from statistics import mean
from typing import Any, NamedTuple

from kpibook.audit.explain import describe_incident
from kpibook.config.rows import Cause
from kpibook.errors import count
from kpibook.incidents.causes import format_annotation
from kpibook.model.annotations import is_about, touches
from kpibook.model.tables import records, undefuse
from kpibook.record.report import Report
from kpibook.sources import NEREUS
from kpibook.views.charts import Axis
from kpibook.views.html import as_clause
from kpibook.weeks import DAY, split_runs

_LINE_NUMBER = re.compile(r"(?<=\.csv):\d+")
"""A cell cites a curated row as `file.csv:3`. The line may differ from one report to the next."""


class Lane(NamedTuple):
    label: str
    style: str
    text: str
    spans: list[tuple[float, float]]
    week: str | None = None
    """The week to look at first."""


class Events:
    def __init__(self, report: Report, causes: Sequence[Cause]) -> None:
        self._report, self._causes, self._notes = report, causes, records(report.annotations)
        self._statuses = dict(records(report.load(NEREUS)))
        self._incidents: dict[str, list[Any]] = defaultdict(list)
        self._verdicts: dict[str, dict[tuple[str, str], list[Any]]] = defaultdict(dict)
        for incident in records(report.incidents.sort_values("first_week", kind="stable")):
            for refdes in incident.instruments.split():
                self._incidents[refdes].append(incident)
        for row in records(report.witness.drop_duplicates(["refDes", "week"])):
            self._verdicts[row.refDes].setdefault((row.verdict, row.witness), []).append(row)

    def list_for(self, refdes: str, cells: Sequence[Any], axis: Axis) -> list[Lane]:
        losses, curated = self._list_losses(refdes, axis), _list_curated(cells, axis)
        return [*losses, *curated, *self._list_witnessed(refdes, axis)]

    def _list_losses(self, refdes: str, axis: Axis) -> Iterator[Lane]:
        for incident in self._incidents[refdes]:
            first, last = map(date.fromisoformat, (incident.first_day, incident.last_day))
            text, span = f"{as_clause(describe_incident(incident))}.", axis.span(first, last + DAY)
            yield Lane(
                "Incident", "incident", text, [span], max(incident.first_week, axis.weeks[0])
            )
        for cause in self._causes:
            if fnmatchcase(refdes, cause.pattern) and cause.touches(axis.weeks[0], axis.weeks[-1]):
                text = f"{as_clause(cause.text)}."
                text += f" From {cause.start}." if cause.start else ""
                text += f" Until {cause.end}." if cause.end else ""
                span = axis.span(cause.start or date.min, cause.end or date.max)
                yield Lane("Cause", "cause", text, [span])

    def _list_witnessed(self, refdes: str, axis: Axis) -> Iterator[Lane]:
        for (verdict, witness), rows in sorted(self._verdicts[refdes].items()):
            known = [row.measured for row in rows if row.measured is not None]
            weeks = [row.week for row in rows]
            text = f"Its fixed score has the verdict “{verdict}” in {count(len(rows), 'week')}"
            text += f", which measured {mean(known):.0f}% on average" if known else ""
            text += f". Witness: {witness or 'none'}."
            yield Lane("Witness", f"verdict-{verdict}", text, _span_runs(weeks, axis), min(weeks))
        for note in self._notes:
            if is_about(note, refdes) and touches(note, axis.weeks[0], axis.weeks[-1]):
                stop = date.fromisoformat(note.end[:10]) + DAY if note.end else date.max
                span = axis.span(date.fromisoformat(note.start[:10]), stop)
                yield Lane("OOI's annotation", "annotation", format_annotation(note), [span])
        if status := self._statuses.get(refdes):
            text = f"Its status was {status} on {self._report.witnesses[NEREUS].day}."
            yield Lane("Nereus", "annotation", text, _span_runs(axis.weeks[-1:], axis))


def _list_curated(cells: Sequence[Any], axis: Axis) -> Iterator[Lane]:
    """The curated rows as the reports applied them."""
    weeks: dict[str, set[str]] = defaultdict(set)
    for cell in cells:
        for quote in filter(None, (cell.status_row, cell.baseline_row, cell.override_row)):
            weeks[_LINE_NUMBER.sub("", quote, 1)].add(cell.week)
    for quote, covered in weeks.items():
        spans = _span_runs(sorted(covered), axis)
        yield Lane("Curated row", "curated", as_clause(undefuse(quote)), spans)


def _span_runs(weeks: Sequence[str], axis: Axis) -> list[tuple[float, float]]:
    return [axis.span_weeks(run[0], run[-1]) for run in split_runs(weeks)]
