"""What `kpibook alerts` prints."""

from collections.abc import Iterator, Sequence
from typing import Any

from kpibook.audit.explain import format_span
from kpibook.audit.gap_rules import GAP_RULES, REMOVAL
from kpibook.errors import count, name_some
from kpibook.model.instruments import node_of, short_code
from kpibook.model.metrics import C3, KINDS, METRICS
from kpibook.record.report import Report
from kpibook.scoring.pivots import grid
from kpibook.weeks import own_monday

_SHARP = 20
"""A move of this many points in a week is worth naming."""


def describe_last_week(report: Report) -> str:
    last = report.scored_weeks[-1]
    before, moves = str(own_monday(last)), []
    if before not in report.scored_weeks:
        return f"The week labelled {last} has no week before it in this report."
    for metric in report.metrics:
        means, code = report.means[metric], METRICS[metric].code
        was, now = (
            round(means[week]) if week in means else "not scored" for week in (before, last)
        )
        moves.append(f"{code} still {now}" if was == now else f"{code} {was} to {now}")
    text = f"In the week labelled {last}, against the week before: {', '.join(moves)}."
    scores = grid(report.cells, C3, "value").clip(upper=100)
    change = scores[last] - scores[before]
    for verb, moved in (("fell", change[change <= -_SHARP]), ("rose", change[change >= _SHARP])):
        who = [
            f"{len(rows)} instruments of {node}" if len(rows) > 1 else short_code(rows.index[0])
            for node, rows in moved.groupby(node_of, sort=False)
        ]
        text += f" Delivery {verb} sharply for {name_some(who)}." if who else ""
    return text


def describe_alerts(report: Report, alerts: Sequence[Any]) -> Iterator[str]:
    suggesting = {row.id: row for row in report.incident_rows if row.annotations and not row.cause}
    for alert in alerts:
        is_acknowledged = alert.acknowledged == "true"
        state = "NEW" if alert.new == "true" else "open" if alert.open == "true" else "ended"
        state += ", ended" if alert.new == "true" and alert.open == "false" else ""
        state += ", acknowledged" if is_acknowledged else ""
        weeks = f"{alert.first_week} to {alert.last_week}" if alert.weeks > 1 else alert.first_week
        yield f"\n{alert.id}  {alert.subject}  {weeks}  ({state})"
        yield f"  {alert.message}."
        yield f"  Cause: {alert.cause}" if is_acknowledged else f"  {alert.advice}"
        if incident := suggesting.get(alert.incident):
            note = incident.annotations.split()[0]
            yield f"  OOI's annotation {note} may give the cause: {incident.suggested_cause}"
            yield f"  To accept that: kpibook acknowledge {alert.id} --annotation {note}"
        if alert.offers and not is_acknowledged:
            other = ", with --exclude for the exclusion" if alert.other_row else ""
            yield f"  To take its ready row: kpibook adopt {alert.id}{other}"
        if alert.rule in GAP_RULES and not is_acknowledged:
            yield f'  To acknowledge it: kpibook acknowledge {alert.id} "CAUSE"'
        if alert.rule == REMOVAL and not is_acknowledged:
            yield f'  To take the loss as real: kpibook adopt {alert.id} --note "CAUSE"'


def describe_quiet_incidents(report: Report) -> Iterator[str]:
    """The incidents that raise no alert, as they are small or a curated row accounts for them."""
    alerted = {alert.incident for alert in report.alerts}
    if quiet := [row for row in report.incident_rows if row.id not in alerted]:
        yield f"\n{count(len(quiet), 'incident')} with no alert:"
    for row in quiet:
        cause = ": ".join(filter(None, [row.status, row.cause])) or "no cause recorded"
        code = METRICS[KINDS[row.kind][-1]].code
        yield f"{row.id}  {row.subject}  {code} near {row.typical:.0f} {format_span(row)} ({cause})"
