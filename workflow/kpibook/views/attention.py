"""What `kpibook alerts` prints."""

from collections.abc import Iterator, Sequence
from typing import Any

from kpibook.audit.explain import format_span
from kpibook.errors import count, name_some
from kpibook.model.instruments import node_of, short_code
from kpibook.model.metrics import C3, KINDS, METRICS
from kpibook.record.report import Report
from kpibook.scoring.pivots import grid
from kpibook.weeks import own_monday

_SHARP = 20
"""A move of this many points in a week is worth naming."""


def describe_last_week(built: Report) -> str:
    last = built.scored_weeks[-1]
    before, moves = str(own_monday(last)), []
    for metric, means in built.means.items():
        was, now = (round(means[it]) if it in means else "not scored" for it in (before, last))
        moves.append(
            f"{METRICS[metric].code} {was} to {now}"
            if was != now
            else f"{METRICS[metric].code} still {now}"
        )
    if before not in built.scored_weeks:
        return f"The week labelled {last} has no week before it in this report."
    scores = grid(built.cells, C3, "value").clip(upper=100)
    change, tails = scores[last] - scores[before], []
    for verb, names in (
        ("fell", change.index[change <= -_SHARP]),
        ("rose", change.index[change >= _SHARP]),
    ):
        nodes = [
            [it for it in names if node_of(it) == node]
            for node in dict.fromkeys(map(node_of, names))
        ]
        found = [
            f"{len(it)} instruments of {node_of(it[0])}" if it[1:] else short_code(it[0])
            for it in nodes
        ]
        tails += [f" Delivery {verb} sharply for {name_some(found)}."] * bool(found)
    return (
        f"In the week labelled {last}, against the week before: {', '.join(moves)}.{''.join(tails)}"
    )


def describe_alerts(built: Report, alerts: Sequence[Any]) -> Iterator[str]:
    suggesting = {it.id: it for it in built.incident_rows if it.annotations and not it.cause}
    for alert in alerts:
        state = "NEW" if alert.new == "true" else "open" if alert.open == "true" else "ended"
        state += ", ended" * (alert.new == "true" and alert.open == "false")
        state += ", acknowledged" * (alert.acknowledged == "true")
        weeks = alert.first_week + f" to {alert.last_week}" * (alert.weeks > 1)
        yield f"\n{alert.id}  {alert.subject}  {weeks}  ({state})"
        yield f"  {alert.message}."
        yield f"  Cause: {alert.cause}" if alert.acknowledged == "true" else f"  {alert.advice}"
        if incident := suggesting.get(alert.incident):
            note = incident.annotations.split()[0]
            yield f"  OOI's annotation {note} may give the cause: {incident.suggested_cause}"
            yield f"  To accept that: kpibook acknowledge {alert.id} --annotation {note}"
        if alert.offers and alert.acknowledged != "true":
            other = ", with --exclude for the exclusion" * bool(alert.other_row)
            yield f"  To take its ready row: kpibook adopt {alert.id}{other}"


def describe_quiet_incidents(built: Report) -> Iterator[str]:
    """Those that raise no alert, since they are small or a curated row accounts for them."""
    alerted = {it.incident for it in built.alerts}
    if quiet := [it for it in built.incident_rows if it.id not in alerted]:
        yield f"\n{count(len(quiet), 'incident')} with no alert:"
    for it in quiet:
        cause = ": ".join(filter(None, [it.status, it.cause])) or "no cause recorded"
        code = METRICS[KINDS[it.kind][-1]].code
        yield f"{it.id}  {it.subject}  {code} near {it.typical:.0f} {format_span(it)} ({cause})"
