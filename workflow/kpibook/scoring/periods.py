"""Choose, for each week and metric of a period, the report that speaks for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from kpibook.metrics import METRICS, row_order
from kpibook.tables import CELLS, SOURCES


@dataclass(frozen=True)
class Candidate:
    report: str
    revision: str
    cells: pd.DataFrame


@dataclass(frozen=True)
class _Choice:
    """One week and metric of a candidate. Only these are kept, so memory holds only winners."""

    rank: tuple[bool, str]
    source: tuple[str, str]
    cells: pd.DataFrame


def assemble(
    candidates: Iterable[Candidate], weeks: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The period's cells, and which revision each week and metric came from.

    The latest report that measured the week wins, but one with no unobserved cell there comes
    first. A report that had no science run has only blanks and fixed scores for C2, and would
    pass them off as the array's mean, so it does not count as having scored that week.
    """
    best: dict[tuple[str, str], _Choice] = {}
    wanted = set(weeks)
    for candidate in candidates:
        cells = candidate.cells
        reasons = cells.reason.to_numpy()
        for key, rows in cells.groupby(["week", "metric"]).indices.items():
            week, metric = map(str, key)  # type: ignore[call-overload]
            found = set(reasons[rows])
            is_scored = "measured" in found or ("fixed" in found and "not_recorded" not in found)
            rank = ("unobserved" not in found, candidate.report)
            is_best = (week, metric) not in best or rank > best[week, metric].rank
            if week in wanted and is_scored and is_best:
                source = candidate.report, candidate.revision
                best[week, metric] = _Choice(rank, source, cells.iloc[rows])
    sources = SOURCES.frame((*key, *best[key].source) for key in sorted(best))
    if not best:
        return CELLS.frame(), sources
    cells = pd.concat([choice.cells for choice in best.values()], ignore_index=True)
    return _in_report_order(cells), sources


def _in_report_order(cells: pd.DataFrame) -> pd.DataFrame:
    places = {name: n for n, name in enumerate(sorted(cells.refDes.unique(), key=row_order))}
    order = cells[["week"]].assign(
        row=cells.refDes.map(places), metric=cells.metric.map(METRICS.index)
    )
    return cells.loc[order.sort_values(["row", "week", "metric"]).index].reset_index(drop=True)
