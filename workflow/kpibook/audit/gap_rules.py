"""The alerts for what a report could not observe: gaps, and data that a source has removed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kpibook.audit.findings import Finding
from kpibook.errors import count, name_some
from kpibook.model.tables import records
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.sources import SOURCES, ZARR
from kpibook.sources.capture import Capture
from kpibook.sources.faults import Remedy
from kpibook.sources.gaps import describe_removals
from kpibook.sources.source import Source
from kpibook.weeks import name_weeks

GAP, REMOVAL = GAP_RULES = "gap", "removal"
_ADVICE = {
    GAP: "Each new report reads it again. Until it is mended, record the cause.",
    REMOVAL: (
        "If the data were moved or repackaged, or will be restored, record that as the cause. "
        "If the loss is real, adopt it."
    ),
}
_NEEDING_A_SOURCE = ("measured", "unobserved", "no_data", "store_behind")
_ABOUT_A_STORE = ("store_stalled", "damaged_store", "digit_order")


class _Hole(NamedTuple):
    """A week of an instrument for which a source has no figure."""

    rule: str
    source: Source
    refdes: str
    week: str
    cause: str
    about: str = ""
    """This tells one removal from a later one."""


def add_gaps(findings: Sequence[Finding], report: Report, history: History) -> list[Finding]:
    """The findings, with one for each instrument's gap and one for its removal.

    What else is wrong with a store that has either is evidence of that, and no alert of its own.
    """
    holes, groups = sorted(set(_list_holes(report, history)), key=str), defaultdict(list)
    widespread = {
        (rule, source)
        for rule, source in {hole[:2] for hole in holes}
        if _is_widespread(
            report, source, {hole.refdes for hole in holes if hole[:2] == (rule, source)}
        )
    }
    for hole in holes:
        groups[hole.rule, hole.source.name if hole[:2] in widespread else hole.refdes].append(hole)
    gaps, rest = [], list(findings)
    for (rule, subject), group in groups.items():
        gap, stores = _describe(rule, subject, group), {h.refdes for h in group if h.source is ZARR}
        signs = [
            other for other in rest if other.rule in _ABOUT_A_STORE and other.subject in stores
        ]
        rest = [other for other in rest if other not in signs]
        evidence = [gap.evidence, *dict.fromkeys(sign.message for sign in signs)]
        gaps.append(replace(gap, evidence=". ".join(evidence[:4])))
    return rest + gaps


def _is_widespread(report: Report, source: Source, struck: set[str]) -> bool:
    """Whether most of a source's instruments are struck, so that one alert stands for all."""
    cells = report.cells[report.cells.metric.isin(source.metrics)]
    asked = {*cells.refDes[cells.reason.isin(_NEEDING_A_SOURCE)], *struck}
    return len(struck) > max(len(asked) / 2, 1)


def _list_holes(report: Report, history: History) -> Iterator[_Hole]:
    """A dated report tells of a removal under a fixed score too, but not under an exclusion."""
    cells = report.cells
    for source in SOURCES.values():
        removed = _explain_removals(report.captures[source]) if source in report.captures else {}
        used = cells[cells.metric.isin(source.metrics) & (cells.reason != "excluded")]
        for key in removed.keys() & zip(used.refDes, used.week, strict=True):
            yield removed[key]
        for metric in source.metrics:
            for origin, keys in history.trace(report, used[used.reason == "unobserved"], metric):
                yield from _explain_cells(origin.captures[source], records(keys))


def _explain_removals(capture: Capture) -> dict[tuple[str, str], _Hole]:
    """By refDes and week, each removal that nobody has accepted, and each week that it took."""
    holes = {}
    for refdes in capture.withheld(with_two_readings=False):
        removals = [
            gone for gone in capture.removals if gone.refdes == refdes and not gone.accepted
        ]
        losses = [
            loss
            for loss in capture.losses
            if loss.refdes == refdes and loss.mend == Remedy.ACCEPT and not loss.accepted
        ]
        causes = [f"it has {describe_removals(capture, removals)}"] if removals else []
        cause = ", and ".join(dict.fromkeys([*causes, *(loss.cause for loss in losses)]))
        about = f"{capture.source} {max((gone.seen_in for gone in removals), default='')}"
        for week in {gone.week for gone in removals}.union(*(loss.weeks for loss in losses)):
            holes[refdes, week] = _Hole(REMOVAL, capture.source, refdes, week, cause, about)
    return holes


def _explain_cells(capture: Capture, keys: Sequence[tuple[str, str]]) -> Iterator[_Hole]:
    source, removed, unread = capture.source, _explain_removals(capture), capture.unread()
    answers = capture.load(source.answers)
    failures = answers[answers.cause != ""].groupby("refDes").cause.first().to_dict()
    losses = {
        (loss.refdes, week): loss.cause
        for loss in (*capture.losses, *capture.two_readings)
        for week in loss.weeks
    }
    otherwise = "its full rate is unknown" if source.is_primary else "the scan did not cover it"
    for refdes, week in keys:
        cause = losses.get((refdes, week)) or failures.get(refdes, "it could not be read")
        cause = cause if (refdes, week) in unread else otherwise
        yield removed.get((refdes, week)) or _Hole(GAP, source, refdes, week, cause)


def _describe(rule: str, subject: str, holes: Sequence[_Hole]) -> Finding:
    weeks, names = sorted({hole.week for hole in holes}), sorted({hole.refdes for hole in holes})
    sources, parts = dict.fromkeys(hole.source for hole in holes), []
    for source in sources:
        causes = list(dict.fromkeys(hole.cause for hole in holes if hole.source is source))
        parts.append(f"{source.title} ({name_some(causes, 2)})")
    who = f", for {count(len(names), 'instrument')}: {name_some(names, 12)}" if names[1:] else ""
    opening = f"Could not be measured for {count(len(weeks), 'week')} in"
    opening = opening if rule == GAP else "Data have gone from"
    return Finding(
        weeks,
        2.0 * len({(hole.refdes, hole.source) for hole in holes}),
        f"{opening} {' and '.join(parts)}{who}",
        f"no figure for {name_weeks(weeks)}",
        about=" ".join(sorted({hole.about for hole in holes})),
        is_open=True,
        advice=_ADVICE[rule],
        rule=rule,
        subject=subject,
        named=names,
    )
