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
    own = records(verdicts[verdicts.refDes == refdes])
    if hidden := {it.week: it.measured for it in own if hides_loss(it)}:
        yield (
            f"Its fixed score hides a loss in {name_weeks(sorted(hidden))}. A witness measured "
            f"as little as {min(hidden.values()):.0f}%."
        )


def describe_gaps(gaps: pd.DataFrame, delivery: pd.DataFrame) -> Iterator[str]:
    """The longest, from `Instrument.gaps(with_node=True)`."""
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
    rows, last = delivery[str(gap.first_day) : str(gap.last_day)], delivery.index[-1]
    text = (
        f"No data came from {gap.first_day} to {gap.last_day}, which is {count(gap.days, 'day')}."
    )
    text += " Without receipts, its ends are known only to the week." * (
        7 in {*rows.days.iloc[[0, -1]]}
    )
    text += " It may have begun before that." * bool(rows.index[0] == delivery.index[0])
    return text + " It had not ended by then." * bool(rows.index[-1] == last)


def _describe_node(silent: Sequence[str], delivering: Sequence[str]) -> str:
    if silent and not delivering:
        return f"The whole node shares this gap: {name_some(silent, 8)} stopped too."
    if silent:
        return (
            f"Part of the node shares it: {name_some(silent, 8)} stopped too, "
            f"but {name_some(delivering, 8)} did not."
        )
    if delivering:
        return f"The node does not share it: {name_some(delivering, 8)} went on delivering."
    return "No other instrument of its node was expected to deliver then."


def describe_failures(
    failures: pd.DataFrame, flags: pd.DataFrame, cells: pd.DataFrame
) -> Iterator[str]:
    if flags.empty:
        yield say_why_no_flags(cells)
    elif failures.empty:
        yield "No value failed the gross-range test."
    for it in records(failures.head(MOST)):
        low = (
            f" It first had a day under 80% on {it.first_day_under_80}."
            if it.first_day_under_80
            else ""
        )
        yield (
            f"The parameter {it.parameter} first failed on {it.first_day}, and last on "
            f"{it.last_day}: {it.failed:,} of its {it.present:,} values.{low}"
        )
    if len(failures) > MOST:
        yield f"{count(len(failures) - MOST, 'other parameter')} failed too."


def say_why_no_flags(cells: pd.DataFrame) -> str:
    own = cells[cells.metric == C2]
    if own.empty or own.computed.notna().any():
        return "No flag was counted, since its C2 has no receipts behind it."
    return f"No flag was counted, and its C2 is blank: {REASONS[own.reason.iloc[-1]]}."


def describe_faults(faults: pd.DataFrame, week: str) -> Iterator[str]:
    """From `Instrument.missing_files`."""
    if len(faults):
        sizes = faults.groupby("problem").files.sum()
        what = " and ".join(
            f"{count(int(size), 'file')} {problem}" for problem, size in sizes.items()
        )
        lacking = human_size(int((faults.usual_bytes - faults.bytes).sum()))
        yield (
            f"The week labelled {week} has {what}, from {faults.day.min()} on. That is about "
            f"{lacking} less than on its full days."
        )
