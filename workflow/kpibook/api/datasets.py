"""Cells, days and flags as xarray Datasets. What is not known is NaN, or an empty string."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kpibook.model.instruments import class_of, node_of, row_order, site_of
from kpibook.model.metrics import C1, METRICS
from kpibook.model.tables import CELLS
from kpibook.scoring.pivots import axes, grid
from kpibook.scoring.science import label_flags
from kpibook.weeks import week_of

if TYPE_CHECKING:
    import xarray as xr


def _place_instruments(names: list[str]) -> dict[str, object]:
    parts: dict[str, Callable[[str], str]] = {
        "site": site_of,
        "node": node_of,
        "instrument_class": class_of,
    }
    return {"refDes": names} | {key: ("refDes", list(map(it, names))) for key, it in parts.items()}


def label_cells(cells: pd.DataFrame) -> "xr.Dataset":
    import xarray as xr

    (names, weeks), keys = axes(cells), ["refDes", "week", "metric"]
    labels = [names, weeks, list(METRICS)]
    whole = CELLS.undefuse(cells).set_index(keys).reindex(pd.MultiIndex.from_product(labels))
    columns = {
        name: it.to_numpy(float)
        if CELLS.kinds[str(name)] in ("int", "float")
        else it.fillna("").to_numpy()
        for name, it in whole.items()
    }
    return xr.Dataset(
        {name: (keys, it.reshape(*map(len, labels))) for name, it in columns.items()},
        _place_instruments(names) | {"week": pd.DatetimeIndex(weeks), "metric": list(METRICS)},
    )


def label_days(days: pd.DataFrame, cells: pd.DataFrame) -> "xr.Dataset":
    """`days` has the bytes, as instruments by days."""
    import xarray as xr

    names, weeks = sorted(days.index, key=row_order), list(map(week_of, days.columns))
    weekly = grid(cells, C1, "expected_bytes").reindex(index=names, columns=weeks)
    tables = {"delivered_bytes": days.reindex(names), "expected_bytes": weekly.astype(float) / 7}
    return xr.Dataset(
        {name: (("refDes", "day"), it.to_numpy(float)) for name, it in tables.items()},
        _place_instruments(names)
        | {"day": pd.DatetimeIndex(days.columns), "week": ("day", np.array(weeks, "M8[ns]"))},
    )


def label_counts(flags: pd.DataFrame) -> "xr.Dataset":
    return label_flags(flags).to_dataset(name="counts")
