"""Choose, for each week and metric of a period, the report that speaks for it."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd

from kpibook.model.metrics import KINDS, METRICS, QUALITY
from kpibook.model.tables import CELLS, PERIOD_SOURCES, records
from kpibook.scoring.pivots import axes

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


def assemble(
    candidates: Iterable[Candidate], weeks: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The period's cells, and which revision each came from. The candidates come latest first.

    The latest report that measured the week wins, and only the cells of its gaps fall back. A
    report that had no science run has only blanks and fixed scores for C2, and would pass them
    off as the array's mean, so it does not count as having scored that week.
    """
    chosen: dict[Any, dict[str, str]] = {}  # By week and metric, the reason of each instrument.
    wanted, origins, kept = set(weeks), [], []
    for report, revision, cells in candidates:
        names, reasons, taken = cells.refDes.to_numpy(), cells.reason.to_numpy(), list[int]()
        groups: dict[Any, Any] = cells.groupby(["week", "metric"], sort=False).indices
        for key, rows in groups.items():
            said = reasons[rows].tolist()
            has_scores = "measured" in said or ("fixed" in said and "not_recorded" not in said)
            if not has_scores or key[0] not in wanted:
                continue
            offered = dict(zip(names[rows].tolist(), said, strict=True))
            if key not in chosen:
                chosen[key] = offered
                origins.append((*key, report, revision, ""))
                taken += rows.tolist()
            elif offered != chosen[key]:
                stand_ins = _QUALITY_STAND_INS if key[1] in KINDS[QUALITY] else _STAND_INS
                for row, refdes, reason in zip(rows.tolist(), names[rows], said, strict=True):
                    if reason in stand_ins.get(chosen[key].get(refdes, "absent"), ()):
                        chosen[key][refdes] = "carried"
                        origins.append((*key, report, revision, refdes))
                        taken.append(row)
        kept += [cells.iloc[taken]] if taken else []  # Memory holds only the cells that are used.
    sources = PERIOD_SOURCES.frame(sorted(origins, key=lambda row: (*row[:2], row[-1])))
    return _in_report_order(pd.concat(kept, ignore_index=True)) if kept else CELLS.frame(), sources


def _in_report_order(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells in order. A stand-in was taken later, and replaces the cell that it stands for."""
    labels = pd.Index([*chain(*axes(cells), METRICS, cells.metric.unique())], dtype=object).unique()
    keys = ["refDes", "week", "metric"]
    ranks = cells[keys].apply(labels.get_indexer).drop_duplicates(keep="last")
    return cells.loc[ranks.sort_values(keys).index].reset_index(drop=True)


class PeriodSources:
    """`sources.csv`. A row with a refDes is an exception to the row of its week and metric."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._rows = {(row.week, row.metric, row.refDes): row for row in records(table)}

    def find(self, cell: Any) -> Any:
        """The row that a cell came by, if any."""
        exception = self._rows.get((cell.week, cell.metric, cell.refDes))
        return exception or self._rows.get((cell.week, cell.metric, ""))
