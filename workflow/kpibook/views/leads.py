"""What an investigation finds first, in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from kpibook.audit.findings import format_range
from kpibook.audit.instrument_rules import is_missed
from kpibook.errors import count, name_some
from kpibook.incidents.causes import format_annotation
from kpibook.incidents.wording import describe_incident, list_own
from kpibook.model.annotations import is_about
from kpibook.model.instruments import join_words
from kpibook.model.metrics import C2, METRICS, REASONS
from kpibook.model.tables import human_size, records
from kpibook.record.report import Report
from kpibook.scoring.verdicts import hides_loss
from kpibook.views.site.events import tell_override, tell_status
from kpibook.weeks import own_monday, split_runs

MOST = 3
_FAR_OVER = 110
"""Sizes are listed roughly, so a healthy instrument is often a little over 100."""
_BLANKS = {
    "fixed": "it is typed in",
    "excluded": "it is left out",
    "no_baseline": "its full rate is not known",
    "store_behind": "its data are not yet processed",
    "not_recorded": "the weekly tables have no value for it",
}


def _name_weeks(weeks: Iterable[str]) -> str:
    runs = split_runs(set(weeks))
    spans = [f"the {f'{len(run)} weeks' if run[1:] else 'week'} to {run[-1]}" for run in runs]
    if len(spans) > MOST:
        return f"{sum(map(len, runs))} of the weeks from {own_monday(runs[0][0])} to {runs[-1][-1]}"
    return join_words(spans)


def describe_incidents(report: Report, refdes: str) -> Iterator[str]:
    """An instrument's costliest incidents, each with its cause or the note that may give one."""
    notes = {note.id: note for note in records(report.annotations) if is_about(note, refdes)}
    incidents = list_own(report.incident_rows, refdes)
    for incident in incidents[:MOST]:
        text = describe_incident(incident)
        fitting = [key for key in incident.annotations.split() if key in notes]
        if fitting and not incident.cause:
            text += f" A possible cause is in OOI's note {format_annotation(notes[fitting[0]])}"
        yield text
    if len(incidents) > MOST:
        yield f"It had {count(len(incidents) - MOST, 'smaller incident')} too."


def describe_settings(cells: pd.DataFrame) -> Iterator[str]:
    """What the team's settings made of an instrument's scores, with the team's reasons."""
    told = defaultdict(list)
    for cell in records(cells):
        if cell.reason in ("fixed", "excluded"):
            told[tell_override(cell)].append(cell)
        if cell.status and METRICS[cell.metric].follows_status:
            told[tell_status(cell)].append(cell)
    for text, covered in told.items():
        codes = join_words(sorted({METRICS[cell.metric].code for cell in covered}))
        yield f"{text}. That is for {codes}, in {_name_weeks(cell.week for cell in covered)}."


def describe_review(report: Report, cells: pd.DataFrame) -> Iterator[str]:
    """The weeks in which QARTOD passed data that OOI's staff have failed, with their notes."""
    measured = cells.loc[(cells.metric == C2) & (cells.reason == "measured"), ["refDes", "week"]]
    if not (rows := list(filter(is_missed, records(report.review.merge(measured))))):
        return
    notes = {note.id: note for note in records(report.annotations)}
    cited = Counter(key for row in rows for key in row.annotations.split() if key in notes)
    is_whole = any(row.reviewed_high < row.value / 2 for row in rows)
    which = "the whole instrument" if is_whole else "some of its parameters"
    yield (
        "QARTOD passed data that OOI's staff have failed or doubted. "
        f"C2 is {format_range([row.value for row in rows])} in "
        f"{_name_weeks(row.week for row in rows)}, under notes on {which}."
    )
    for key, _ in cited.most_common(MOST):
        yield f"Their note {format_annotation(notes[key])}"


def describe_excess(cells: pd.DataFrame) -> Iterator[str]:
    if len(over := cells[cells.value > _FAR_OVER]):
        text = f"It delivered up to {over.value.max():.1f}% of what was expected in"
        yield f"{text} {_name_weeks(over.week)}. Such a score counts as 100%."


def describe_hidden(verdicts: pd.DataFrame, refdes: str) -> Iterator[str]:
    """The weeks that a fixed score calls good, and a witness does not."""
    rows = records(verdicts[verdicts.refDes == refdes])
    if hidden := {row.week: row.measured for row in rows if hides_loss(row)}:
        text = f"Its typed-in score hides a loss in {_name_weeks(hidden)}."
        yield f"{text} Other records show as little as {min(hidden.values()):.0f}%."


def describe_gaps(gaps: pd.DataFrame, delivery: pd.DataFrame) -> Iterator[str]:
    """The longest gaps, from `Instrument.gaps(with_node=True)`."""
    seen = delivery[delivery.delivered_bytes.notna()]
    if seen.empty:
        yield "Its delivery could not be measured."
    elif not (seen.delivered_bytes.any() or seen.expected_bytes.any()):
        yield "It has no data in the archive, and none are expected there."
    elif gaps.empty:
        unit = "on every day" if seen.days.max() == 1 else "in every week"
        yield f"It delivered {unit} that could be measured."
    else:
        for gap in records(gaps.nlargest(MOST, "days").sort_index()):
            yield f"{_describe_span(gap, delivery)} {_describe_node(gap.silent, gap.delivering)}"
        if len(gaps) > MOST:
            yield f"It has {count(len(gaps) - MOST, 'shorter gap')} too."


def _describe_span(gap: Any, delivery: pd.DataFrame) -> str:
    first, last = gap.first_day, gap.last_day
    rows = delivery[str(first) : str(last)]
    text = f"No data came from {first} to {last}, which is {count(gap.days, 'day')}."
    text = f"No data came on {first}." if first == last else text
    if 7 in {*rows.days.iloc[[0, -1]]}:
        text += " Those dates are known only to the week."
    text += " It may have begun before that." if rows.index[0] == delivery.index[0] else ""
    text += (
        " It is still silent at the end of these weeks."
        if rows.index[-1] == delivery.index[-1]
        else ""
    )
    return text


def _describe_node(silent: Sequence[str], delivering: Sequence[str]) -> str:
    stopped, others = name_some(silent, 8), name_some(delivering, 8)
    if stopped and others:
        return f"Part of the node shares it: {stopped} stopped too, but {others} did not."
    if stopped:
        return f"The whole node shares this gap: {stopped} stopped too."
    if others:
        return f"The node does not share it: {others} went on delivering."
    return "No other instrument of its node was expected to deliver then."


def describe_failures(
    failures: pd.DataFrame, flags: pd.DataFrame, cells: pd.DataFrame
) -> Iterator[str]:
    if flags.empty:
        if (cells.reason[cells.metric == C2] != "excluded").any():
            yield say_why_no_flags(cells)
    elif failures.empty:
        yield "No value failed the gross-range test."
    for row in records(failures.head(MOST)):
        text = f"The parameter {row.parameter} first failed on {row.first_day}, and last on "
        text += f"{row.last_day}: {row.failed:,} of its {row.present:,} values."
        day = row.first_day_under_80
        yield f"{text} It first had a day under 80% on {day}." if day else text
    if len(failures) > MOST:
        yield f"{count(len(failures) - MOST, 'other parameter')} failed too."


def say_why_no_flags(cells: pd.DataFrame) -> str:
    rows = cells[cells.metric == C2]
    if rows.empty or rows.computed.notna().any():
        return "Only its weekly C2 was recorded, so it is not known which parameters failed."
    return f"Its C2 was not measured: {say_why_blank(rows)}."


def say_why_blank(cells: pd.DataFrame) -> str:
    """Why the last of one metric's weeks has no measured score."""
    reason = cells.reason.iloc[-1] if len(cells) else "not_recorded"
    return _BLANKS.get(reason) or REASONS[reason]


def describe_faults(faults: pd.DataFrame, week: str) -> Iterator[str]:
    """A week's missing and short files, from `Instrument.missing_files`."""
    if len(faults):
        sizes = faults.groupby("problem").files.sum().to_dict()
        what = " and ".join(f"{count(size, 'file')} {problem}" for problem, size in sizes.items())
        lacking = human_size(int((faults.usual_bytes - faults.bytes).sum()))
        text = f"The week to {week} has {what}, from {faults.day.min()} on."
        yield f"{text} That is about {lacking} less than on its full days."
