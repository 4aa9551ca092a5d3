"""What later revisions have shown about earlier ones, so that a change gets its true cause."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd

from kpibook.audit.changes import Corrected, Hindsight
from kpibook.audit.shifts import Observed, move_on, read_observed
from kpibook.folder import ReportFolder
from kpibook.model.document import LEGACY_CALCULATION
from kpibook.packets.history import History
from kpibook.scoring.periods import PeriodSources
from kpibook.sources.capture import Capture
from kpibook.weeks import is_date, week_of


def look_back(
    history: History,
    before: ReportFolder,
    after: ReportFolder,
    unsealed: Sequence[ReportFolder] = (),
) -> Hindsight:
    """`unsealed` holds the corrections that an import is about to seal."""
    sides = (trace_report(history, it, [before, after, *unsealed]) for it in (before, after))
    return Hindsight(_is_recalculation(before, after), *sides)


def _is_recalculation(before: ReportFolder, after: ReportFolder) -> bool:
    """An imported report does not count: the curated files that made it are not known."""
    versions = {it.document.calculation_version for it in (before, after)}
    if len(versions) == 1 or LEGACY_CALCULATION in versions:
        return False
    old, new = ([it.fingerprint() for it in side.captures.values()] for side in (before, after))
    return bool(old) and old == new


def trace_report(
    history: History, report: ReportFolder, unsealed: Sequence[ReportFolder] = ()
) -> Corrected:
    if not is_date(report.document.name):
        return trace_sources(history, report.sources)
    find = cache(lambda: _find_corrected(history, report, unsealed))
    return lambda cell: find().get(cell.metric)


def trace_sources(history: History, sources: pd.DataFrame) -> Corrected:
    """For cells that were taken from reports, as a period's are."""
    origins = PeriodSources(sources)

    @cache
    def find(name: str, revision: str) -> dict[str, Observed]:
        sealed = history.get(name, revision)
        if sealed is None or sealed.listed.origin == "receipts":
            return {}
        return _find_corrected(history, sealed)

    def trace(cell: Any) -> Observed | None:
        origin = origins.find(cell)
        return find(origin.report, origin.revision).get(cell.metric) if origin else None

    return trace


def _find_corrected(
    history: History, report: ReportFolder, unsealed: Sequence[ReportFolder] = ()
) -> dict[str, Observed]:
    """By metric, each imported table that another revision of the date holds a week later."""
    name, found = report.document.name, dict[str, Observed]()
    others = [it for it in history.list_revisions(name) if it.listed.origin == "weekly_tables"]
    siblings = [*others, *(it for it in unsealed if it.document.name == name)]
    for source, own in report.captures.items():
        later = "imported", tuple(map(week_of, own.weeks))
        for other in (it.captures.get(source) for it in siblings if own.kind == "imported"):
            is_later = other and (other.kind, other.weeks) == later
            if other and is_later and (table := _read(other)) == move_on(_read(own)):
                found |= dict.fromkeys(source.metrics, table)
    return found


def _read(capture: Capture) -> Observed:
    return read_observed(capture.source, capture.read_weekly(), str(capture.folder))
