"""An incident's causes: those that `causes.csv` gives, and those that OOI's annotations suggest."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import cache
from typing import Any

import pandas as pd

from kpibook.config.rows import Cause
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
            limits = {}
            for cause in (cause for cause in seen if cause.fits(run.refdes, run.first, run.last)):
                limit = _last_week_explained(cause, seen[cause])
                is_its_kind = _is_about(cause, incident.kind, onsets(run.refdes))
                if is_its_kind and _explains(cause, limit, run):
                    limits[cause] = limit
            incident.causes += [cause.text for cause in limits]
            is_covered &= any(not cause.end or week >= run.last for cause, week in limits.items())
            worse += list_worse(run.scores, max(limits.values())) if limits else []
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
        name: min(abs(date.fromisoformat(week) - label) for week in weeks or [str(date.max)])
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
    touched = sum(cause.touches(week, week) for week in run.scores)
    return limit >= run.last or 2 * touched >= len(run.scores)


def list_worse(scores: Mapping[str, float], limit: str) -> list[str]:
    """The weeks after `limit` that are well under the level that had been reported by then."""
    level = min([score for week, score in scores.items() if week <= limit][-3:], default=0)
    later = [(week, score) for week, score in scores.items() if week > limit]
    return [week for week, score in later if score < level - WORSE or score < STRAY < level / 2]


_FLAGS = {DELIVERY: ("not_operational", "not_available"), QUALITY: ("fail", "suspect")}
"""The flags by which OOI marks each kind of loss."""
_LEAST_FIT = 0.25
_MOST_SUGGESTED = 3
_LONGEST_CAUSE = 300


def format_dates(note: Any) -> str:
    start, end = (time[:16].replace("T", " ") for time in (note.start, note.end))
    return f"{start} to {end} UTC" if end else f"from {start} UTC"


def format_annotation(note: Any) -> str:
    scope = {0: ", on the whole site", 1: ", on the whole node"}.get(note.subject.count("-"), "")
    return f"{note.id}, {format_dates(note)}{scope}: {note.text}"


def as_cause(note: Any) -> str:
    """An annotation's first sentence, since the funder's note has little room."""
    sentence = re.split(r"(?<!\bNo\.)(?<=[a-z0-9)]{2}[.!?])\s+(?=[A-Z])", note.text)[0]
    is_long = len(sentence) > _LONGEST_CAUSE
    return f"{sentence[:_LONGEST_CAUSE].rpartition(' ')[0]} ..." if is_long else sentence


def _rank(notes: Iterable[Any], incident: Any) -> list[Any]:
    """Rank notes by fit: the time shared with the incident, over the time that the two span."""
    first = date.fromisoformat(incident.first_day)
    stop = date.fromisoformat(incident.last_day) + DAY
    edges, fits = [datetime.fromisoformat(f"{day}T00:00:00Z") for day in (first, stop)], {}
    for note in (note for note in notes if note.text and overlaps(note, first, stop)):
        if covered := sum(is_about(note, refdes) for refdes in incident.instruments.split()):
            start = datetime.fromisoformat(note.start)
            end = datetime.fromisoformat(note.end) if note.end else edges[1]
            times = sorted([*edges, start, end])
            fit = (times[2] - times[1]) / (times[3] - times[0])
            if fit >= _LEAST_FIT or abs(start - edges[0]) <= WEEK:
                fits[note] = fit * covered * (2 if note.flag in _FLAGS[incident.kind] else 1)
    return sorted(fits, key=lambda note: -fits[note])


def suggest_causes(incidents: pd.DataFrame, annotations: pd.DataFrame) -> pd.DataFrame:
    """A suggestion is no cause until the team accepts it."""
    notes = records(annotations)
    ranked = [_rank(notes, incident)[:_MOST_SUGGESTED] for incident in records(incidents)]
    return incidents.assign(
        annotations=[" ".join(note.id for note in best) for best in ranked],
        suggested_cause=[as_cause(best[0]) if best else "" for best in ranked],
    )
