"""The join: one cell for each instrument, week and metric, with its value and its reason."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from kpibook.config.curated import EXCLUDE, Curated, Rule, Terms
from kpibook.config.weekly import Key
from kpibook.metrics import row_order
from kpibook.tables import CELLS

Cell = dict[str, object]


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
            yield place | _delivery_cell("technical", weekly, key, terms)
            yield place | _science_cell(weekly, key, terms)
            yield place | _delivery_cell("retention", weekly, key, terms)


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


def _science_cell(weekly: Weekly, key: Key, terms: Terms) -> Cell:
    computed, climatology = weekly.science.get(key, (None, None))
    present, flags = weekly.flag_detail.get(key, (None, ""))
    override = terms.override("science")
    value: object = None
    if override == EXCLUDE:
        reason = "excluded"
    elif computed is not None:
        value, reason = computed, "measured"
    elif override is not None and weekly.has_science:
        value, reason = override, "fixed"
    else:
        reason = weekly.why_no_science(*key)
    return {
        "metric": "science",
        "value": value,
        "reason": reason,
        "computed": computed,
        "climatology": climatology,
        "present": present,
        "flags": flags,
        "status_row": _text(terms.status),
        "override_row": _text(terms.overrides.get("science")),
    }


def _text(rule: Rule | None) -> str:
    return rule.text if rule else ""
