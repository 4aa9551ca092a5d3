"""Why a cell has its value. The command line and the page both show these lines."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

import pandas as pd

from kpibook.errors import count
from kpibook.incidents.causes import format_annotation
from kpibook.model.annotations import is_about, touches
from kpibook.model.metrics import C1, DELIVERY, KINDS, METRICS, QUALITY, REASONS
from kpibook.model.tables import human_size, records
from kpibook.record.report import Report
from kpibook.scoring.periods import PeriodSources
from kpibook.sources import NEREUS

Line = tuple[str, str]
"""A label and its text."""


def state_value(cell: Any) -> str:
    """`cell` is a row of `cells.csv`, from `tables.records`."""
    value = "blank" if cell.value is None else f"{cell.value:.1f}%"
    return f"{value}, {cell.reason}: {REASONS[cell.reason]}"


def format_span(incident: Any) -> str:
    """An incident's days, as closely as they are known."""
    first, last = f"the week labelled {incident.first_week}", f"labelled {incident.last_week}"
    if incident.weeks == 1 and incident.start_known_to == "week":
        return f"in {first}"
    start = {"day": incident.first_day, "week": first, "": f"{first} or before"}
    end = {
        "day": f" to {incident.last_day}",
        "week": f" to {'the week' if incident.start_known_to == 'day' else 'that'} {last}",
        "": f", and last seen in the week {last}",
    }
    return f"from {start[incident.start_known_to]}{end[incident.end_known_to]}"


def _format_extent(incident: Any) -> str:
    others = len(incident.instruments.split()) - 1
    shared = f", with {count(others, 'other instrument')} of its node" if others else ""
    return format_span(incident) + shared


def describe_incident(incident: Any) -> str:
    """An incident in whole sentences, as it concerns one of its instruments."""
    what = "Its C2 was low" if incident.kind == QUALITY else "It lost data"
    text = f"{what} {_format_extent(incident)}. Those weeks scored about {incident.typical:.0f}%."
    text += f" It is marked {incident.status}." if incident.status else ""
    return f"{text} Cause: {incident.cause}" if incident.cause else f"{text} No cause is recorded."


class Explainer:
    """All that a report can say of its cells."""

    def __init__(self, report: Report) -> None:
        self._report, self._sources = report, PeriodSources(report.sources)
        self._verdicts = {row[:3]: row for row in records(report.witness)}
        self._statuses, notes = dict(records(report.load(NEREUS))), records(report.annotations)
        self._list_notes = cache(lambda refdes: [note for note in notes if is_about(note, refdes)])
        self._incidents = defaultdict(list)
        for incident in report.incident_rows:
            for key in product(incident.instruments.split(), KINDS[incident.kind]):
                self._incidents[key].append(incident)

    def explain_week(self, cells: Sequence[Any]) -> dict[str, list[Line]]:
        """The lines of one instrument's week, by metric. Annotations go with the lowest cell."""
        lines = {cell.metric: self._explain(cell) for cell in cells}
        for cell in sorted(cells, key=lambda cell: 101 if cell.value is None else cell.value)[:1]:
            for note in self._list_notes(cell.refDes):
                if touches(note, cell.week, cell.week):
                    lines[cell.metric].append(("Annotation", format_annotation(note)))
        return lines

    def _explain(self, cell: Any) -> list[Line]:
        lines = _explain_value(cell)
        if verdict := self._verdicts.get(cell[:3]):
            measured = "" if verdict.measured is None else f", at {verdict.measured:.1f}%"
            lines.append(("Witness", f"{verdict.verdict}{measured}. {verdict.evidence}"))
        is_latest = cell.metric == C1 and cell.week == self._report.document.weeks[-1]
        if is_latest and (status := self._statuses.get(cell.refDes)):
            lines.append(("Nereus", f"{status} on {self._report.witnesses[NEREUS].day}"))
        for incident in self._incidents.get((cell.refDes, cell.metric), ()):
            is_loss = cell.value is not None and cell.value < 100
            if is_loss and incident.first_week <= cell.week <= incident.last_week:
                lines.append(("Incident", _format_extent(incident)))
                lines += [("Cause", incident.cause)] if incident.cause else []
        if source := self._sources.find(cell):
            why = ", as the later report could not score this cell" if source.refDes else ""
            origin = f"the report of {source.report}, revision {source.revision}"
            lines.append(("From", origin + why))
        return lines


def _explain_value(cell: Any) -> list[Line]:
    metric = METRICS[cell.metric]
    explain = {DELIVERY: _explain_delivery, QUALITY: _explain_science}.get(metric.kind)
    lines = explain(cell) if explain else []
    if cell.reason != "measured" and cell.computed is not None:
        how = "on those days alone" if cell.reason == "store_behind" else "without the curated row"
        lines.insert(0, ("Computed", f"{cell.computed:.1f}% {how}"))
    if cell.status_row:  # It sets only C1's denominator, but often says why the others are low.
        lines.append(("Curated" if metric.follows_status else "Context", cell.status_row))
    if cell.baseline_row:
        lines.append(("Curated", cell.baseline_row))
    if cell.override_row:
        why = "the week is marked failed"
        if cell.reason == "not_deployed":
            why = "the instrument was not yet deployed"
        elif metric.kind == QUALITY:
            why = "a measured C2 beats it" if cell.value is not None else "C2 was not recorded"
        unused = "" if cell.reason in ("fixed", "excluded") else f" (not applied: {why})"
        lines.append(("Curated", cell.override_row + unused))
    return lines


def _exact(size: int) -> str:
    return f"{human_size(size)} ({size:,} bytes)" if size >= 1024 else human_size(size)


def _explain_delivery(cell: Any) -> list[Line]:
    delivered = "unknown" if cell.delivered_bytes is None else _exact(cell.delivered_bytes)
    if cell.files is not None:
        delivered += f" in {count(cell.files, 'file')}, on {cell.days_with_data} of 7 days"
    elif cell.delivered_bytes is not None:
        delivered += "; no receipts, so files and days are not known"
    lines = [("Delivered", delivered)]
    if cell.low_bytes != cell.high_bytes:
        span = f"{cell.low_bytes:,} to {cell.high_bytes:,} bytes"
        if cell.expected_bytes:
            low, high = (100 * n / cell.expected_bytes for n in (cell.low_bytes, cell.high_bytes))
            span += f", or {low:.1f}% to {high:.1f}%"
        lines.append(("Rounding", f"the listed sizes allow {span}"))
    return [*lines, ("Expected", _explain_denominator(cell))]


def _explain_denominator(cell: Any) -> str:
    if cell.expected_bytes is None:
        return "unknown: the baseline crawl could not observe this instrument"
    expected = _exact(cell.expected_bytes)
    if cell.expected_bytes == cell.baseline_bytes:
        return f"{expected}, from original_expected.csv"
    automatic = "unknown" if cell.baseline_bytes is None else human_size(cell.baseline_bytes)
    return f"{expected}, in place of {automatic} in original_expected.csv"


def _explain_science(cell: Any) -> list[Line]:
    lines = [("Flags", text) for text in cell.flags.split(" | ") if text]
    if not lines and cell.computed is not None:
        lines = [("Flags", "no receipts, so the counts are not known")]
    if cell.days_with_data is not None and cell.days_with_data < 7:
        lines.insert(0, ("Records", f"on {cell.days_with_data} of 7 days"))
    if cell.climatology is not None:
        lines.append(("Climatology", f"{cell.climatology:.1f}% did not fail"))
    return lines


def describe_files(files: pd.DataFrame) -> str:
    """`files` is from `Instrument.files`."""
    counted = files[files.outcome == "counted"]
    lines = [f"Files: {len(counted):,} counted, with {_exact(int(counted['bytes'].sum()))}"]
    for file in records(files):
        skipped = "" if file.outcome == "counted" else f"  (not counted: {file.outcome})"
        lines.append(f"  {file.day}  {file.size:>6}  {file.folder}{file.name}{skipped}")
    return "\n".join(lines)
