"""Why a cell has its value. The command line and the page both show these lines."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import pandas as pd

from kpibook.errors import count
from kpibook.incidents.causes import FLAG_KINDS, format_annotation
from kpibook.incidents.wording import describe_incident, list_own, read_scores
from kpibook.model.annotations import is_about, touches
from kpibook.model.metrics import C1, DELIVERY, METRICS, QUALITY, REASONS
from kpibook.model.tables import human_size, records, undefuse
from kpibook.record.report import Report
from kpibook.scoring.periods import PeriodSources
from kpibook.sources import NEREUS
from kpibook.weeks import weeks_between

Line = tuple[str, str]
"""A label and its text."""
_NO_SCORE = {"store_behind": "Not yet processed", "unobserved": "Could not be measured"}


def state_value(cell: Any) -> str:
    """`cell` is a row of `cells.csv`, from `tables.records`."""
    if cell.reason == "measured":
        return f"{cell.value:.1f}%, measured"
    if cell.reason in ("fixed", "excluded"):
        state = "Left out" if cell.value is None else f"Typed in as {cell.value:g}%"
        return ": ".join(filter(None, [state, undefuse(cell.override_note)]))
    return f"{_NO_SCORE.get(cell.reason, 'No score')}: {REASONS[cell.reason]}"


class Explainer:
    """All that a report can say of its cells."""

    def __init__(self, report: Report) -> None:
        self._report, self._sources = report, PeriodSources(report.sources)
        self._verdicts = {row[:3]: row for row in records(report.witness)}
        self._statuses, notes = dict(records(report.load(NEREUS))), records(report.annotations)
        self._list_notes = cache(lambda refdes: [note for note in notes if is_about(note, refdes)])
        self._list_incidents = cache(
            lambda refdes: [
                (row, _list_weeks(row, refdes), describe_incident(row))
                for row in list_own(report.incident_rows, refdes)
            ]
        )

    def explain_week(self, cells: Sequence[Any]) -> dict[str, list[Line]]:
        """The lines of one instrument's week, by metric.

        An annotation goes with the lowest score of the kind that its flag marks, or else of the
        kind of loss that it is suggested for, or else of all.
        """
        lines = {cell.metric: self._explain(cell) for cell in cells}
        ranked = sorted(cells, key=lambda cell: 101 if cell.value is None else cell.value)
        for note in self._list_notes(cells[0].refDes) if cells else ():
            if touches(note, cells[0].week, cells[0].week):
                rows = (row for row, _, _ in self._list_incidents(cells[0].refDes))
                kinds = (row.kind for row in rows if note.id in row.annotations.split())
                kind = FLAG_KINDS.get(note.flag) or next(kinds, None)
                cell = min(ranked, key=lambda cell: METRICS[cell.metric].kind != kind)
                lines[cell.metric].append(("OOI's note", format_annotation(note)))
        return lines

    def _explain(self, cell: Any) -> list[Line]:
        lines = _explain_value(cell)
        if verdict := self._verdicts.get(cell[:3]):
            measured = "" if verdict.measured is None else f", at {verdict.measured:.1f}%"
            lines.append(("Cross-check", f"{verdict.verdict}{measured}. {verdict.evidence}"))
        is_latest = cell.metric == C1 and cell.week == self._report.document.weeks[-1]
        if is_latest and (status := self._statuses.get(cell.refDes)):
            lines.append(("Nereus", f"{status} on {self._report.witnesses[NEREUS].day}"))
        for row, weeks, words in self._list_incidents(cell.refDes):
            is_loss = cell.value is not None and cell.value < 100
            if is_loss and row.kind == METRICS[cell.metric].kind and cell.week in weeks:
                lines.append(("Incident", words))
        if source := self._sources.find(cell):
            why = ", as the later report had no score for this week" if source.refDes else ""
            lines.append(("From", f"the report of {source.report}, version {source.revision}{why}"))
        return lines


def _list_weeks(incident: Any, refdes: str) -> Collection[str]:
    """An earlier release kept only an incident's first and last week."""
    return (
        read_scores(incident).get(refdes, {})
        if incident.members
        else weeks_between(incident.first_week, incident.last_week)
    )


def _explain_value(cell: Any) -> list[Line]:
    metric = METRICS[cell.metric]
    explain = {DELIVERY: _explain_delivery, QUALITY: _explain_science}.get(metric.kind)
    lines = explain(cell) if explain else []
    if cell.reason != "measured" and cell.computed is not None:
        how = (
            "on those days alone" if cell.reason == "store_behind" else "without the team's setting"
        )
        lines.insert(0, ("Measured", f"{cell.computed:.1f}% {how}"))
    if cell.status_row:  # It sets only C1's denominator, but often says why the others are low.
        lines.append(("Setting" if metric.follows_status else "Context", cell.status_row))
    if cell.baseline_row:
        lines.append(("Setting", cell.baseline_row))
    if cell.override_row:
        why = "the week is marked failed"
        if cell.reason == "not_deployed":
            why = "the instrument was not yet deployed"
        elif metric.kind == QUALITY:
            why = "a measured C2 beats it" if cell.value is not None else "C2 was not recorded"
        text = f"{cell.override_row} (not applied: {why})"
        if cell.reason in ("fixed", "excluded"):  # `state_value` has given its note.
            text = cell.override_row.removesuffix(f": {undefuse(cell.override_note)}")
        lines.append(("Setting", text))
    return lines


def _exact(size: int) -> str:
    return f"{human_size(size)} ({size:,} bytes)" if size >= 1024 else human_size(size)


def _explain_delivery(cell: Any) -> list[Line]:
    delivered = "unknown" if cell.delivered_bytes is None else _exact(cell.delivered_bytes)
    if cell.files is not None:
        delivered += f" in {count(cell.files, 'file')}, on {cell.days_with_data} of 7 days"
    elif cell.delivered_bytes is not None:
        delivered += "; files and days were not recorded"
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
        return "unknown: its full rate could not be measured"
    expected = _exact(cell.expected_bytes)
    if cell.expected_bytes == cell.baseline_bytes:
        return f"{expected}, its full rate in original_expected.csv"
    automatic = "unknown" if cell.baseline_bytes is None else human_size(cell.baseline_bytes)
    return f"{expected}, in place of {automatic} in original_expected.csv"


def _explain_science(cell: Any) -> list[Line]:
    lines = [("Flags", text) for text in cell.flags.split(" | ") if text]
    if not lines and cell.computed is not None:
        lines = [("Flags", "their counts were not recorded")]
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
