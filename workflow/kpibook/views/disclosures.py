"""The note's sentences about what moved a headline without any instrument doing better or worse."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from kpibook.audit.changes import CAUSES, total_by_cause
from kpibook.audit.gap_rules import GAP_RULES
from kpibook.errors import count
from kpibook.model import instruments
from kpibook.model.instruments import format_count, join_words, name_instruments, node_of
from kpibook.model.metrics import C2, METRICS, format_caveats
from kpibook.model.tables import RESTATEMENT, records, undefuse
from kpibook.record.report import Report
from kpibook.scoring.means import count_caveats, describe_gaps, scored
from kpibook.scoring.verdicts import hides_loss
from kpibook.views.html import as_clause, upper_first
from kpibook.views.movement import describe_movement, describe_movers, describe_restated
from kpibook.weeks import describe_runs

NO_REASON = "No reason is recorded."
_MOST_GROUPS = 3
_GONE_WEEKS = 3


def list_disclosures(report: Report) -> list[str]:
    parts = (_tell_gaps, _tell_restatements, _tell_exclusions, _tell_typed_scores, _tell_coverage)
    told = [upper_first(sentence) for part in parts for sentence in part(report)]
    return [*told, *list_footnotes(report)]


def list_remarks(report: Report, metric: str) -> list[str]:
    """What may not be parted from a figure: its change, what was sent, and its range."""
    restated = describe_restated(_find_restated(report).get(metric))
    remarks = [restated, describe_movement(report, metric), describe_gaps(report.cells, metric)]
    return list(filter(None, remarks))


def name_restated(report: Report) -> str | None:
    """What a report restates, as the subject of "was sent"."""
    if not (sent := report.context["sent"]):
        return None
    return "the funder's workbook" if sent.get("from_workbook") else f"revision {sent['revision']}"


def group_metrics(values: Mapping[str, Any]) -> Iterator[tuple[Any, str]]:
    """Each distinct value that is not empty, with the metrics that have it, as "C1 and C3"."""
    for value in dict.fromkeys(filter(None, values.values())):
        yield value, _name_codes([metric for metric in values if values[metric] == value])


def _name_codes(metrics: Collection[str]) -> str:
    return join_words([metric.code for name, metric in METRICS.items() if name in metrics])


def _tell_gaps(report: Report) -> Iterator[str]:
    """Every unobserved cell. Instruments with the same weeks and causes share a sentence."""
    gaps, groups = report.cells[report.cells.reason == "unobserved"], defaultdict(list)
    alerts = [alert for alert in report.alerts if alert.rule in GAP_RULES and alert.cause]
    for refdes, rows in gaps.groupby("refDes"):
        causes = {as_clause(alert.cause) for alert in alerts if refdes in alert.instruments.split()}
        weeks = {metric: (*sorted(own),) for metric, own in rows.groupby("metric").week}
        for own_weeks, codes in group_metrics({str(metric): own for metric, own in weeks.items()}):
            groups[codes, own_weeks, "; ".join(sorted(causes))].append(str(refdes))
    for (codes, own_weeks, cause), names in groups.items():
        who = name_instruments(names, report.instruments)
        when = f"{'the weeks dated' if own_weeks[1:] else 'the week to'} {describe_runs(own_weeks)}"
        why = f" Cause: {cause}." if cause else ""
        yield f"{codes} could not be measured for {who} in {when}.{why}"
    if groups:
        yield "A range counts every score that could not be measured as 0, and then as 100."


def _total_restatement(report: Report, metric: str) -> list[Any]:
    totals = records(total_by_cause(report.table(RESTATEMENT)))
    return [row for row in totals if row.metric == metric and row.cause != "extra_column"]


def _find_restated(report: Report) -> dict[str, float]:
    """The figure that was sent, of each metric that the report now gives otherwise."""
    return {
        metric: sent
        for metric, sent in (report.context["sent"] or {}).get("reported", {}).items()
        if None not in (sent, report.summary[metric].reported)
        and abs(sum(row.points for row in _total_restatement(report, metric))) > 1e-6
    }


def _tell_restatements(report: Report) -> Iterator[str]:
    for metric, sent in _find_restated(report).items():
        rows, now = _total_restatement(report, metric), report.summary[metric].reported
        main = [row for row in rows if abs(row.points) >= 0.05 and row.cause != "rounding"]
        why = "; ".join(f"{CAUSES[row.cause]} ({row.points:+.1f})" for row in main)
        text = f"{METRICS[metric].title} restates the {sent:.1f}% that was sent, as {now:.1f}%"
        yield f"{text}: {why}." if why else f"{text}."


def _give_reason(texts: Collection[str]) -> str:
    """The clauses that some rows' notes share."""
    notes = [as_clause(undefuse(text)).split("; ") for text in texts]
    shared = "; ".join(clause for clause in notes[0] if all(clause in note for note in notes))
    return f"Reason: {shared}." if shared else NO_REASON


def _is_typed_alike(cells: pd.DataFrame) -> "pd.Series[bool]":
    """Whether a cell's row gives typed scores, or has the same note as one that does."""
    typed = cells[cells.reason == "fixed"]
    notes = set(typed.override_note) - {""}
    return cells.override_row.isin(typed.override_row) | cells.override_note.isin(notes)


def _tell_exclusions(report: Report) -> Iterator[str]:
    """The exclusions of instruments with typed scores are told with those scores, not here."""
    cells, groups = report.cells, defaultdict(list)
    excluded = cells[(cells.reason == "excluded") & ~_is_typed_alike(cells)]
    for _, rows in excluded.groupby(["override_row", "refDes"]):
        opening = rows.override_note.iloc[0].partition(";")[0]
        groups[_name_codes({*rows.metric}), opening].append(rows.assign(start=rows.week.min()))
    ranked = sorted(map(pd.concat, groups.values()), key=len, reverse=True)
    for rows in ranked[:_MOST_GROUPS]:
        parts = []
        for week, names in rows.drop_duplicates(["override_row", "refDes"]).groupby("start").refDes:
            since = f" from the week to {week}" if str(week) > report.scored_weeks[0] else ""
            parts.append(_name_by_node(sorted(names), report) + since)
        metrics, reason = {*rows.metric}, _give_reason(rows.override_note.unique())
        lifted = " This lifted C2." if C2 in metrics and _were_poor({*rows.refDes}, report) else ""
        yield f"Left out of {_name_codes(metrics)}: {join_words(parts)}. {reason}{lifted}"
    if rest := {refdes for rows in ranked[_MOST_GROUPS:] for refdes in rows.refDes}:
        yield f"Also left out in some weeks: {format_count(len(rest), 'other instrument')}."


def _were_poor(names: Collection[str], report: Report) -> bool:
    """Whether these instruments scored clearly under the rest in C2, so it rose as they left."""
    scores = scored(report.cells, C2)
    is_named = scores.refDes.isin(names)
    return bool(scores.value[is_named].mean() < scores.value[~is_named].mean() - 5)


def _name_by_node(names: Sequence[str], report: Report) -> str:
    nodes = dict.fromkeys(map(node_of, names))
    groups = [[name for name in names if node_of(name) == node] for node in nodes]
    if not all(instruments.is_whole_node(group, report.instruments) for group in groups):
        groups = [list(names)]
    return join_words([name_instruments(group, report.instruments) for group in groups])


def _tell_typed_scores(report: Report) -> Iterator[str]:
    cells = report.cells
    if len(fixed := cells[cells.reason == "fixed"]):
        usual = fixed[fixed.value == fixed.value.mode().max()]
        kinds = sorted({f"{instruments.name_kind(refdes)}s" for refdes in usual.refDes})
        text = join_words(kinds) if len(kinds) <= 3 else "some instruments"
        text += f" are typed in as {usual.value.iloc[0]:g}%"
        left_out = {*cells.metric[(cells.reason == "excluded") & _is_typed_alike(cells)]}
        text += f", and left out of {_name_codes(left_out)}." if left_out else "."
        if len(notes := {*usual.override_note}) == 1:
            text += f" {_give_reason(notes)}"
        if others := len(fixed.drop(usual.index).drop_duplicates(["refDes", "week"])):
            text += f" Other scores are typed in for {count(others, 'week')}."
        yield text
    # Once a typed score is known to be too high, it may not go out unremarked.
    if hidden := {(row.refDes, row.week) for row in records(report.witness) if hides_loss(row)}:
        who = name_instruments(sorted({refdes for refdes, _ in hidden}), report.instruments)
        yield f"Typed scores hide {count(len(hidden), 'week')} of loss by {who}."


def _tell_coverage(report: Report) -> Iterator[str]:
    """Who joined or left each mean."""
    cells = report.cells
    is_compared = bool(describe_movers(report.context["earlier"], report.instruments))
    newcomers = {
        metric: (*joined.items(),) for metric, joined in report.context["newcomers"].items()
    }
    for pairs, codes in group_metrics(newcomers):
        names, weeks = zip(*pairs, strict=True)
        when = f"{'from' if len({*weeks}) > 1 else 'in'} the week to {min(weeks)}"
        # The change like for like counts several, but they may be why a figure is restated.
        if not (names[1:] and is_compared) or _find_restated(report):
            yield f"{name_instruments(names, report.instruments)} joined {codes} {when}."
    if new := list(cells.refDes[cells.reason == "not_deployed"].unique()):
        names_of_new = name_instruments(new, report.instruments)
        yield f"Not scored before a first full week in the water: {names_of_new}."
    if leavers := _find_leavers(cells[cells.metric == C2]):
        lifted = ", which lifted it" if _were_poor(leavers, report) else ""
        yield f"{format_count(len(leavers), 'instrument')} left C2 for want of data{lifted}."


def list_footnotes(report: Report) -> Iterator[str]:
    """What each headline, and its change like for like, takes on trust or leaves out."""
    if movers := describe_movers(report.context["earlier"], report.instruments):
        yield movers
    counts = {metric: count_caveats(report.cells, metric) for metric in report.metrics}
    caveats = {metric: format_caveats(own) for metric, own in counts.items() if any(own.values())}
    if parts := [f"{codes}: {words}." for words, codes in group_metrics(caveats)]:
        yield " ".join(parts)
    gaps = {metric: row.missing_weeks for metric, row in report.summary.items() if row.weeks}
    for missing, codes in group_metrics(gaps):
        yield f"There is no {codes} for these weeks: {missing}."


def _find_leavers(cells: pd.DataFrame) -> set[str]:
    """An instrument that has stopped has no C2, and so drops out of that mean by itself."""
    weeks = sorted(cells.week[cells.value.notna()].unique())
    last = cells[cells.week.isin(weeks[-_GONE_WEEKS:])]
    is_gone = last.reason.isin(["no_data", "not_recorded"]).groupby(last.refDes).all()
    return set(is_gone.index[is_gone]) & set(cells.refDes[cells.value.notna()])
