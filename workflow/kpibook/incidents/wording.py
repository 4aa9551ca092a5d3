"""An incident in words, for every surface. An `incident` here is a row of `incidents.csv`."""

import json
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Any

from kpibook.errors import count
from kpibook.model.metrics import DELIVERY
from kpibook.scoring.cells import STRAY

Scores = Mapping[str, Mapping[str, float]]
"""Scores by refDes, and then by week in order."""

STATUS_WORDS = {"failed": "failed", "reduced": "sampling less", "fixed": "a typed score"}
_NEAR = 10
"""Scores within this many points of each other are at one level."""


def is_silent(scores: Scores, is_over: bool) -> bool:
    """Whether a loss is a stop. The first and last week of a stop may be part weeks."""
    rows = (list(row.values()) for row in scores.values())
    return all(max(row[1:-1] or row) < STRAY and (is_over or row[-1] < STRAY) for row in rows)


def describe_course(kind: str, scores: Scores, is_over: bool) -> str:
    """The level of a loss and how it moved, as in "delivered about 52%".

    One figure stands for the weeks only if most are near it, and so is the latest.
    """
    rows = [list(row.values()) for row in scores.values()]
    pooled = [score for row in rows for score in row]
    typical, latest = median(pooled), median(row[-1] for row in rows)
    verb, unit = ("delivered", "") if kind == DELIVERY else ("passed", " of checks")
    if kind == DELIVERY and is_silent(scores, is_over):
        return "delivered nothing"
    has_fallen = all(
        max(abs(row[-1] - latest), row[-1] - min(row)) <= _NEAR < row[0] - row[-1] for row in rows
    )
    is_steady = 4 * sum(abs(score - typical) <= _NEAR for score in pooled) >= 3 * len(pooled)
    if is_steady and (is_over or abs(latest - typical) <= (_NEAR / 2 if has_fallen else _NEAR)):
        if kind == DELIVERY and typical < STRAY:
            return "delivered next to nothing"
        dip = f" ({min(pooled):.0f}% at worst)" if min(pooled) < typical - 2 * _NEAR else ""
        return f"{verb} {'about ' if pooled[1:] else ''}{typical:.0f}%{unit}{dip}"
    if has_fallen:
        what = "the data expected" if kind == DELIVERY else "checks passed"
        return f"fell from {median(row[0] for row in rows):.0f}% to {latest:.0f}% of {what}"
    lately = "" if is_over or rows[1:] else f" (lately {latest:.0f}%)"
    return f"{verb} between {min(pooled):.0f}% and {max(pooled):.0f}%{unit}{lately}"


def read_scores(incident: Any) -> Scores:
    """An incident's scores in its report. An earlier release kept only their median and last."""
    members = json.loads(incident.members or "{}")
    scores = {refdes: own["scores"] for refdes, own in members.items() if own["scores"]}
    kept = {incident.first_week: incident.typical, incident.last_week: incident.latest}
    return scores or {incident.subject: kept}


def list_own(incidents: Iterable[Any], refdes: str) -> list[Any]:
    """An instrument's incidents. A shared one has its own scores, dates, status and cause."""
    rows = []
    for incident in incidents:
        if refdes not in incident.instruments.split():
            continue
        if (own := json.loads(incident.members or "{}").get(refdes)) is None:
            rows.append(incident)
        elif scores := own.pop("scores"):
            rows.append(incident._replace(**own, members=json.dumps({refdes: {"scores": scores}})))
    return rows


def is_current(incident: Any) -> bool:
    """An incident stays open through blank weeks, but nothing is known of those."""
    return bool(incident.open == "true" and incident.last_week >= incident.as_of)


def _format_start(incident: Any) -> str:
    week = f"the week to {incident.first_week}"
    starts = {"day": incident.first_day, "week": week, "": f"{week} or earlier"}
    return str(starts[incident.start_known_to])


def _format_end(incident: Any) -> str:
    week = f"the week to {incident.last_week}"
    ends = {"day": incident.last_day, "week": week, "": f"at least {week}"}
    return f"until {ends[incident.end_known_to]}"


def format_span(incident: Any) -> str:
    """An incident's days over the whole record, as closely as they are known."""
    if is_current(incident) and not incident.end_known_to:
        return f"since {_format_start(incident)}"
    if incident.weeks == 1 and incident.start_known_to != "day":
        return f"in the week to {incident.first_week}"
    return f"from {_format_start(incident)} {_format_end(incident)}"


def describe_loss(incident: Any) -> str:
    """An incident's level, course and dates. It names no date after its report's weeks."""
    scores = read_scores(incident)
    weeks = sorted(week for row in scores.values() for week in row)
    course = describe_course(incident.kind, scores, not is_current(incident))
    course = course[0].upper() + course[1:]
    if incident.first_week < weeks[0]:  # Its earlier weeks may have been at another level.
        when = "in these weeks" if is_current(incident) else _format_end(incident)
        began = "on" if incident.start_known_to == "day" else "in"
        return f"{course} {when}. The loss began {began} {_format_start(incident)}."
    if incident.last_week > weeks[-1] and is_current(incident):
        return f"{course} from {_format_start(incident)} to the end of these weeks."
    return f"{course} {format_span(incident)}."


def describe_incident(incident: Any) -> str:
    """An incident in whole sentences, with its cause. It may be one from `list_own`."""
    text, others = describe_loss(incident), len(incident.instruments.split()) - 1
    if others and len(json.loads(incident.members or "{}")) == 1:
        text += f" {count(others, 'other instrument')} of its node fell at the same time."
    elif others:
        text += f" That is for {others + 1} instruments of one node together."
    text += f" Recorded as {STATUS_WORDS[incident.status]}." if incident.status else ""
    if incident.cause:
        return f"{text} Cause: {incident.cause}"
    return text if incident.status else f"{text} No cause is recorded."
