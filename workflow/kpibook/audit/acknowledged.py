"""Which incidents the rows of `causes.csv` explain, and which have got worse since."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache

import pandas as pd

from kpibook.audit.findings import STRAY
from kpibook.audit.incidents import Incident, list_onsets
from kpibook.audit.runs import Run
from kpibook.model.causes import Cause
from kpibook.weeks import DAY, week_of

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
