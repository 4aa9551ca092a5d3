"""What an investigation finds first, in words."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from kpibook.errors import count, name_some
from kpibook.model.metrics import C2, REASONS
from kpibook.model.tables import human_size, records
from kpibook.scoring.verdicts import hides_loss
from kpibook.weeks import name_weeks

MOST = 3


def describe_hidden(verdicts: pd.DataFrame, refdes: str) -> Iterator[str]:
    """The weeks that a fixed score calls good, and a witness does not."""
    rows = records(verdicts[verdicts.refDes == refdes])
    if hidden := {row.week: row.measured for row in rows if hides_loss(row)}:
        text = f"Its fixed score hides a loss in {name_weeks(sorted(hidden))}."
        yield f"{text} A witness measured as little as {min(hidden.values()):.0f}%."


def describe_gaps(gaps: pd.DataFrame, delivery: pd.DataFrame) -> Iterator[str]:
    """The longest gaps, from `Instrument.gaps(with_node=True)`."""
    seen = delivery[delivery.delivered_bytes.notna()]
    if seen.empty:
        yield "Its delivery was not observed."
    elif not (seen.delivered_bytes.any() or seen.expected_bytes.any()):
        yield "It has no data in the archive, and none are expected there."
    elif gaps.empty:
        unit = "on every day" if seen.days.max() == 1 else "in every week"
        yield f"It delivered {unit} that was observed."
    else:
        for gap in records(gaps.nlargest(MOST, "days").sort_index()):
            yield f"{_describe_span(gap, delivery)} {_describe_node(gap.silent, gap.delivering)}"
        if len(gaps) > MOST:
            yield f"It has {count(len(gaps) - MOST, 'shorter gap')} too."


def _describe_span(gap: Any, delivery: pd.DataFrame) -> str:
    first, last = gap.first_day, gap.last_day
    rows = delivery[str(first) : str(last)]
    text = f"No data came from {first} to {last}, which is {count(gap.days, 'day')}."
    if 7 in {*rows.days.iloc[[0, -1]]}:
        text += " Without receipts, its ends are known only to the week."
    text += " It may have begun before that." if rows.index[0] == delivery.index[0] else ""
    text += " It had not ended by then." if rows.index[-1] == delivery.index[-1] else ""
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
        return "No flag was counted, since its C2 has no receipts behind it."
    return f"No flag was counted, and its C2 is blank: {REASONS[rows.reason.iloc[-1]]}."


def describe_faults(faults: pd.DataFrame, week: str) -> Iterator[str]:
    """A week's missing and short files, from `Instrument.missing_files`."""
    if len(faults):
        sizes = faults.groupby("problem").files.sum().to_dict()
        what = " and ".join(f"{count(size, 'file')} {problem}" for problem, size in sizes.items())
        lacking = human_size(int((faults.usual_bytes - faults.bytes).sum()))
        text = f"The week labelled {week} has {what}, from {faults.day.min()} on."
        yield f"{text} That is about {lacking} less than on its full days."
