"""The note's sentences about what moved a headline without any instrument doing better or worse."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from kpibook.audit.changes import CAUSES, total_by_cause
from kpibook.errors import count
from kpibook.model.instruments import (
    format_count,
    is_whole_node,
    join_words,
    name_instruments,
    name_kind,
    node_of,
)
from kpibook.model.metrics import C2, METRICS, format_caveats_plainly
from kpibook.model.tables import RESTATEMENT, records, undefuse
from kpibook.record.report import Report
from kpibook.scoring.means import count_caveats, scored
from kpibook.scoring.verdicts import hides_loss
from kpibook.views.markdown import as_clause, escape

NO_REASON = "No reason is recorded."
_MOST_GROUPS = 3
_GONE_WEEKS = 3


def list_disclosures(built: Report) -> list[str]:
    parts = (
        _restatements,
        _exclusions,
        _typed_scores,
        _hidden_losses,
        _counts,
        _newcomers,
        _leavers,
        _gaps,
    )
    return [f"{it[0].upper()}{it[1:]}" for part in parts for it in part(built)]


def name_period(name: str) -> str:
    return re.sub(
        r"fy-(\d+)(?:-q(\d))?", lambda m: f"FY{m[1]}" + (f" Q{m[2]}" if m[2] else ""), name
    )


def name_restated(report: Report) -> str | None:
    """What a report restates, as the subject of "was sent"."""
    if not (sent := report.context["sent"]):
        return None
    return "the funder's workbook" if sent.get("from_workbook") else f"revision {sent['revision']}"


def _restatements(built: Report) -> Iterator[str]:
    sent, earlier = built.context["sent"], built.context["earlier"] or {}
    causes = records(total_by_cause(built.table(RESTATEMENT))) if sent else []
    for metric in sent["reported"] if sent else ():
        own = [it for it in causes if it.metric == metric and it.cause != "extra_column"]
        before, now = sent["reported"][metric], built.summary[metric].reported
        if None not in (before, now) and abs(sum(it.points for it in own)) > 1e-6:
            main = [it for it in own if abs(it.points) >= 0.05 and it.cause != "rounding"]
            why = "; ".join(f"{CAUSES[it.cause]} ({it.points:+.1f})" for it in main)
            yield (
                f"{METRICS[metric].title} restates the {before:.1f}% that was sent, as {now:.1f}%"
                f"{f': {why}' * bool(why)}."
            )
    for metric, before in earlier.get("sent", {}).items():
        if None not in (before, now := earlier["reported"][metric]):
            subject = f"{METRICS[metric].code} for {name_period(earlier['name'])}"
            yield f"{subject} was sent as {before:.1f}%, and is now {now:.1f}%."


def _name_codes(metrics: Sequence[str]) -> str:
    return join_words([METRICS[it].code for it in METRICS if it in metrics])


def _give_reason(texts: Sequence[str]) -> str:
    """The clauses that some rows' notes share."""
    notes = [as_clause(undefuse(text)).split("; ") for text in texts]
    shared = "; ".join(it for it in notes[0] if all(it in note for note in notes))
    return f"Reason: {escape(shared)}." if shared else NO_REASON


def _is_typed_alike(cells: pd.DataFrame) -> "pd.Series[bool]":
    """Whether a cell's row gives typed scores, or has the same note as one that does."""
    typed = cells[cells.reason == "fixed"]
    notes = set(typed.override_note) - {""}
    return cells.override_row.isin(typed.override_row) | cells.override_note.isin(notes)


def _exclusions(built: Report) -> Iterator[str]:
    """Those of instruments with typed scores are told with these."""
    cells, groups = built.cells, defaultdict(list)
    excluded = cells[(cells.reason == "excluded") & ~_is_typed_alike(cells)]
    for (_, refdes), own in excluded.groupby(["override_row", "refDes"]):
        opening = (row := own.override_note.iloc[0]).partition(";")[0]
        groups[_name_codes(own.metric.tolist()), opening].append(
            (own.week.min(), refdes, row, len(own))
        )
    ranked = sorted(groups.items(), key=lambda pair: -sum(it[3] for it in pair[1]))
    for (codes, _), members in ranked[:_MOST_GROUPS]:
        by_start: dict[str, list[str]] = defaultdict(list)
        for week, refdes, *_ in sorted(members):
            by_start[week].append(str(refdes))
        parts = [
            _name_by_node(names, built)
            + f" from the week of {week}" * (week > built.scored_weeks[0])
            for week, names in by_start.items()
        ]
        lifted = " This lifted C2." * (
            "C2" in codes and _were_poor({it[1] for it in members}, built)
        )
        reason = _give_reason([str(it[2]) for it in members])
        yield f"Left out of {codes}: {join_words(parts)}. {reason}{lifted}"
    if rest := {it[1] for _, members in ranked[_MOST_GROUPS:] for it in members}:
        yield f"Also left out in some weeks: {format_count(len(rest), 'other instrument')}."


def _were_poor(names: Collection[object], built: Report) -> bool:
    """Whether these scored clearly under the rest in C2, so that it rose as they left."""
    scores = scored(built.cells, C2)
    is_own = scores.refDes.isin(names)
    return bool(scores.value[is_own].mean() < scores.value[~is_own].mean() - 5)


def _leavers(built: Report) -> Iterator[str]:
    """An instrument that has stopped has no C2, and so drops out of that mean by itself."""
    cells = built.cells[built.cells.metric == C2]
    weeks = sorted(cells.week[cells.value.notna()].unique())
    last = cells[cells.week.isin(weeks[-_GONE_WEEKS:])]
    is_gone = last.reason.isin(["no_data", "not_recorded"]).groupby(last.refDes).all()
    if names := sorted(set(is_gone.index[is_gone]) & set(cells.refDes[cells.value.notna()])):
        lifted = ", which lifted it" * _were_poor(names, built)
        yield f"{format_count(len(names), 'instrument')} left C2 for want of data{lifted}."


def _name_by_node(names: Sequence[str], built: Report) -> str:
    nodes = [
        [it for it in names if node_of(it) == node] for node in dict.fromkeys(map(node_of, names))
    ]
    groups = nodes if all(is_whole_node(it, built.instruments) for it in nodes) else [list(names)]
    return join_words([name_instruments(it, built.instruments) for it in groups])


def _typed_scores(built: Report) -> Iterator[str]:
    cells = built.cells
    if (fixed := cells[cells.reason == "fixed"]).empty:
        return
    usual = fixed[fixed.value == fixed.value.mode().max()]
    kinds = sorted({f"{name_kind(it)}s" for it in usual.refDes})
    whose = join_words(kinds) if len(kinds) <= 3 else "some instruments"
    notes = list(usual.override_note.unique())
    reason = _give_reason(notes) if len(notes) == 1 else ""
    also = cells.metric[(cells.reason == "excluded") & _is_typed_alike(cells)].tolist()
    left_out = f", and left out of {_name_codes(also)}" * bool(also)
    others = len(fixed.drop(usual.index).drop_duplicates(["refDes", "week"]))
    rest = f" Other scores are typed for {count(others, 'instrument-week')}." * bool(others)
    yield f"{whose} are typed in as {usual.value.iloc[0]:g}%{left_out}. {reason}".strip() + rest


def _hidden_losses(built: Report) -> Iterator[str]:
    """Once a typed score is known to be too high, it may not go out unremarked."""
    if hidden := {it[:2] for it in records(built.witness) if hides_loss(it)}:
        who = name_instruments(sorted({refdes for refdes, _ in hidden}), built.instruments)
        yield f"Typed scores hide {count(len(hidden), 'week')} of loss by {who}."


def _counts(built: Report) -> Iterator[str]:
    """What each headline takes on trust or leaves out."""
    alike: dict[str, list[str]] = defaultdict(list)
    for metric in METRICS:
        if parts := format_caveats_plainly(count_caveats(built.cells, metric)):
            alike[parts].append(metric)
    if alike:
        counts = (f"{parts} for {_name_codes(it)}" for parts, it in alike.items())
        yield f"Weekly scores: {'; '.join(counts)}."


def _newcomers(built: Report) -> Iterator[str]:
    groups: dict[tuple[tuple[str, str], ...], list[str]] = defaultdict(list)
    for metric, joined in built.context["newcomers"].items():
        if joined:
            groups[tuple(joined.items())].append(metric)
    for pairs, metrics in groups.items():
        names, weeks = [it for it, _ in pairs], sorted({it for _, it in pairs})
        when = f"{'from' if weeks[1:] else 'in'} the week of {weeks[0]}"
        yield f"{name_instruments(names, built.instruments)} joined {_name_codes(metrics)} {when}."


def _gaps(built: Report) -> Iterator[str]:
    missing: dict[str, list[str]] = defaultdict(list)
    for metric, summary in built.summary.items():
        if summary.missing_weeks and summary.weeks:
            missing[summary.missing_weeks].append(metric)
    for weeks, metrics in missing.items():
        yield f"There is no {_name_codes(metrics)} for the weeks of {weeks}."
