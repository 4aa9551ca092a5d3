"""The means and bytes of any part of the array."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import pandas as pd

from kpibook.config.sheet import suggest
from kpibook.config.values import is_glob
from kpibook.errors import UserError
from kpibook.model.instruments import class_of, short_code
from kpibook.model.metrics import DELIVERY, KINDS, METRICS
from kpibook.scoring.means import scored, summarise
from kpibook.scoring.series import make_lenses

COLUMNS = ["refDes", "week", "metric", "value", "reason", "delivered_bytes"]
"""Those of `cells.csv` that are needed here."""


def select(
    cells: pd.DataFrame, only: Sequence[str], lens: str | None, own_lenses: Mapping[str, list[str]]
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
        found = {it for it in names if fnmatchcase(it, glob) or fnmatchcase(short_code(it), glob)}
        if not found:
            where = f" of the lens '{lens}'" if lens else ""
            hint = suggest(glob.strip("*-"), set(map(class_of, names)), 3)
            raise UserError(f"'{text}' fits no instrument{where}.{hint}")
        chosen |= found
    return cells[cells.refDes.isin(chosen or names)]


def drop_fixed(cells: pd.DataFrame) -> pd.DataFrame:
    """Leave typed scores out of the means. Their bytes still count."""
    return cells.assign(value=cells.value.mask(cells.reason == "fixed"))


def _list_bytes(cells: pd.DataFrame) -> "pd.Series[int]":
    """One for each instrument and week, though both C1 and C3 hold it. Unknown is NA."""
    own = cells[cells.metric.isin(KINDS[DELIVERY])]
    return own.groupby(["refDes", "week"]).delivered_bytes.first()


def summarise_selection(cells: pd.DataFrame, weeks: Sequence[str]) -> pd.DataFrame:
    """`summary.csv`, with the instruments scored, the bytes, and how many of those are unknown."""
    sizes = _list_bytes(cells)
    unscored = len(set(weeks) - set(sizes.index.get_level_values("week"))) * cells.refDes.nunique()
    return summarise(cells, weeks).assign(
        instruments=[scored(cells, metric).refDes.nunique() for metric in METRICS],
        delivered_bytes=int(sizes.sum()) if sizes.notna().any() else None,
        cells_of_unknown_bytes=int(sizes.isna().sum()) + unscored,
    )


def list_under(cells: pd.DataFrame, level: float) -> pd.DataFrame:
    """Each instrument and metric whose mean capped score is under a level, lowest first."""
    parts, sizes = [], _list_bytes(cells).groupby("refDes").sum(min_count=1)
    for metric in METRICS:
        own = scored(cells, metric)
        own = own.assign(is_under=own.tenths < 10 * level)
        totals = own.groupby("refDes").agg(
            mean=("tenths", "mean"), weeks_scored=("week", "size"), weeks_under=("is_under", "sum")
        )
        low = totals[totals["mean"] < 10 * level].sort_values("mean", kind="stable")
        parts.append(
            low.assign(
                metric=metric,
                mean=(low["mean"] / 10).round(3),
                delivered_bytes=sizes.reindex(low.index),
            ).reset_index()
        )
    columns = ["metric", "refDes", "mean", "weeks_scored", "weeks_under", "delivered_bytes"]
    return pd.concat(parts, ignore_index=True)[columns]
