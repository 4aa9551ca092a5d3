"""What is costing points in a report's last week, and who could mend it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kpibook.config.rows import EXCLUDE
from kpibook.incidents.wording import list_own
from kpibook.model.annotations import OUTAGE_FLAGS, QUALITY_FLAGS, is_about
from kpibook.model.instruments import class_of, format_count, name_kind
from kpibook.model.metrics import C2, FIRST_METRICS, KINDS, QUALITY
from kpibook.model.tables import records, undefuse
from kpibook.record.report import Report
from kpibook.scoring.cells import COLLAPSED, LOSS
from kpibook.scoring.means import LOW, scored
from kpibook.sources import LIMITS
from kpibook.weeks import own_monday, week_of

REPAIR, STORE, TESTS, BASELINE, UNKNOWN = "repair", "store", "limits", "baseline", "unknown"
_GROUP_OF_ALERT = {
    "steady_decline": REPAIR,
    "stale_baseline": BASELINE,
    "always_fails": TESTS,
}
_GROUP_OF_NOTE = {STORE: r"reprocess", TESTS: r"limit|gross.range|qartod"}
"""The words by which the team's own note on an exclusion says what it waits for."""


@dataclass(frozen=True)
class Mend:
    refdes: str
    group: str
    evidence: str
    week: str
    scores: dict[str, float | None]
    """The score of each metric in that week, or None if the instrument is not in that mean."""
    points: dict[str, float]
    """What each metric would gain in a quarter, if the instrument scored 100 in every week.

    A metric that has no mean in that week is absent.
    """

    @property
    def most_points(self) -> float:
        return max(self.points.values(), default=0)


def list_mends(report: Report) -> list[Mend]:
    """The most points come first. `report` is a dated one."""
    mends = [mend for kind in KINDS for mend in _find_mends(report, kind)]
    return sorted(mends, key=lambda mend: -mend.most_points)


def _find_mends(report: Report, kind: str) -> Iterator[Mend]:
    cells = report.cells[report.cells.metric.isin(KINDS[kind])]
    week = max(cells.week[cells.reason == "measured"].unique(), default=report.scored_weeks[-1])
    now, before = cells[cells.week == week], cells[cells.week == str(own_monday(week))]
    sizes, was = now.groupby("metric").value.count(), before.groupby("refDes").value.min()
    for refdes, rows in now.groupby("refDes"):
        own, lowest = records(rows), rows.value.min()
        # One week a little low is often only rounding, or a short stop that is over.
        is_low = lowest < LOSS or (lowest < LOW and was.get(refdes, 100) < LOW)
        found = _weigh_evidence(report, own, kind) if is_low else _explain_blank(report, own[0])
        if not found or _is_dealt_with(report, own[0]):
            continue
        if is_low:  # Mending the instrument would not bring it back into a mean that leaves it out.
            own = [cell for cell in own if cell.value is not None or cell.reason == "failed"]
        points = {
            cell.metric: _gain(cell, float(report.means[cell.metric][week]), sizes[cell.metric])
            for cell in own
            if week in report.means[cell.metric]
        }
        yield Mend(str(refdes), *found, week, {cell.metric: cell.value for cell in own}, points)


def _gain(cell: Any, mean: float, size: int) -> float:
    """An instrument that is out of the mean would join it."""
    if cell.value is None:
        return (100 - mean) / (size + 1)
    return float(100 - min(cell.value, 100)) / size


def _is_dealt_with(report: Report, cell: Any) -> bool:
    """Whether the curated files have the instrument replaced or taken out by the next week."""
    weeks = str(own_monday(cell.week)), cell.week, week_of(cell.week)
    before, now, then = (report.curated.terms(cell.refDes, week) for week in weeks)
    is_out = all(then.override(metric) == EXCLUDE for metric in FIRST_METRICS)
    # An instrument is swapped in the middle of a week, so its first week back is a part week.
    is_back = before.status and not now.status and (cell.value or 0) > COLLAPSED
    return bool(is_out or is_back or (now.status and not then.status))


def _explain_blank(report: Report, cell: Any) -> tuple[str, str] | None:
    """The group and evidence of an instrument that has no C2, if it could have one."""
    if cell.metric != C2:
        return None
    if cell.reason == "store_behind":
        return STORE, "Its raw files arrive, but have not been processed"
    if cell.reason == "no_qartod" and cell.refDes in set(report.load(LIMITS).refDes):
        return STORE, "Its store has no flags, though OOI publishes limits for it"
    for group, words in _GROUP_OF_NOTE.items() if cell.reason == "excluded" else ():
        if re.search(words, cell.override_note, re.IGNORECASE):
            return group, f"Left out: {undefuse(cell.override_note)}"
    return None


def _weigh_evidence(report: Report, cells: Sequence[Any], kind: str) -> tuple[str, str]:
    """The group and evidence of an instrument that scores low. What people said comes first."""
    cell = cells[-1]
    refdes, flags = cell.refDes, QUALITY_FLAGS if kind == QUALITY else OUTAGE_FLAGS
    if kind != QUALITY and cell.status:
        # A reduced rate may be on purpose, as when a profiler is spared.
        is_broken = cell.status == "failed" or (cells[0].value or 0) <= COLLAPSED
        note = f": {undefuse(cell.status_note)}" if cell.status_note else ""
        return REPAIR if is_broken else UNKNOWN, f"The team has marked it {cell.status}{note}"
    for note in records(report.annotations)[::-1]:
        is_open = not note.end or note.end[:10] > report.name
        if note.flag in flags and is_about(note, refdes) and is_open:
            flag = note.flag.replace("_", " ")
            return REPAIR, f'OOI\'s staff have flagged it "{flag}" since {note.start[:10]}'
    alerts = [alert for alert in report.alerts if refdes in alert.instruments.split()]
    for alert in (alert for alert in alerts if alert.open == "true"):
        group = _GROUP_OF_ALERT.get(alert.rule)
        if group and (group == TESTS) == (kind == QUALITY):
            return group, alert.message
    if kind != QUALITY and (cell.value or 0) <= COLLAPSED:
        return REPAIR, "Little or no data arrive from it"
    if kind == QUALITY and (twins := _count_failing_twins(report, refdes)):
        others = format_count(twins, f"other {name_kind(refdes)}")
        return TESTS, f"The test also failed {others}, and OOI's staff have flagged none of them"
    incidents = list_own(report.incident_rows, refdes)
    causes = (row.cause for row in incidents if row.kind == kind and row.open == "true")
    return UNKNOWN, next(filter(None, causes), "")


def _count_failing_twins(report: Report, refdes: str) -> int:
    """The others of an instrument's class, if all of it fails and staff have flagged none of it."""
    scores = scored(report.cells, C2)
    twins = scores[scores.refDes.map(class_of) == class_of(refdes)]
    typical = twins.groupby("refDes").value.median()
    review = report.review[report.review.refDes.isin(typical.index)]
    is_unflagged = len(review) and review.reviewed_low.notna().all() and not any(review.annotations)
    return len(typical) - 1 if is_unflagged and typical.max() < LOSS else 0
