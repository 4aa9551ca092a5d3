"""Which instruments cost the headline how many points."""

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
    own = scored(cells, metric)
    peers = own.groupby("week").tenths.transform("size")
    return own.assign(lost=(1000 - own.tenths) / (10 * peers * own.week.nunique()))


def rank_drivers(cells: pd.DataFrame) -> pd.DataFrame:
    """Every scored instrument, by points lost. A metric's rows add up to 100 - `unrounded`."""
    # A copy has its columns of text in one block, which pandas selects rows from much sooner.
    rows, cells = [], cells[["refDes", "week", "metric", "value", "reason", *ROW_COLUMNS]].copy()
    for metric in METRICS:
        own = weigh_losses(cells, metric)
        totals = own.groupby("refDes").agg(
            lost=("lost", "sum"), tenths=("tenths", "mean"), weeks=("week", "size")
        )
        totals = totals.round({"lost": DECIMALS}).sort_values(
            "lost", ascending=False, kind="stable"
        )
        low_weeks = own[own.value < LOW].groupby("refDes").week.agg(list).to_dict()
        applied = own.assign(override_row=own.override_row.where(own.reason == "fixed", ""))
        curated = _curated_rows(applied[applied.value < 100])
        for rank, (refdes, lost, tenths, weeks) in enumerate(totals.itertuples(), 1):
            low = low_weeks.get(refdes, [])
            figures = lost, rank, round(tenths / 10, 1), weeks, len(low)
            rows.append((metric, refdes, *figures, describe_runs(low), curated.get(refdes, "")))
    return DRIVERS.frame(rows)


def _curated_rows(cells: pd.DataFrame) -> dict[str, str]:
    found: dict[str, dict[str, None]] = {}
    for refdes, *rows in cells[["refDes", *ROW_COLUMNS]].drop_duplicates().itertuples(index=False):
        found.setdefault(refdes, {}).update(dict.fromkeys(filter(None, rows)))
    return {refdes: " | ".join(rows) for refdes, rows in found.items()}
