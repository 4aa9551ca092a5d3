"""An incident's causes: those that `causes.csv` gives, and those that OOI's annotations suggest."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import cache
from typing import Any

import pandas as pd

from kpibook.config.causes import Cause
from kpibook.incidents.finding import Incident, list_onsets
from kpibook.incidents.runs import Run
from kpibook.model.annotations import is_about, overlaps
from kpibook.model.metrics import DELIVERY, QUALITY
from kpibook.model.tables import records
from kpibook.scoring.cells import STRAY
from kpibook.weeks import DAY, WEEK, week_of

WORSE = 15
"""The points by which a score must fall below the level that was acknowledged."""
_FAR = date(9000, 1, 1)


def attach_causes(
    incidents: Sequence[Incident], seen: Mapping[Cause, str], record: pd.DataFrame
) -> None:
    """`seen` gives the last week that had been reported when each row was written."""
    onsets = cache(lambda refdes: list_onsets(record, refdes))
    for incident in incidents:
        worse, is_covered = [], True
        for run in incident.runs:
            own = [it for it in seen if it.fits(run.refdes, run.first, run.last)]
            own = [it for it in own if _is_about(it, incident.kind, onsets(run.refdes))]
            limits = {it: _last_week_explained(it, seen[it]) for it in own}
            limits = {it: week for it, week in limits.items() if _explains(it, week, run)}
            incident.causes += [it.text for it in limits]
            is_covered &= any(not it.end or week >= run.last for it, week in limits.items())
            worse += _list_worse(run, max(limits.values())) if limits else []
        incident.causes = list(dict.fromkeys(incident.causes))
        incident.worse_since = min(worse, default="")
        incident.is_acknowledged = is_covered and not worse


def _is_about(cause: Cause, kind: str, onsets: Mapping[str, Sequence[str]]) -> bool:
    """Why data stopped is not why they failed a test.

    A row that names no kind means the loss that began nearest.
    """
    if cause.kind or cause.start is None:
        return cause.kind in ("", kind)
    label = date.fromisoformat(week_of(min(cause.start, _FAR)))
    gaps = {
        name: min((abs(date.fromisoformat(it) - label) for it in weeks), default=date.max - label)
        for name, weeks in onsets.items()
    }
    return gaps[kind] == min(gaps.values())


def _last_week_explained(cause: Cause, seen: str) -> str:
    if cause.end:
        return week_of(min(cause.end, _FAR) - DAY)
    return max(seen, week_of(week_of(min(cause.start, _FAR)))) if cause.start else seen


def _explains(cause: Cause, limit: str, run: Run) -> bool:
    """A row with no end is not about every later loss, nor is a short one about a long loss."""
    if cause.end is None:
        return run.first <= limit
    return limit >= run.last or 2 * sum(cause.touches(it, it) for it in run.scores) >= len(
        run.scores
    )


def _list_worse(run: Run, limit: str) -> list[str]:
    level = min([it for week, it in run.scores.items() if week <= limit][-3:])
    later = {week: it for week, it in run.scores.items() if week > limit}
    return [week for week, it in later.items() if it < level - WORSE or it < STRAY < level / 2]


_FLAGS = {DELIVERY: ("not_operational", "not_available"), QUALITY: ("fail", "suspect")}
"""Those by which OOI marks a loss of this kind."""
_LEAST_FIT = 0.25
_MOST_SUGGESTED = 3
_LONGEST_CAUSE = 300


def format_dates(note: Any) -> str:
    start, end = (it[:16].replace("T", " ") for it in (note.start, note.end))
    return f"{start} to {end} UTC" if end else f"from {start} UTC"


def format_annotation(note: Any) -> str:
    scope = {0: ", on the whole site", 1: ", on the whole node"}.get(note.subject.count("-"), "")
    return f"{note.id}, {format_dates(note)}{scope}: {note.text}"


def as_cause(note: Any) -> str:
    """Its first sentence, since the funder's note has little room."""
    sentence = re.split(r"(?<!\bNo\.)(?<=[a-z0-9)]{2}[.!?])\s+(?=[A-Z])", note.text)[0]
    is_long = len(sentence) > _LONGEST_CAUSE
    return f"{sentence[:_LONGEST_CAUSE].rpartition(' ')[0]} ..." if is_long else sentence


def _rank(notes: Iterable[Any], incident: Any) -> list[Any]:
    """The best first. A note's fit is the time that it shares with the incident, over both's."""
    first, stop = (
        date.fromisoformat(incident.first_day),
        date.fromisoformat(incident.last_day) + DAY,
    )
    edges = [datetime.fromisoformat(f"{it}T00:00:00Z") for it in (first, stop)]
    names, fits = incident.instruments.split(), {}
    for note in (it for it in notes if it.text and overlaps(it, first, stop)):
        if covered := sum(is_about(note, it) for it in names):
            end = datetime.fromisoformat(note.end) if note.end else edges[1]
            times = sorted([*edges, datetime.fromisoformat(note.start), end])
            fit = (times[2] - times[1]) / (times[3] - times[0])
            if fit >= _LEAST_FIT or abs(datetime.fromisoformat(note.start) - edges[0]) <= WEEK:
                fits[note] = fit * covered * (2 if note.flag in _FLAGS[incident.kind] else 1)
    return sorted(fits, key=lambda it: -fits[it])


def suggest_causes(incidents: pd.DataFrame, annotations: pd.DataFrame) -> pd.DataFrame:
    """A suggestion is no cause until the team accepts it."""
    notes = records(annotations)
    ranked = [_rank(notes, it)[:_MOST_SUGGESTED] for it in records(incidents)]
    return incidents.assign(
        annotations=[" ".join(note.id for note in it) for it in ranked],
        suggested_cause=[as_cause(it[0]) if it else "" for it in ranked],
    )
