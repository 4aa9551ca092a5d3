"""What is known of an instrument besides its scores, as stretches of a time axis."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from fnmatch import fnmatchcase
from statistics import mean
from typing import Any, NamedTuple

from kpibook.config.rows import Cause
from kpibook.errors import count
from kpibook.incidents.causes import format_annotation
from kpibook.incidents.wording import describe_incident, list_own
from kpibook.model.annotations import QUALITY_FLAGS, is_about, touches
from kpibook.model.instruments import join_words
from kpibook.model.metrics import METRICS
from kpibook.model.tables import human_size, records, undefuse
from kpibook.record.history import History
from kpibook.sources import NEREUS
from kpibook.views.charts import Axis
from kpibook.views.html import as_clause
from kpibook.weeks import DAY, split_runs

_WARNINGS = (*QUALITY_FLAGS, "not_operational", "not_available")
"""A note with one of these flags is shown at once. The others are a click away."""
_VERDICTS = {
    "delivered": "Other records show that its data did arrive in {weeks} with a typed score",
    "diverted": "Other records show that its data were diverted in {weeks} with a typed score",
    "lost": "Other records show that it lost data in {weeks} with a typed score",
    "unknown": "No other record can check its typed score in {weeks}",
}


class Lane(NamedTuple):
    label: str
    style: str
    text: str
    spans: list[tuple[float, float]]
    week: str | None = None
    """The week to look at first."""


class Events:
    def __init__(self, report: History, causes: Sequence[Cause]) -> None:
        self._report, self._causes, self._notes = report, causes, records(report.annotations)
        self._dated = {dated.name: dated for dated in report.list_reports()}
        self._statuses = dict(records(report.load(NEREUS)))
        self._incidents: dict[str, list[Any]] = defaultdict(list)
        self._verdicts: dict[str, dict[str, list[Any]]] = defaultdict(dict)
        for incident in records(report.incidents.sort_values("first_week", kind="stable")):
            for refdes in incident.instruments.split():
                self._incidents[refdes].append(incident)
        for row in records(report.witness.drop_duplicates(["refDes", "week"])):
            self._verdicts[row.refDes].setdefault(row.verdict, []).append(row)

    def list_for(self, refdes: str, cells: Sequence[Any], axis: Axis) -> list[Lane]:
        losses, curated = self._list_losses(refdes, axis), self._list_curated(cells, axis)
        return [*losses, *curated, *self._list_witnessed(refdes, axis)]

    def _list_losses(self, refdes: str, axis: Axis) -> Iterator[Lane]:
        for incident in list_own(self._incidents[refdes], refdes):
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
        for verdict, rows in sorted(self._verdicts[refdes].items()):
            known = [row.measured for row in rows if row.measured is not None]
            weeks = [row.week for row in rows]
            text = _VERDICTS[verdict].format(weeks=count(len(rows), "week"))
            text += f". Those weeks measured {mean(known):.0f}% on average." if known else "."
            spans = _span_runs(weeks, axis)
            yield Lane("Typed score", f"verdict-{verdict}", text, spans, min(weeks))
        for note in self._notes:
            if is_about(note, refdes) and touches(note, axis.weeks[0], axis.weeks[-1]):
                stop = date.fromisoformat(note.end[:10]) + DAY if note.end else date.max
                span = axis.span(date.fromisoformat(note.start[:10]), stop)
                style = "warning" if note.flag in _WARNINGS else "annotation"
                yield Lane("OOI's note", style, format_annotation(note), [span])
        if status := self._statuses.get(refdes):
            text = f"Nereus listed it as {status} on {self._report.witnesses[NEREUS].day}."
            yield Lane("OOI's status", "status", text, _span_runs(axis.weeks[-1:], axis))

    def _list_curated(self, cells: Sequence[Any], axis: Axis) -> Iterator[Lane]:
        """The team's settings as the reports applied them."""
        told: dict[str, list[Any]] = defaultdict(list)
        corrections: dict[str, str] = {}
        for cell in cells:
            if cell.reason in ("fixed", "excluded"):
                told[tell_override(cell)].append(cell)
            if cell.status and METRICS[cell.metric].follows_status:
                told[tell_status(cell)].append(cell)
            if cell.baseline_row:
                if cell.baseline_row not in corrections:
                    corrections[cell.baseline_row] = self._tell_correction(cell)
                told[corrections[cell.baseline_row]].append(cell)
        for text, covered in told.items():
            codes = join_words(sorted({METRICS[cell.metric].code for cell in covered}))
            spans = _span_runs(sorted({cell.week for cell in covered}), axis)
            yield Lane(f"Setting for {codes}", "curated", f"{text}.", spans)

    def _tell_correction(self, cell: Any) -> str:
        """A cell has no fields for this row, so they come from its report's copy of the file."""
        row = self._dated[cell.report].curated.terms(cell.refDes, cell.week).correction
        if row is None:
            return "Its full rate was set by the team"
        size = human_size(int(row.values["size"]))
        return _add_note(f"Its full rate is set to {size} a week", row.note)


def tell_override(cell: Any) -> str:
    said = f"Typed in as {cell.value:g}%" if cell.reason == "fixed" else "Left out"
    return _add_note(said, cell.override_note)


def tell_status(cell: Any) -> str:
    if cell.status == "failed":
        return _add_note("Marked as failed", cell.status_note)
    return _add_note(
        f"Expected to deliver {human_size(cell.expected_bytes)} a week", cell.status_note
    )


def _add_note(said: str, note: str) -> str:
    return f"{said}: {as_clause(undefuse(note))}" if note else said


def _span_runs(weeks: Sequence[str], axis: Axis) -> list[tuple[float, float]]:
    return [axis.span_weeks(run[0], run[-1]) for run in split_runs(weeks)]
