"""The sum behind a weekly score, in words from which a reader can work it out again."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd

from kpibook.config.curated import BASELINE_FILE
from kpibook.config.rows import CORRECTIONS, OVERRIDES, STATUS
from kpibook.config.weekly import Key
from kpibook.model.metrics import DELIVERY, GROSS_RANGE, METRICS, QUALITY, REASONS
from kpibook.model.tables import records
from kpibook.scoring.science import count_present
from kpibook.views.html import as_clause, upper_first

Shares = Mapping[Key, list[str]]
"""By instrument and week, each parameter's share of sound flags, as "63 ÷ 70 for temp"."""


def list_shares(weekly_flags: pd.DataFrame) -> Shares:
    shares = defaultdict(list)
    for row in records(weekly_flags[weekly_flags.test == GROSS_RANGE]):
        if present := count_present(row):
            share = f"{present - row.flag_4:,} ÷ {present:,} for {row.parameter}"
            shares[row.refDes, row.week].append(share)
    return shares


def describe_sum(cell: Any, shares: Shares) -> tuple[str, str]:
    """A weekly score, and how it came about. `cell` is a row of `cells.csv`."""
    working = _work_out(cell, shares.get((cell.refDes, cell.week), []))
    score = "No score" if cell.value is None else f"{cell.value:.1f}%"
    if cell.reason == "measured":
        return score, working + (" It counts as 100% in the means." if cell.value > 100 else "")
    if cell.reason == "fixed":
        score, why = f"{score}, typed in", _cite("Set", OVERRIDES, cell.override_note)
    elif cell.reason == "excluded":
        score, why = "Left out", _cite("Set", OVERRIDES, cell.override_note)
    elif cell.reason == "failed":
        why = _cite("Nothing was expected, as it is marked failed", STATUS, cell.status_note)
    elif METRICS[cell.metric].kind == DELIVERY and cell.expected_bytes is None:
        why = "Its full rate is not known, so there is nothing to divide by."
    else:
        why = f"{upper_first(REASONS[cell.reason])}."
    return score, f"{why} This sum is not used: {working}" if working else why


def _cite(what: str, file: str, note: str) -> str:
    return f"{what} in {file}: “{as_clause(note)}”." if note else f"{what} in {file}."


def _work_out(cell: Any, shares: list[str]) -> str:
    """The measurement, whether or not it became the score. It is empty if there is none."""
    metric = METRICS[cell.metric]
    if cell.computed is None or metric.kind not in (DELIVERY, QUALITY):
        return ""
    percent = f"{cell.computed:.1f}%"
    if metric.kind == QUALITY:
        if not shares:
            return f"{percent} was taken from a weekly table, which has no flag counts."
        mean = f"({' + '.join(shares)}) ÷ {len(shares)} parameters" if shares[1:] else shares[0]
        return f"Flags that did not fail: {mean} = {percent}."
    sizes = f"{cell.delivered_bytes:,} bytes delivered ÷ {cell.expected_bytes:,} expected"
    if metric.follows_status and cell.status:
        return f"{sizes} = {percent}. {_cite('The team set that rate', STATUS, cell.status_note)}"
    file = CORRECTIONS if cell.baseline_row else BASELINE_FILE
    return f"{sizes} (its full rate in {file}) = {percent}."
