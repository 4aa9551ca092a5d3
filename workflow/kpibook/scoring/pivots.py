"""`kpi.csv` and the pivots: the cells in the shapes that the team has always had."""

import math
from collections.abc import Iterable

import pandas as pd

from kpibook.model.instruments import row_order
from kpibook.model.metrics import C1, C2, C3, MEAN_ROW, METRICS
from kpibook.model.tables import human_size
from kpibook.scoring.means import weekly_means


def axes(cells: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The instruments and weeks, in the order of every table and picture."""
    return sorted(cells.refDes.unique(), key=row_order), sorted(cells.week.unique())


def grid(cells: pd.DataFrame, metric: str, column: str) -> pd.DataFrame:
    """One column of a metric's cells, as instruments by weeks."""
    instruments, weeks = axes(cells)
    rows = cells[["refDes", "week", column]][cells.metric == metric]
    wide = rows.pivot(index="refDes", columns="week", values=column)
    return wide.reindex(index=instruments, columns=weeks).rename_axis(columns=None)


def whole_percent(value: float) -> str:
    """Python's `round` goes half to even, and x.5 is exact in binary."""
    return "" if math.isnan(value) else "100+" if value > 100 else str(round(value))


def make_pivot(cells: pd.DataFrame, metric: str) -> pd.DataFrame:
    values, means = grid(cells, metric, "value"), weekly_means(cells, metric)
    rows = [[whole_percent(value) for value in row] for row in values.to_numpy(float).tolist()]
    rows.append([str(round(means[week])) if week in means else "" for week in values.columns])
    index = pd.Index([*values.index, MEAN_ROW], name="refDes")
    return pd.DataFrame(rows, index, values.columns, dtype=object).reset_index()


def make_kpi(cells: pd.DataFrame, metrics: Iterable[str] = METRICS) -> pd.DataFrame:
    keys = ["refDes", "week"]
    index = pd.MultiIndex.from_frame(cells[keys].drop_duplicates())
    shown = cells.set_index(keys)[["delivered_bytes", "expected_bytes", "value", "climatology"]]
    by_metric = {name: shown[cells.metric.to_numpy() == name].reindex(index) for name in metrics}
    c1, c3 = by_metric[C1], by_metric[C3]
    columns = {
        "delivered_human": _human(c1.delivered_bytes.fillna(c3.delivered_bytes)),
        "c1_expected_human": _human(c1.expected_bytes),
        "c3_expected_human": _human(c3.expected_bytes),
        "pct_climatology": by_metric[C2].climatology,
    }
    scores = {f"pct_{name}": rows.value for name, rows in by_metric.items()}
    return pd.DataFrame(columns | scores, index).reset_index()


def _human(sizes: "pd.Series[int]") -> list[str]:
    return ["" if size < 0 else human_size(size) for size in sizes.fillna(-1).tolist()]
