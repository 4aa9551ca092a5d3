"""The means and bytes of any part of the array."""

import re
from collections.abc import Sequence
from fnmatch import translate

import pandas as pd

from kpibook.config.sheet import suggest
from kpibook.config.values import is_glob
from kpibook.errors import UserError
from kpibook.model.instruments import class_of, short_code
from kpibook.model.metrics import DELIVERY, KINDS, METRICS
from kpibook.model.tables import SCORE_COLUMNS
from kpibook.scoring.means import find_range, scored, summarise
from kpibook.scoring.series import Lenses, make_lenses

COLUMNS = [*SCORE_COLUMNS, "delivered_bytes"]
"""The columns of `cells.csv` that a selection needs."""


def select(
    cells: pd.DataFrame, only: Sequence[str], lens: str | None, own_lenses: Lenses
) -> pd.DataFrame:
    """The instruments of a lens that fit any of the globs. Plain text fits any name that has it."""
    names = list(cells.refDes.unique())
    if lens is not None:
        lenses, lens = make_lenses(names, own_lenses), lens.strip().lower()
        if lens not in lenses:
            hint = suggest(lens, lenses, 3) or " Try array, site-SUBSITE or class-CODE."
            raise UserError(f"There is no lens '{lens}' among these instruments.{hint}")
        if not (names := lenses[lens]):
            raise UserError(f"The lens '{lens}' fits none of these instruments. See config.yaml.")
    chosen: set[str] = set()
    for text in only:
        glob = text.strip().upper() if is_glob(text) else f"*{text.strip().upper()}*"
        fits = re.compile(translate(glob)).match
        if not (fitting := {name for name in names if fits(name) or fits(short_code(name))}):
            where = f" of the lens '{lens}'" if lens else ""
            hint = suggest(glob.strip("*-"), set(map(class_of, names)), 3)
            raise UserError(f"'{text}' fits no instrument{where}.{hint}")
        chosen |= fitting
    return cells[cells.refDes.isin(chosen or names)]


def drop_fixed(cells: pd.DataFrame) -> pd.DataFrame:
    """Leave typed scores out of the means. Their bytes still count."""
    return cells.assign(value=cells.value.mask(cells.reason == "fixed"))


def _list_bytes(cells: pd.DataFrame) -> "pd.Series[int]":
    """The bytes of each instrument and week, once, though C1 and C3 hold them. Unknown is NA."""
    rows = cells[cells.metric.isin(KINDS[DELIVERY])]
    return rows.groupby(["refDes", "week"]).delivered_bytes.first()


def summarise_selection(cells: pd.DataFrame, weeks: Sequence[str]) -> pd.DataFrame:
    """`summary.csv`, with the instruments scored, the bytes known and unknown, and any range."""
    ranges = [find_range(cells, metric) or (None, None) for metric in METRICS]
    sizes = _list_bytes(cells)
    unscored = len(set(weeks) - set(sizes.index.get_level_values("week"))) * cells.refDes.nunique()
    return summarise(cells, weeks).assign(
        instruments=[scored(cells, metric).refDes.nunique() for metric in METRICS],
        delivered_bytes=int(sizes.sum()) if sizes.notna().any() else None,
        cells_of_unknown_bytes=int(sizes.isna().sum()) + unscored,
        reported_low=pd.Series([low for low, _ in ranges], dtype=float),
        reported_high=pd.Series([high for _, high in ranges], dtype=float),
    )


def list_under(cells: pd.DataFrame, level: float) -> pd.DataFrame:
    """Each instrument and metric whose mean capped score is under a level, lowest first."""
    parts, sizes = {}, _list_bytes(cells).groupby("refDes").sum(min_count=1)
    for metric in METRICS:
        rows = scored(cells, metric).assign(is_under=lambda rows: rows.tenths < 10 * level)
        totals = rows.groupby("refDes").agg(
            mean=("tenths", "mean"), weeks_scored=("week", "size"), weeks_under=("is_under", "sum")
        )
        low = totals[totals["mean"] < 10 * level].sort_values("mean", kind="stable")
        mean, delivered = (low["mean"] / 10).round(3), sizes.reindex(low.index)
        parts[metric] = low.assign(mean=mean, delivered_bytes=delivered)
    return pd.concat(parts, names=["metric"]).reset_index()
