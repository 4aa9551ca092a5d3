"""What is known of an instrument besides its scores, as stretches of a time axis."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from statistics import mean
from typing import Any

from kpibook.audit.explain import describe_incident
from kpibook.config.rows import Cause
from kpibook.errors import count
from kpibook.incidents.causes import format_annotation
from kpibook.model.annotations import is_about, touches
from kpibook.model.tables import records, undefuse
from kpibook.record.report import Report
from kpibook.sources import NEREUS
from kpibook.views.markdown import as_clause
from kpibook.views.site.axis import Axis
from kpibook.weeks import DAY, split_runs

_LINE_NUMBER = re.compile(r"(?<=\.csv):\d+")


@dataclass(frozen=True)
class Event:
    label: str
    style: str
    text: str
    spans: list[tuple[float, float]]
    week: str | None = None
    """The one to look at first."""


class Events:
    def __init__(self, record: Report, causes: Sequence[Cause]) -> None:
        self._record, self._causes, self._notes = record, causes, records(record.annotations)
        self._statuses = dict(records(record.load(NEREUS)))
        self._incidents: dict[str, list[Any]] = defaultdict(list)
        self._verdicts: dict[str, list[Any]] = defaultdict(list)
        for incident in records(record.incidents.sort_values("first_week", kind="stable")):
            for refdes in incident.instruments.split():
                self._incidents[refdes].append(incident)
        for verdict in records(record.witness.drop_duplicates(["refDes", "week"])):
            self._verdicts[verdict.refDes].append(verdict)

    def list_for(self, refdes: str, cells: Sequence[Any], axis: Axis) -> list[Event]:
        return [
            *self._list_incidents(refdes, axis),
            *self._list_causes(refdes, axis),
            *_list_curated(cells, axis),
            *self._list_verdicts(refdes, axis),
            *self._list_statements(refdes, axis),
        ]

    def _list_incidents(self, refdes: str, axis: Axis) -> Iterator[Event]:
        for it in self._incidents[refdes]:
            first, last = map(date.fromisoformat, (it.first_day, it.last_day))
            week = max(it.first_week, axis.weeks[0])
            yield Event(
                "Incident",
                "incident",
                as_clause(describe_incident(it)) + ".",
                [axis.span(first, last + DAY)],
                week,
            )

    def _list_causes(self, refdes: str, axis: Axis) -> Iterator[Event]:
        for it in self._causes:
            if fnmatchcase(refdes, it.pattern) and it.touches(axis.weeks[0], axis.weeks[-1]):
                dates = f" From {it.start}." * bool(it.start) + f" Until {it.end}." * bool(it.end)
                span = axis.span(it.start or date.min, it.end or date.max)
                yield Event("Cause", "cause", f"{as_clause(it.text)}.{dates}", [span])

    def _list_verdicts(self, refdes: str, axis: Axis) -> Iterator[Event]:
        groups: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for it in self._verdicts[refdes]:
            groups[it.verdict, it.witness].append(it)
        for (verdict, witness), rows in sorted(groups.items()):
            known, weeks = (
                [it.measured for it in rows if it.measured is not None],
                [it.week for it in rows],
            )
            text = f"Its fixed score has the verdict “{verdict}” in {count(len(rows), 'week')}"
            text += f", which measured {mean(known):.0f}% on average" if known else ""
            text += f". Witness: {witness or 'none'}."
            yield Event("Witness", f"verdict-{verdict}", text, _span_runs(weeks, axis), min(weeks))

    def _list_statements(self, refdes: str, axis: Axis) -> Iterator[Event]:
        for it in self._notes:
            if is_about(it, refdes) and touches(it, axis.weeks[0], axis.weeks[-1]):
                stop = date.fromisoformat(it.end[:10]) + DAY if it.end else date.max
                span = axis.span(date.fromisoformat(it.start[:10]), stop)
                yield Event("OOI's annotation", "annotation", format_annotation(it), [span])
        if status := self._statuses.get(refdes):
            day = self._record.witnesses[NEREUS].day
            span = axis.span_weeks(axis.weeks[-1], axis.weeks[-1])
            yield Event("Nereus", "annotation", f"Its status was {status} on {day}.", [span])


def _list_curated(cells: Sequence[Any], axis: Axis) -> Iterator[Event]:
    """The rows as the reports applied them. A row's line may differ from one report to the next."""
    by_text: dict[str, set[str]] = defaultdict(set)
    for cell in cells:
        for text in filter(None, (cell.status_row, cell.baseline_row, cell.override_row)):
            by_text[text].add(cell.week)
    weeks: dict[str, set[str]] = defaultdict(set)
    for text, own in by_text.items():
        weeks[_LINE_NUMBER.sub("", undefuse(text), 1)] |= own
    for text, own in weeks.items():
        yield Event("Curated row", "curated", as_clause(text), _span_runs(sorted(own), axis))


def _span_runs(weeks: Sequence[str], axis: Axis) -> list[tuple[float, float]]:
    return [axis.span_weeks(run[0], run[-1]) for run in split_runs(weeks)]
