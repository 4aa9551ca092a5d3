"""Choose, for each week and metric of a period, the report that speaks for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import pandas as pd

from kpibook.model.instruments import row_order
from kpibook.model.metrics import KINDS, METRICS, QUALITY
from kpibook.model.tables import CELLS, PERIOD_SOURCES, records

_SCORED = ("measured", "fixed")
_STAND_INS: dict[str, tuple[str, ...]] = {
    "unobserved": (*_SCORED, "not_deployed"),
    "store_behind": (*_SCORED, "not_deployed"),
    "absent": (*_SCORED, "not_deployed", "excluded", "failed"),  # What the team left out stays out.
}
"""By the reason of a later report's cell, the earlier cells that may take its place."""
_QUALITY_STAND_INS = _STAND_INS | {"fixed": ("measured",)}


class Candidate(NamedTuple):
    report: str
    revision: str
    cells: pd.DataFrame


@dataclass
class _Choice:
    """The cells that one week and metric have, by refDes, and their rows of `sources.csv`."""

    reasons: dict[str, str]
    origins: list[tuple[str, ...]]
    places: dict[str, int] = field(default_factory=dict)
    """Where each instrument's cell lies among all that have been kept."""


def assemble(
    candidates: Iterable[Candidate], weeks: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The period's cells, and which revision each came from. The candidates come latest first.

    The latest report that measured the week wins, and only the cells of its gaps fall back. A
    report that had no science run has only blanks and fixed scores for C2, and would pass them
    off as the array's mean, so it does not count as having scored that week.
    """
    best: dict[Any, _Choice] = {}
    kept, size = [], 0  # Only cells that were chosen, so that memory holds no more.
    for report, revision, cells in candidates:
        names, reasons, taken = cells.refDes.to_numpy(), cells.reason.to_numpy(), list[int]()
        groups: dict[Any, Any] = cells.groupby(["week", "metric"], sort=False).indices
        for key, rows in groups.items():
            offered, choice = dict(zip(names[rows], reasons[rows], strict=True)), best.get(key)
            kinds = set(offered.values())
            has_scores = "measured" in kinds or ("fixed" in kinds and "not_recorded" not in kinds)
            if not has_scores or key[0] not in weeks:
                continue
            places = dict(zip(names[rows], rows.tolist(), strict=True))
            if choice is None:
                best[key] = choice = _Choice(offered, [(*key, report, revision, "")])
            else:
                stand_ins = _QUALITY_STAND_INS if key[1] in KINDS[QUALITY] else _STAND_INS
                places = {
                    refdes: places[refdes]
                    for refdes, reason in offered.items() - choice.reasons.items()
                    if reason in stand_ins.get(choice.reasons.get(refdes, "absent"), ())
                }
                choice.reasons |= dict.fromkeys(places, "carried")
                choice.origins += [(*key, report, revision, refdes) for refdes in places]
            choice.places |= zip(places, count(size + len(taken)))
            taken += places.values()
        if taken:
            kept.append(cells.iloc[taken])
            size += len(taken)
    origins = [row for choice in best.values() for row in choice.origins]
    sources = PERIOD_SOURCES.frame(sorted(origins, key=lambda row: (*row[:2], row[-1])))
    if not best:
        return CELLS.frame(), sources
    chosen = [place for choice in best.values() for place in choice.places.values()]
    return _in_report_order(pd.concat(kept, ignore_index=True).iloc[chosen]), sources


def _in_report_order(cells: pd.DataFrame) -> pd.DataFrame:
    instruments = sorted(cells.refDes.unique(), key=row_order)
    ranks = dict(zip([*instruments, *sorted(cells.week.unique()), *METRICS], count()))
    keys = ["refDes", "week", "metric"]
    return cells.sort_values(keys, key=lambda column: column.map(ranks), ignore_index=True)


class PeriodSources:
    """`sources.csv`. A row with a refDes is an exception to the row of its week and metric."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._rows = {(row.week, row.metric, row.refDes): row for row in records(table)}

    def find(self, cell: Any) -> Any:
        """The row that a cell came by, if any."""
        exception = self._rows.get((cell.week, cell.metric, cell.refDes))
        return exception or self._rows.get((cell.week, cell.metric, ""))
