"""Choose, for each week and metric of a period, the report that speaks for it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from kpibook.model.instruments import row_order
from kpibook.model.metrics import KINDS, METRICS, QUALITY
from kpibook.model.tables import CELLS, PERIOD_SOURCES, records

_SCORED = ("measured", "fixed")
_STAND_INS: dict[str, tuple[str, ...]] = {
    "unobserved": _SCORED,
    "store_behind": _SCORED,
    "left": (*_SCORED, "excluded", "failed"),  # What the team left out stays out.
}
"""The earlier cells that may take the place of a later report's, besides a measured C2."""


@dataclass(frozen=True)
class Candidate:
    report: str
    revision: str
    cells: pd.DataFrame


@dataclass
class _Choice:
    """One week and metric: the candidate that speaks for it, and the cells that it is to have."""

    is_complete: bool
    source: tuple[str, str]
    reasons: dict[str, str]
    """By refDes."""
    places: dict[str, int] = field(default_factory=dict)
    """By refDes, where its cell lies among those that have been kept."""
    carried: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By refDes, the source of an earlier report's cell that stands in for one that this lacks."""

    def find_wanted(self, metric: str, earlier: Mapping[str, str]) -> list[str]:
        """The instruments for which it can use an earlier report's cell, by that cell's reason."""
        stand_ins = _STAND_INS | ({"fixed": ("measured",)} if metric in KINDS[QUALITY] else {})
        wanted = [
            refdes
            for refdes, reason in earlier.items() - self.reasons.items()
            if reason in stand_ins.get(self.reasons.get(refdes, "left"), ())
        ]
        self.reasons |= dict.fromkeys(wanted, "carried")
        return wanted


def assemble(
    candidates: Iterable[Candidate], weeks: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The period's cells, and which revision each came from. The candidates come latest first.

    The latest report that measured the week wins, but one with no unobserved cell there comes
    first. A report that had no science run has only blanks and fixed scores for C2, and would
    pass them off as the array's mean, so it does not count as having scored that week.
    """
    best: dict[tuple[str, str], _Choice] = {}
    kept, size = [], 0  # Only cells that were chosen, so that memory holds no more.
    for candidate in candidates:
        cells, source, taken = candidate.cells, (candidate.report, candidate.revision), list[int]()
        names, reasons = cells.refDes.to_numpy(), cells.reason.to_numpy()
        for key, rows in _group_rows(cells, weeks):
            found, choice = dict(zip(names[rows], reasons[rows], strict=True)), best.get(key)
            kinds, own = set(found.values()), dict(zip(names[rows], rows.tolist(), strict=True))
            if not ("measured" in kinds or ("fixed" in kinds and "not_recorded" not in kinds)):
                continue
            if choice is None or ("unobserved" not in kinds) > choice.is_complete:
                best[key] = choice = _Choice("unobserved" not in kinds, source, found)
            else:
                own = {refdes: own[refdes] for refdes in choice.find_wanted(key[1], found)}
                choice.carried |= dict.fromkeys(own, source)
            choice.places |= zip(own, count(size + len(taken)))
            taken += own.values()
        if taken:
            kept.append(cells.iloc[taken])
            size += len(taken)
    origins = [(*key, *choice.source, "") for key, choice in best.items()]
    for key, choice in best.items():
        origins += [(*key, *source, refdes) for refdes, source in choice.carried.items()]
    sources = PERIOD_SOURCES.frame(sorted(origins, key=lambda row: (*row[:2], row[-1])))
    if not best:
        return CELLS.frame(), sources
    places = [place for choice in best.values() for place in choice.places.values()]
    return _in_report_order(pd.concat(kept, ignore_index=True).iloc[places]), sources


def _group_rows(
    cells: pd.DataFrame, weeks: Sequence[str]
) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    """The places of the cells of each metric in each of these weeks."""
    (by_week, labels), (by_metric, metrics) = pd.factorize(cells.week), pd.factorize(cells.metric)
    for number in np.flatnonzero(labels.isin(weeks)).tolist():
        rows = np.flatnonzero(by_week == number)
        for code, metric in enumerate(metrics):
            yield (labels[number], metric), rows[by_metric[rows] == code]


class PeriodSources:
    """`sources.csv`. A row with a refDes is an exception to the row of its week and metric."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._rows = {(row.week, row.metric, row.refDes): row for row in records(table)}

    def find(self, cell: Any) -> Any:
        """The row that a cell came by, if any."""
        own = self._rows.get((cell.week, cell.metric, cell.refDes))
        return own or self._rows.get((cell.week, cell.metric, ""))


def _in_report_order(cells: pd.DataFrame) -> pd.DataFrame:
    places = {name: n for n, name in enumerate(sorted(cells.refDes.unique(), key=row_order))}
    order = cells[["week"]].assign(
        row=cells.refDes.map(places), metric=cells.metric.map(dict(zip(METRICS, count())))
    )
    return cells.loc[order.sort_values(["row", "week", "metric"]).index].reset_index(drop=True)
