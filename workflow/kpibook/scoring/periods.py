"""Choose, for each week and metric of a period, the report that speaks for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from kpibook.model.metrics import METRICS, row_order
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
    """One week and metric of a candidate. Only these are kept, so memory holds only winners."""

    is_complete: bool
    source: tuple[str, str]
    cells: pd.DataFrame
    carried: list[tuple[tuple[str, str], pd.DataFrame]] = field(default_factory=list)
    """Cells of earlier reports, with their source, that stand in for ones that this lacks."""

    def __post_init__(self) -> None:
        self._reasons = dict(zip(self.cells.refDes, self.cells.reason, strict=True))

    def find_wanted(self, metric: str, names: np.ndarray, reasons: np.ndarray) -> list[int]:
        """The places of those among an earlier report's cells that this one can use."""
        stand_ins = _STAND_INS | ({"fixed": ("measured",)} if metric == "science" else {})
        wanted = [
            place
            for place, (refdes, reason) in enumerate(zip(names, reasons, strict=True))
            if reason in stand_ins.get(self._reasons.get(refdes, "left"), ())
        ]
        self._reasons |= dict.fromkeys(names[wanted], "carried")
        return wanted

    def list_cells(self) -> list[pd.DataFrame]:
        carried = [cells for _, cells in self.carried]
        replaced = [refdes for cells in carried for refdes in cells.refDes]
        return [self.cells[~self.cells.refDes.isin(replaced)] if carried else self.cells, *carried]


def assemble(
    candidates: Iterable[Candidate], weeks: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The period's cells, and which revision each came from. The candidates come latest first.

    The latest report that measured the week wins, but one with no unobserved cell there comes
    first. A report that had no science run has only blanks and fixed scores for C2, and would
    pass them off as the array's mean, so it does not count as having scored that week.
    """
    best: dict[tuple[str, str], _Choice] = {}
    wanted = set(weeks)
    for candidate in candidates:
        cells, source = candidate.cells, (candidate.report, candidate.revision)
        names, reasons = cells.refDes.to_numpy(), cells.reason.to_numpy()
        for key, rows in cells.groupby(["week", "metric"]).indices.items():
            week, metric = map(str, key)  # type: ignore[call-overload]
            found, choice = set(reasons[rows]), best.get((week, metric))
            is_scored = "measured" in found or ("fixed" in found and "not_recorded" not in found)
            is_complete = "unobserved" not in found
            if week not in wanted or not is_scored:
                continue
            if choice is None or is_complete > choice.is_complete:
                best[week, metric] = _Choice(is_complete, source, cells.iloc[rows])
            elif places := choice.find_wanted(metric, names[rows], reasons[rows]):
                choice.carried.append((source, cells.iloc[np.asarray(rows)[places]]))
    origins = [(*key, *choice.source, "") for key, choice in best.items()]
    for key, choice in best.items():
        origins += [(*key, *it, name) for it, cells in choice.carried for name in cells.refDes]
    sources = PERIOD_SOURCES.frame(sorted(origins, key=lambda row: (*row[:2], row[-1])))
    if not best:
        return CELLS.frame(), sources
    parts = [part for choice in best.values() for part in choice.list_cells()]
    return _in_report_order(pd.concat(parts, ignore_index=True)), sources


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
        row=cells.refDes.map(places), metric=cells.metric.map(list(METRICS).index)
    )
    return cells.loc[order.sort_values(["row", "week", "metric"]).index].reset_index(drop=True)
