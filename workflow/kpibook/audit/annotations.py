"""Put OOI's annotations into words, and suggest those that fit an incident as its cause."""

import re
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any

import pandas as pd

from kpibook.model.annotations import is_about, overlaps
from kpibook.model.tables import records
from kpibook.weeks import DAY, WEEK

_FLAGS = {"delivery": ("not_operational", "not_available"), "science": ("fail", "suspect")}
"""Those by which OOI marks a loss of this kind."""
_LEAST_FIT = 0.25
_MOST_SUGGESTED = 3
_LONGEST_CAUSE = 300


def spell_dates(note: Any) -> str:
    start, end = (it[:16].replace("T", " ") for it in (note.start, note.end))
    return f"{start} to {end} UTC" if end else f"from {start} UTC"


def spell_annotation(note: Any) -> str:
    scope = {0: ", on the whole site", 1: ", on the whole node"}.get(note.subject.count("-"), "")
    return f"{note.id}, {spell_dates(note)}{scope}: {note.text}"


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
