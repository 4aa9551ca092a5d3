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


def read_observed(source: Source, data: bytes, where: str) -> Observed:
    values = source.parse_weekly(data, where, None)
    firsts = ((key, it[0] if isinstance(it, tuple) else it) for key, it in values.items())
    return {key: it for key, it in firsts if isinstance(it, int | float)}


def move_on(table: Observed) -> Observed:
    return {(refdes, week_of(week)): it for (refdes, week), it in table.items()}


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
    for pair in (it for it in combinations(tables, 2) if weeks[it[0]] & weeks[it[1]]):
        found = []
        for name, other in (pair, pair[::-1]):
            telling, same, moved = _count_votes(tables[name], tables[other])
            if _wins(moved, same, telling):
                found.append(
                    (name, other, f"of {telling:,} values that change from week to week, {moved:,}")
                )
            elif _wins(same, moved, telling):
                agreeing[name].add(other)
                agreeing[other].add(name)
        if len(found) == 1:  # Values that only alternate fit both ways.
            name, other, cells = found[0]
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
    history: History,
    before: Report,
    after: Report,
    unsealed: Sequence[Report] = (),
) -> Hindsight:
    """`unsealed` holds the corrections that an import is about to seal."""
    sides = (trace_report(history, it, [before, after, *unsealed]) for it in (before, after))
    return Hindsight(_is_recalculation(before, after), *sides)


def _is_recalculation(before: Report, after: Report) -> bool:
    """An imported report does not count: the curated files that made it are not known."""
    versions = {it.document.calculation_version for it in (before, after)}
    if len(versions) == 1 or LEGACY_CALCULATION in versions:
        return False
    old, new = ([it.fingerprint() for it in side.captures.values()] for side in (before, after))
    return bool(old) and old == new


def trace_report(history: History, report: Report, unsealed: Sequence[Report] = ()) -> Corrected:
    if report.is_period:
        return trace_sources(history, report.sources)
    find = cache(lambda: _find_corrected(history, report, unsealed))
    return lambda cell: find().get(cell.metric)


def trace_sources(history: History, sources: pd.DataFrame) -> Corrected:
    """For cells that were taken from reports, as a period's are."""
    origins = PeriodSources(sources)

    @cache
    def find(name: str, revision: str) -> dict[str, Observed]:
        sealed = history.get(name, revision)
        if sealed is None or sealed.document.origin == "receipts":
            return {}
        return _find_corrected(history, sealed)

    def trace(cell: Any) -> Observed | None:
        origin = origins.find(cell)
        return find(origin.report, origin.revision).get(cell.metric) if origin else None

    return trace


def _find_corrected(
    history: History, report: Report, unsealed: Sequence[Report] = ()
) -> dict[str, Observed]:
    """By metric, each imported table that another revision of the date holds a week later."""
    name, found = report.document.name, dict[str, Observed]()
    others = [it for it in history.list_revisions(name) if it.document.origin == "weekly_tables"]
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
