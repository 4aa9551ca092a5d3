"""What `kpibook alerts` prints, and what the pages share with it."""

from collections.abc import Iterator, Sequence
from typing import Any

from kpibook.audit.gap_rules import GAP_RULES, REMOVAL
from kpibook.errors import count, name_some
from kpibook.incidents.causes import format_annotation, list_sentences
from kpibook.incidents.wording import describe_incident
from kpibook.model.instruments import name_instruments, name_plainly, node_of
from kpibook.model.metrics import C3, METRICS
from kpibook.model.tables import records
from kpibook.record.report import Report
from kpibook.scoring.pivots import grid
from kpibook.weeks import own_monday

_SHARP = 20
"""A move of this many points in a week is worth naming."""


def name_subject(row: Any, everyone: Sequence[str]) -> str:
    """The plain name of what an alert or an incident is about."""
    if "-" not in row.subject:  # It is a source, or the catalog.
        return str(row.subject.capitalize())
    names = row.instruments.split()
    words = name_instruments(names, everyone) if names[1:] else name_plainly(names[0])
    return words[0].upper() + words[1:] if names[1:] else words


def choose_week(row: Any, shown: Sequence[str]) -> str:
    """The week of a page at which an alert or an incident opens, if the page has one."""
    week = shown[-1] if row.open == "true" and row.last_week < shown[0] else row.last_week
    return max((label for label in shown if label <= week), default="")


def list_suggested(report: Report) -> dict[str, list[Any]]:
    """By id, the annotations that may give the cause of each incident that has none."""
    notes = {note.id: note for note in records(report.annotations)}
    return {
        row.id: [notes[key] for key in row.annotations.split()]
        for row in report.incident_rows
        if not row.cause
    }


def describe_last_week(report: Report) -> str:
    last = report.scored_weeks[-1]
    before, moves = str(own_monday(last)), []
    if before not in report.scored_weeks:
        return f"The week to {last} has no week before it in this report."
    for metric in report.metrics:
        means, code = report.means[metric], METRICS[metric].code
        was, now = (
            round(means[week]) if week in means else "not scored" for week in (before, last)
        )
        moves.append(f"{code} still {now}" if was == now else f"{code} {was} to {now}")
    text = f"In the week to {last}, against the week before: {', '.join(moves)}."
    scores = grid(report.cells, C3, "value").clip(upper=100)
    change = scores[last] - scores[before]
    for verb, moved in (("fell", change[change <= -_SHARP]), ("rose", change[change >= _SHARP])):
        who = [
            name_instruments(list(rows.index), report.instruments)
            for _, rows in moved.groupby(node_of, sort=False)
        ]
        text += f" Delivery {verb} sharply for {name_some(who)}." if who else ""
    return text


def describe_alerts(report: Report, alerts: Sequence[Any]) -> Iterator[str]:
    suggested = list_suggested(report)
    for alert in alerts:
        is_acknowledged = alert.acknowledged == "true"
        state = "NEW" if alert.new == "true" else "open" if alert.open == "true" else "ended"
        state += ", ended" if alert.new == "true" and alert.open == "false" else ""
        state += ", acknowledged" if is_acknowledged else ""
        weeks = f"{alert.first_week} to {alert.last_week}" if alert.weeks > 1 else alert.first_week
        yield f"\n{alert.id}  {alert.subject}  {weeks}  ({state})"
        yield f"  {name_subject(alert, report.instruments)}: {alert.message}."
        yield f"  Cause: {alert.cause}" if is_acknowledged else f"  {alert.advice}"
        for note in suggested.get(alert.incident, ()):
            yield f"  A possible cause is OOI's note {format_annotation(note, numbered=True)}"
            choice = " --sentence 1 (or another, or several)" if list_sentences(note)[1:] else ""
            yield f"  To accept that: kpibook acknowledge {alert.id} --annotation {note.id}{choice}"
        if alert.offers and not is_acknowledged:
            other = ", with --exclude to leave it out" if alert.other_row else ""
            yield f"  To change the settings: kpibook adopt {alert.id}{other}"
        if (alert.incident or alert.rule in GAP_RULES) and not is_acknowledged:
            yield f'  To give your own words: kpibook acknowledge {alert.id} "CAUSE"'
        if alert.rule == REMOVAL and not is_acknowledged:
            yield f'  To take the loss as real: kpibook adopt {alert.id} --note "CAUSE"'


def describe_quiet_incidents(report: Report) -> Iterator[str]:
    """The incidents that raise no alert, as they are small or a curated row accounts for them."""
    alerted = {alert.incident for alert in report.alerts}
    if quiet := [row for row in report.incident_rows if row.id not in alerted]:
        yield f"\n{count(len(quiet), 'incident')} with no alert:"
    for row in quiet:
        yield f"{row.id}  {name_subject(row, report.instruments)}: {describe_incident(row)}"
