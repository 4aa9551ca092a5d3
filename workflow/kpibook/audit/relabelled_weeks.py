"""The earlier tool's tables that label each week by its own Monday, a week too early."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import Any

import pandas as pd

from kpibook.audit.changes import Corrected, Hindsight, Observed
from kpibook.errors import UserError
from kpibook.record.document import LEGACY_CALCULATION
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.scoring.periods import PeriodSources
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.weeks import week_of

_LEAST_VOTES = 5
"""A table is a week early if this many cells match under the next label. They must also be over
half of those that can tell, and over four times those that match under the same label."""


def read_observed(source: Source, data: bytes, where: str) -> Observed:
    values = source.parse_weekly(data, where, None)
    firsts = ((key, row[0] if isinstance(row, tuple) else row) for key, row in values.items())
    return {key: value for key, value in firsts if isinstance(value, int | float)}


def _count_votes(table: Observed, other: Observed) -> tuple[int, int, int]:
    """The cells that can tell, and how many equal the other's in that week and in the next.

    A cell can tell only where the other table differs from the one week to the next.
    """
    telling = same = next_week = 0
    for (refdes, week), value in table.items():
        now, then = other.get((refdes, week)), other.get((refdes, week_of(week)))
        if now is not None and then is not None and now != then:
            telling += 1
            same += value == now
            next_week += value == then
    return telling, same, next_week


def _wins(votes: int, against: int, telling: int) -> bool:
    """Late data, and the part weeks at a table's edges, leave some cells that match neither."""
    return votes >= _LEAST_VOTES and 2 * votes > telling and votes > 4 * against


def find_own_monday(
    file: str, tables: Mapping[str, Observed], named: Collection[str] = ()
) -> dict[str, str]:
    """The reports whose `file` is labelled a week early, each with the evidence.

    Of two tables that hold the same values a week apart, the earlier labels are the wrong ones.
    So are those of any table that agrees with a wrong one. `named` are known to be wrong.
    """
    early, sound = dict.fromkeys(named, "--own-monday says so"), {}
    agreeing: dict[str, set[str]] = {name: set() for name in tables}
    weeks = {name: {week for _, week in table} for name, table in tables.items()}
    for pair in (pair for pair in combinations(tables, 2) if weeks[pair[0]] & weeks[pair[1]]):
        shifted = []
        for name, other in (pair, pair[::-1]):
            telling, same, moved = _count_votes(tables[name], tables[other])
            if _wins(moved, same, telling):
                cells = f"of {telling:,} values that change from week to week, {moved:,}"
                shifted.append((name, other, cells))
            elif _wins(same, moved, telling):
                agreeing[name].add(other)
                agreeing[other].add(name)
        if len(shifted) == 1:  # Values that only alternate fit both ways.
            name, other, cells = shifted[0]
            early.setdefault(name, f"{cells} are in {other} under the next label")
            sound[other] = name
    for name in (waiting := list(early)):
        if name in sound:
            raise UserError(
                f"The week labels of reports/{name}/{file} cannot be placed. They are a week later "
                f"than those of {sound[name]}, and also a week early, since {early[name]}. Correct "
                "the wrong table, or move its report out of reports/."
            )
        for other in sorted(agreeing[name] - early.keys()):
            early[other] = f"its cells equal those of {name}, which is labelled so"
            waiting.append(other)
    return early


def look_back(
    history: History, before: Report, after: Report, unsealed: Sequence[Report] = ()
) -> Hindsight:
    """`unsealed` holds the corrections that an import is about to seal."""
    sides = before, after
    versions = {side.document.calculation_version for side in sides}
    # An imported report is no recalculation, since the curated files that made it are not known.
    is_recalculated = len(versions) > 1 and LEGACY_CALCULATION not in versions
    if is_recalculated:
        old, new = ([capture.fingerprint() for capture in side.captures.values()] for side in sides)
        is_recalculated = bool(old) and old == new
    traced = (trace_report(history, side, [*sides, *unsealed]) for side in sides)
    return Hindsight(is_recalculated, *traced)


def trace_report(history: History, report: Report, unsealed: Sequence[Report] = ()) -> Corrected:
    if report.is_period:
        return trace_sources(history, report.sources)
    find = cache(lambda: _find_corrected(history, report, unsealed))
    return lambda cell: find().get(cell.metric)


def trace_sources(history: History, sources: pd.DataFrame) -> Corrected:
    """Trace cells that were taken from reports, as a period's are."""
    origins = PeriodSources(sources)

    @cache
    def find(name: str, revision: str) -> dict[str, Observed]:
        sealed = history.get(name, revision)
        if sealed is None or sealed.document.origin == "receipts":
            return {}
        return _find_corrected(history, sealed, ())

    def trace(cell: Any) -> Observed | None:
        origin = origins.find(cell)
        return find(origin.report, origin.revision).get(cell.metric) if origin else None

    return trace


def _find_corrected(
    history: History, report: Report, unsealed: Sequence[Report]
) -> dict[str, Observed]:
    """By metric, each imported table that another revision of the date holds a week later."""
    revisions, corrected = history.list_revisions(report.name), dict[str, Observed]()
    others = [other for other in revisions if other.document.origin == "weekly_tables"]
    others += [other for other in unsealed if other.name == report.name]
    for source, capture in report.captures.items():
        later = "imported", tuple(map(week_of, capture.weeks))
        for other in (other.captures.get(source) for other in others if capture.kind == "imported"):
            if other and (other.kind, other.weeks) == later:
                moved = {(name, week_of(week)): n for (name, week), n in _read(capture).items()}
                if moved == _read(other):
                    corrected |= dict.fromkeys(source.metrics, moved)
    return corrected


def _read(capture: Capture) -> Observed:
    return read_observed(capture.source, capture.read_weekly(), str(capture.folder))
