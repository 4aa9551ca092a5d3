"""An incident's causes: those that `causes.csv` gives, and those that OOI's annotations suggest."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from functools import cache
from typing import Any

import pandas as pd

from kpibook.config.rows import Cause
from kpibook.incidents.finding import Incident, list_onsets
from kpibook.incidents.runs import Run
from kpibook.model.annotations import OUTAGE_FLAGS, QUALITY_FLAGS, is_about, touches
from kpibook.model.metrics import DELIVERY, QUALITY
from kpibook.model.tables import records
from kpibook.scoring.cells import STRAY
from kpibook.weeks import DAY, WEEK, own_monday, week_of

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
            incident.own_causes[run.refdes] = [cause.text for cause in limits]
            is_covered &= any(not cause.end or week >= run.last for cause, week in limits.items())
            worse += list_worse(run.scores, max(limits.values())) if limits else []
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


FLAG_KINDS = dict.fromkeys(OUTAGE_FLAGS, DELIVERY) | dict.fromkeys(QUALITY_FLAGS, QUALITY)
"""The kind of loss that each of OOI's flags marks."""
_LEAST_SHARE = 1 / 3
_MOST_SUGGESTED = 3
_LONGEST_CAUSE = 300


def format_dates(note: Any) -> str:
    start, end = (time[:16].replace("T", " ") for time in (note.start, note.end))
    return f"{start} to {end} UTC" if end else f"from {start} UTC"


def format_annotation(note: Any, numbered: bool = False) -> str:
    """The whole annotation. `numbered` gives the numbers by which its sentences can be chosen."""
    scope = {0: ", on the whole site", 1: ", on the whole node"}.get(note.subject.count("-"), "")
    flag = f", flagged {note.flag.replace('_', ' ')}" if note.flag else ""
    text = note.text
    if numbered and len(sentences := list_sentences(note)) > 1:
        text = " ".join(f"[{number}] {words}" for number, words in enumerate(sentences, 1))
    return f"{note.id}{flag}, {format_dates(note)}{scope}: {text}"


def list_sentences(note: Any) -> list[str]:
    """A full stop after an initial, or after "No", ends no sentence."""
    return re.split(r"(?<!\bNo\.)(?<!\b[A-Z]\.)(?<=[.!?])\s+(?=[A-Z])", note.text)


def as_cause(note: Any) -> str:
    """An annotation's first sentence, since the funder's note has little room."""
    sentence = list_sentences(note)[0]
    is_long = len(sentence) > _LONGEST_CAUSE
    return f"{sentence[:_LONGEST_CAUSE].rpartition(' ')[0]} ..." if is_long else sentence


def _measure_share(notes: Sequence[Any], incident: Incident) -> float:
    """The share of an incident's loss that the time under these notes could account for."""
    lost = covered = 0.0
    for run in incident.runs:
        own = [note for note in notes if is_about(note, run.refdes)]
        for week, score in run.scores.items():
            loss, stop = 1 - score / 100, datetime.fromisoformat(f"{week}T00:00:00Z")
            lengths = (
                min(datetime.fromisoformat(note.end) if note.end else stop, stop)
                - max(datetime.fromisoformat(note.start), stop - WEEK)
                for note in own
            )
            lost += loss
            covered += min(loss, sum(max(length / WEEK, 0) for length in lengths))
    return covered / lost


def _rank(notes: Sequence[Any], incident: Incident) -> list[Any]:
    """The notes that could account for a third of the loss, the likeliest first.

    A flagged note must mark this kind of loss, and then no unflagged one is offered. An unflagged
    note must be recent as the loss begins. Notes in the same words, as of a fault that recurs,
    count as one.
    """
    recent, repeats = str(own_monday(incident.first_week) - WEEK), defaultdict(list)
    for note in notes:
        kind = FLAG_KINDS.get(note.flag)
        fits = kind == incident.kind if kind else note.start >= recent
        is_near = any(is_about(note, run.refdes) for run in incident.runs)
        if (
            fits
            and is_near
            and note.text
            and touches(note, incident.first_week, incident.last_week)
        ):
            repeats[bool(kind), note.text].append(note)
    shares = {same[0]: _measure_share(same, incident) for same in repeats.values()}
    likely = [note for note in shares if shares[note] >= _LEAST_SHARE]
    likely = [note for note in likely if note.flag in FLAG_KINDS] or likely
    # A note on the instrument goes before one on its node, and that before one on its site.
    return sorted(likely, key=lambda note: (-len(note.subject), -shares[note]))


def suggest_causes(
    table: pd.DataFrame, incidents: Sequence[Incident], annotations: pd.DataFrame
) -> pd.DataFrame:
    """A suggestion is no cause until the team accepts it. It is of the whole incident."""
    notes = records(annotations)
    by_id = {incident.id: _rank(notes, incident)[:_MOST_SUGGESTED] for incident in incidents}
    ranked = [by_id[key] for key in table.id]
    return table.assign(
        annotations=[" ".join(note.id for note in best) for best in ranked],
        suggested_cause=[as_cause(best[0]) if best else "" for best in ranked],
    )
