"""The join: one cell for each instrument, week and metric, with its value and its reason."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import pandas as pd

from kpibook.config.curated import Curated
from kpibook.config.rows import EXCLUDE, Terms
from kpibook.config.weekly import Key
from kpibook.model.instruments import row_order
from kpibook.model.metrics import C3, DELIVERY, METRICS, QUALITY
from kpibook.model.tables import CELLS

STRAY = 1.0
"""A week under this percent of the capacity holds stray bytes, not data."""
COLLAPSED = 15
"""A week at or under this score had about a day of data at most."""
LOSS = 80
"""A week under this score starts a run."""
FLOWING = 10
"""From this C3 upwards, an instrument is delivering raw files, and not just stray bytes."""

Cell = dict[str, Any]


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
    undeployed: Collection[Key] = ()
    """The weeks before a new instrument's first full week of raw files."""
    awaited: Collection[str] = ()
    """The new instruments that have no raw file yet."""


def score_cells(weekly: Weekly, curated: Curated, metrics: Iterable[str] = METRICS) -> pd.DataFrame:
    blank = {name: "" if kind in ("", "text") else None for name, kind in CELLS.kinds.items()}
    rows = []
    for key in product(sorted(weekly.instruments, key=row_order), weekly.weeks):
        terms = curated.terms(*key)
        for name in metrics:
            cell = {"refDes": key[0], "week": key[1], "metric": name} | _cite_rows(name, terms)
            cell |= SCORERS[METRICS[name].kind](name, weekly, key, terms)
            if cell["reason"] != "excluded" and _is_undeployed(weekly, key, terms):
                cell |= {"value": None, "computed": None, "reason": "not_deployed"}
            rows.append(list((blank | cell).values()))
    return CELLS.frame(rows)


def _is_undeployed(weekly: Weekly, key: Key, terms: Terms) -> bool:
    """An instrument with no files is in the water if its own status row or its flags say so."""
    if key not in weekly.undeployed or (terms.status and not terms.status.is_glob):
        return False
    return not (key[0] in weekly.awaited and key in weekly.science)


def _cite_rows(metric: str, terms: Terms) -> Cell:
    """The status row and the override that cover a cell, in full and as fields."""
    cited: Cell = {}
    if row := terms.status:
        cited |= {"status_row": row.text, "status": row.values["status"], "status_note": row.note}
    if row := terms.overrides.get(metric):
        override = str(row.values[metric]).removesuffix(".0")
        cited |= {"override_row": row.text, "override": override, "override_note": row.note}
    return cited


def _compute_percent(delivered: int | None, expected: int | None) -> float | None:
    return round(100 * delivered / expected, 1) if expected and delivered is not None else None


def score_delivery(metric: str, weekly: Weekly, key: Key, terms: Terms) -> Cell:
    delivered, expected = weekly.delivered.get(key), terms.expected(metric)
    computed, override = _compute_percent(delivered, expected), terms.override(metric)
    value: object = None
    if override == EXCLUDE:
        reason = "excluded"
    elif override is not None:
        value, reason = override, "fixed"
    elif METRICS[metric].follows_status and terms.failed:
        reason = "failed"
    elif computed is not None:
        value, reason = computed, "measured"
    elif expected == 0:
        reason = "no_baseline"
    else:
        reason = "unobserved" if expected is None else weekly.why_no_bytes
    return {
        "value": value,
        "reason": reason,
        "computed": computed,
        "delivered_bytes": delivered,
        "expected_bytes": expected,
        "baseline_bytes": terms.baseline,
        "baseline_row": terms.correction.text if terms.correction else "",
        **weekly.delivery_detail.get(key, {}),
    }


def _is_behind(weekly: Weekly, key: Key, terms: Terms) -> bool:
    """Whether the store lags the raw files. A few days' score must not pass for the week's."""
    retention = _compute_percent(weekly.delivered.get(key), terms.expected(C3))
    if key not in weekly.record_days or (retention or 0) < FLOWING:
        return False
    # A delivery table without receipts shows only that there was at least one such day.
    days_with_files: int = weekly.delivery_detail.get(key, {}).get("days_with_data", 1)
    return 2 * weekly.record_days[key] < days_with_files


def score_quality(metric: str, weekly: Weekly, key: Key, terms: Terms) -> Cell:
    computed, climatology = weekly.science.get(key, (None, None))
    present, flags = weekly.flag_detail.get(key, (None, ""))
    override, is_behind = terms.override(metric), _is_behind(weekly, key, terms)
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
        "value": value,
        "reason": reason,
        "computed": computed,
        "days_with_data": weekly.record_days.get(key),
        "climatology": climatology,
        "present": present,
        "flags": flags,
    }


SCORERS = {DELIVERY: score_delivery, QUALITY: score_quality}
"""The function that scores each kind of metric. It gives a cell's columns of `cells.csv`."""
