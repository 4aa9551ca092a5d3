"""The join: one cell for each instrument, week and metric, with its value and its reason."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from kpibook.config.curated import Curated
from kpibook.config.terms import EXCLUDE, CuratedRow, Terms
from kpibook.config.weekly import Key
from kpibook.model.instruments import row_order
from kpibook.model.tables import CELLS

STRAY = 1.0
"""A week under this percent of the capacity holds stray bytes, not data."""
COLLAPSED = 15
"""A week at or under this score had about a day of data at most."""
LOSS = 80
"""A week under this score starts a run."""


Cell = dict[str, Any]

FLOWING = 10
"""From this C3 upwards, an instrument is delivering raw files, and not just stray bytes."""


@dataclass(frozen=True)
class Weekly:
    """What was observed, week by week."""

    instruments: Sequence[str]
    weeks: Sequence[str]
    delivered: Mapping[Key, int | None]
    why_no_bytes: str
    science: Mapping[Key, tuple[float | None, float | None]]
    """`pct_science` and `pct_climatology`."""
    why_no_science: Callable[[str, str], str]
    has_science: bool = True
    """Without a science table, fixed scores alone would pass for the array's C2."""
    delivery_detail: Mapping[Key, Cell] = field(default_factory=dict)
    flag_detail: Mapping[Key, tuple[int, str]] = field(default_factory=dict)
    record_days: Mapping[Key, int] = field(default_factory=dict)
    """The days with a record, in each week for which a store with flags was observed."""


def score_cells(weekly: Weekly, curated: Curated) -> pd.DataFrame:
    columns = CELLS.columns
    blank: Cell = {
        column: "" if kind in ("", "text") else None for column, kind in CELLS.kinds.items()
    }
    rows = []
    for cell in _cells(weekly, curated):
        filled = blank | cell
        rows.append([filled[column] for column in columns])
    return CELLS.frame(rows)


def _cells(weekly: Weekly, curated: Curated) -> Iterator[Cell]:
    for refdes in sorted(weekly.instruments, key=row_order):
        for week in weekly.weeks:
            key, terms = (refdes, week), curated.terms(refdes, week)
            place: Cell = {"refDes": refdes, "week": week}
            retention = _delivery_cell("retention", weekly, key, terms)
            yield place | _delivery_cell("technical", weekly, key, terms)
            yield place | _science_cell(weekly, key, terms, retention)
            yield place | retention


def _delivery_cell(metric: str, weekly: Weekly, key: Key, terms: Terms) -> Cell:
    delivered, expected = weekly.delivered.get(key), terms.expected(metric)
    computed = round(100 * delivered / expected, 1) if expected and delivered is not None else None
    override = terms.override(metric)
    value: object = None
    if override == EXCLUDE:
        reason = "excluded"
    elif override is not None:
        value, reason = override, "fixed"
    elif metric == "technical" and terms.failed:
        reason = "failed"
    elif computed is not None:
        value, reason = computed, "measured"
    elif expected == 0:
        reason = "no_baseline"
    else:
        reason = "unobserved" if expected is None else weekly.why_no_bytes
    return {
        "metric": metric,
        "value": value,
        "reason": reason,
        "computed": computed,
        "delivered_bytes": delivered,
        "expected_bytes": expected,
        "baseline_bytes": terms.baseline,
        "status_row": _text(terms.status),
        "baseline_row": _text(terms.correction),
        "override_row": _text(terms.overrides.get(metric)),
        **weekly.delivery_detail.get(key, {}),
    }


def _is_behind(record_days: int | None, retention: Cell) -> bool:
    """A score from a small part of the week must not pass for the week's."""
    if record_days is None or (retention["computed"] or 0) < FLOWING:
        return False
    # A delivery table without receipts shows only that there was at least one such day.
    return 2 * record_days < int(retention.get("days_with_data", 1))


def _science_cell(weekly: Weekly, key: Key, terms: Terms, retention: Cell) -> Cell:
    computed, climatology = weekly.science.get(key, (None, None))
    present, flags = weekly.flag_detail.get(key, (None, ""))
    override, days = terms.override("science"), weekly.record_days.get(key)
    is_behind = _is_behind(days, retention)
    value: object = None
    if override == EXCLUDE:
        reason = "excluded"
    elif computed is not None and not is_behind:
        value, reason = computed, "measured"
    elif override is not None and weekly.has_science:
        value, reason = override, "fixed"
    else:
        reason = "store_behind" if is_behind else weekly.why_no_science(*key)
    return {
        "metric": "science",
        "value": value,
        "reason": reason,
        "computed": computed,
        "days_with_data": days,
        "climatology": climatology,
        "present": present,
        "flags": flags,
        "status_row": _text(terms.status),
        "override_row": _text(terms.overrides.get("science")),
    }


def _text(rule: CuratedRow | None) -> str:
    return rule.text if rule else ""
