"""Which instruments cost the headline how many points."""

from collections import defaultdict

import pandas as pd

from kpibook.config.terms import ROW_COLUMNS
from kpibook.model.metrics import METRICS
from kpibook.model.tables import DRIVERS
from kpibook.scoring.means import DECIMALS, scored
from kpibook.weeks import describe_runs

LOW = 95.0
"""Size rounding alone can take a healthy instrument down to about this score."""


def weigh_losses(cells: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A metric's scored cells, each with the points that it `lost` the unrounded headline."""
    rows = scored(cells, metric)
    peers = rows.groupby("week").tenths.transform("size")
    return rows.assign(lost=(1000 - rows.tenths) / (10 * peers * rows.week.nunique()))


def rank_drivers(cells: pd.DataFrame) -> pd.DataFrame:
    """Every scored instrument, by points lost. A metric's rows add up to 100 - `unrounded`."""
    # A copy has its columns of text in one block, which pandas selects rows from much sooner.
    rows, cells = [], cells[["refDes", "week", "metric", "value", "reason", *ROW_COLUMNS]].copy()
    cells["override_row"] = cells.override_row.where(cells.reason == "fixed", "")
    for metric in METRICS:
        losses = weigh_losses(cells, metric)
        low_weeks = losses[losses.value < LOW].groupby("refDes").week.agg(list).to_dict()
        cited: dict[str, list[str]] = defaultdict(list)
        quotes = losses.loc[losses.value < 100, ["refDes", *ROW_COLUMNS]].drop_duplicates()
        for refdes, *texts in quotes.itertuples(index=False):
            cited[refdes] += filter(None, texts)
        totals = losses.groupby("refDes").agg({"lost": "sum", "tenths": "mean", "week": "size"})
        totals["lost"] = totals.lost.round(DECIMALS)
        ranked = totals.sort_values("lost", ascending=False, kind="stable")
        for rank, (refdes, lost, tenths, weeks) in enumerate(ranked.itertuples(), 1):
            low, curated = low_weeks.get(refdes, []), " | ".join(dict.fromkeys(cited[refdes]))
            figures = lost, rank, round(tenths / 10, 1), weeks, len(low)
            rows.append((metric, refdes, *figures, describe_runs(low), curated))
    return DRIVERS.frame(rows)
