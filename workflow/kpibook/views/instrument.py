"""The plots of the `investigate` notebook."""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from kpibook.model.rows import CORRECTIONS, OVERRIDES, STATUS
from kpibook.model.tables import FLAG_COLUMNS, human_size
from kpibook.model.terms import CuratedRow
from kpibook.scoring.science import FLAG_WORDS
from kpibook.views.palette import INK
from kpibook.views.plots import FLAG_COLOURS, add_legend, new_axes, use_dates

if TYPE_CHECKING:
    import xarray as xr

MAX_PANELS = 12
MAX_POINTS = 20_000
_SHADES = {STATUS: "#b2182b", CORRECTIONS: "#f0b429", OVERRIDES: "#7b2d8e"}


def _edges(days: "pd.Index[Any]", step: int) -> np.ndarray:
    starts = date2num(days)
    return np.append(starts, starts[-1] + step)


def plot_delivery(
    refdes: str, delivery: pd.DataFrame, rules: Sequence[CuratedRow], step: int
) -> Figure:
    """Bytes against what C1 expects, in steps of `step` days, with each curated window shaded."""
    figure, [axes] = new_axes(f"{refdes}: delivered by {'day' if step == 1 else 'week'}", 3.4)
    edges = _edges(delivery.index, step)
    name = human_size(int(np.nan_to_num(delivery.to_numpy()).max())).split()[1]
    sizes = delivery / 1024 ** ("KMGT".find(name[0]) + 1)
    axes.stairs(sizes.delivered_bytes, edges, fill=True, color="#4393c3", label="delivered")
    axes.stairs(sizes.expected_bytes, edges, baseline=None, color=INK, label="expected (C1)")
    for number, place in enumerate(np.flatnonzero(delivery.delivered_bytes.isna())):
        label = "" if number else "unobserved"
        axes.axvspan(edges[place], edges[place + 1], fill=False, hatch="//", lw=0, label=label)
    for rule in rules:
        start, stop = np.clip(
            date2num([rule.start or date.min, rule.end or date.max]), edges[0], edges[-1]
        )
        label = f"{rule.said} ({rule.file}:{rule.line})"
        axes.axvspan(start, stop, color=_SHADES[rule.file], alpha=0.14, lw=0, zorder=0, label=label)
    axes.set_ylabel(name, size=9)
    use_dates(axes)
    add_legend(figure, axes)
    return figure


def plot_flags(refdes: str, flags: pd.DataFrame) -> Figure:
    """A panel for each parameter and test, those with the most failures first."""
    groups = sorted(flags.groupby(["parameter", "test"]), key=lambda pair: -pair[1].flag_4.sum())
    groups = groups[:MAX_PANELS]
    title = f"{refdes}: flags by day, in percent" if groups else f"{refdes}: no flag counts"
    figure, panels = new_axes(title, 1.1 + 0.85 * len(groups), max(len(groups), 1))
    for axes, ((parameter, test), group) in zip(panels, groups, strict=False):
        counts = group.set_index(pd.to_datetime(group.day))[FLAG_COLUMNS].astype(float).asfreq("D")
        edges = _edges(counts.index, 1)
        tops = 100 * counts.cumsum(axis=1).div(counts.sum(axis=1), axis=0)
        for column in reversed(FLAG_COLUMNS):
            axes.stairs(
                tops[column], edges, fill=True, color=FLAG_COLOURS[column], label=FLAG_WORDS[column]
            )
        axes.set_title(f"{parameter}, {test}", loc="left", size=8.5, pad=2, parse_math=False)
        use_dates(axes)
    if not groups:
        panels[0].set_axis_off()
    add_legend(figure, panels[0])
    return figure


def plot_measurements(refdes: str, dataset: "xr.Dataset") -> Figure:
    """Each flagged parameter, coloured by its gross-range flag.

    Each flag is thinned on its own, so that a rare failure is never thinned away.
    """
    names = [str(name) for name in dataset.data_vars if f"{name}_flag" in dataset][:MAX_PANELS]
    figure, panels = new_axes(f"{refdes}: measurements", 1.1 + 1.5 * len(names), max(len(names), 1))
    for axes, name in zip(panels, names, strict=False):
        values, flags = dataset[name].to_numpy(), dataset[f"{name}_flag"].to_numpy()
        for flag, column in zip((1, 2, 3, 4, 9, 0), FLAG_COLUMNS, strict=True):
            places = np.nonzero(flags == flag)
            thinned = tuple(axis[:: len(axis) // MAX_POINTS + 1] for axis in places)
            times, look = dataset.time.to_numpy()[thinned[0]], {"color": FLAG_COLOURS[column]}
            axes.plot(times, values[thinned], ".", markersize=3, label=FLAG_WORDS[column], **look)  # type: ignore[arg-type]
        units = dataset[name].attrs.get("units")
        axes.set_title(
            f"{name} ({units})" if units else name, loc="left", size=8.5, parse_math=False
        )
        use_dates(axes)
    add_legend(figure, panels[0])
    return figure
