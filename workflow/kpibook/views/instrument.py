"""The plots of the `investigate` notebook."""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from kpibook.config.rows import CORRECTIONS, EXCLUDE, OVERRIDES, STATUS, CuratedRow
from kpibook.model.instruments import name_plainly
from kpibook.model.metrics import METRICS
from kpibook.model.tables import FLAG_COLUMNS, human_size
from kpibook.scoring.science import FLAG_WORDS
from kpibook.views.leads import say_why_blank
from kpibook.views.palette import GREY, INK
from kpibook.views.plots import FLAG_COLOURS, add_legend, new_axes, say_why_empty, use_dates
from kpibook.weeks import DAY, Window

if TYPE_CHECKING:
    import xarray as xr

MAX_PANELS = 12
MAX_POINTS = 20_000
_GREY = "#6b7280"
_SHADES = {STATUS: "#b2182b", CORRECTIONS: "#f0b429", OVERRIDES: "#7b2d8e"}


def _edges(days: "pd.Index[Any]", last_step: int) -> np.ndarray:
    starts = date2num(days)
    return np.append(starts, starts[-1] + last_step)


def plot_scores(refdes: str, cells: pd.DataFrame) -> Figure:
    """A panel for each metric. Only what was measured is drawn in the metric's colour."""
    figure, panels = new_axes(f"{name_plainly(refdes)}: weekly scores", 4.8, len(METRICS))
    for axes, metric in zip(panels, METRICS.values(), strict=True):
        rows, title = cells[cells.metric == metric.name], metric.title
        days, is_typed = pd.to_datetime(rows.week), rows.reason == "fixed"
        measured = rows.value.mask(is_typed)
        axes.plot(days, measured.clip(upper=100), ".-", color=metric.colour, ms=4)
        axes.plot([], [], ".-", color=INK, ms=4, label="measured")
        marks: dict[str, tuple[Any, dict[str, Any]]] = {
            "over 100, which counts as 100": (
                measured.clip(upper=100).where(measured > 100),
                {"marker": "^", "color": INK},
            ),
            "typed in": (rows.value.where(is_typed), {"marker": "s", "color": _GREY, "mfc": "w"}),
            "no score": (rows.value.isna().map({True: -12}), {"marker": "x", "color": _GREY}),
        }
        for label, (values, look) in marks.items():
            if values.notna().any():
                axes.plot(days, values, linestyle="", ms=4, label=label, **look)
        if measured.max() > 100:
            title += f", at most {measured.max():.1f}%"
        elif measured.isna().all():
            title += f", not measured: {say_why_blank(rows)}"
        axes.set_title(title, loc="left", size=8.5, pad=2)
        axes.set(ylim=(-20, 110), yticks=[0, 50, 100], ylabel="percent")
        axes.grid(axis="y", color=GREY, linewidth=0.5)
    window = Window.of(cells.week)
    panels[0].set_xlim(date2num([window.first_day, window.stop_day + 2 * DAY]))
    panels[-1].set_xlabel("the week to")
    use_dates(panels[-1])
    add_legend(figure)
    return figure


def _name_rule(rule: CuratedRow) -> str:
    if rule.file == STATUS:
        return f"marked {rule.values['status']}"
    if rule.file == CORRECTIONS:
        return "full rate set by the team"
    ways = {"left out" if score == EXCLUDE else "typed in" for score in rule.values.values()}
    return f"a score is {' or '.join(sorted(ways))}"


def plot_delivery(
    refdes: str, delivery: pd.DataFrame, rules: Sequence[CuratedRow], step: int
) -> Figure:
    """Bytes in each `step` days against what C1 expects, with each curated window shaded."""
    title = f"{name_plainly(refdes)}: delivered by {'day' if step == 1 else 'week'}"
    rates = delivery[["delivered_bytes", "expected_bytes"]].div(delivery.days / step, axis=0)
    if not (most := int(np.nan_to_num(rates.to_numpy()).max())):
        is_seen = delivery.delivered_bytes.notna().any()
        why = "has no bytes of it, and none are expected there" if is_seen else "could not be read"
        return say_why_empty(title, f"The archive {why}.")
    figure, [axes] = new_axes(title, 3.4)
    edges, name = _edges(delivery.index, delivery.days.iloc[-1]), human_size(most).split()[1]
    sizes = rates / 1024 ** ("KMGT".find(name[0]) + 1)
    is_mixed = delivery.days.nunique() > 1
    label = "delivered, or the mean of a week" if is_mixed else "delivered"
    axes.stairs(sizes.delivered_bytes, edges, fill=True, color="#4393c3", label=label)
    axes.stairs(sizes.expected_bytes, edges, baseline=None, color=INK, label="expected (C1)")
    label = "could not be measured"
    for place in np.flatnonzero(delivery.delivered_bytes.isna()):
        axes.axvspan(edges[place], edges[place + 1], fill=False, hatch="//", lw=0, label=label)
    for rule in (rule for rule in rules if rule.values):
        start, stop = date2num([rule.start or date.min, rule.end or date.max]).clip(*edges[[0, -1]])
        label = _name_rule(rule)
        axes.axvspan(start, stop, color=_SHADES[rule.file], alpha=0.14, lw=0, zorder=0, label=label)
    axes.set_ylabel(f"{name} a {'day' if step == 1 else 'week'}")
    use_dates(axes)
    add_legend(figure)
    return figure


def plot_flags(refdes: str, flags: pd.DataFrame, why_none: str = "No flag was counted.") -> Figure:
    """A panel for each parameter and test, those with the most failures first."""
    title = f"{name_plainly(refdes)}: flags by day"
    if flags.empty:
        return say_why_empty(title, why_none)
    groups = sorted(flags.groupby(["parameter", "test"]), key=lambda pair: -pair[1].flag_4.sum())
    title += f", {MAX_PANELS} of {len(groups)} panels" if groups[MAX_PANELS:] else ""
    groups = groups[:MAX_PANELS]
    figure, panels = new_axes(title, 1.1 + 0.85 * len(groups), len(groups))
    for axes, ((parameter, test), group) in zip(panels, groups, strict=False):
        counts = group.set_index(pd.to_datetime(group.day))[FLAG_COLUMNS].astype(float).asfreq("D")
        corners = np.repeat(_edges(counts.index, 1), 2)[1:-1]
        tops = 100 * counts.cumsum(axis=1).div(counts.sum(axis=1), axis=0)
        for column in reversed(FLAG_COLUMNS):  # `stairs` would take seconds over ten years.
            look: Any = {"color": FLAG_COLOURS[column], "label": FLAG_WORDS[column], "linewidth": 0}
            axes.fill_between(corners, np.repeat(tops[column].to_numpy(), 2), **look)
        axes.set(ylim=(0, 100), ylabel="percent")
        axes.set_title(f"{parameter}, {test}", loc="left", size=8.5, pad=2, parse_math=False)
        use_dates(axes)
    add_legend(figure)
    return figure


def plot_measurements(refdes: str, dataset: "xr.Dataset") -> Figure:
    """Each flagged parameter, coloured by its gross-range flag.

    Each flag is thinned on its own, so that a rare failure is never thinned away.
    """
    names = [str(name) for name in dataset.data_vars if f"{name}_flag" in dataset][:MAX_PANELS]
    title = f"{name_plainly(refdes)}: measurements"
    if not (names and dataset.time.size):
        why = "record on these days" if names else "parameter with gross-range flags"
        return say_why_empty(title, f"The store has no {why}.")
    figure, panels = new_axes(title, 1.1 + 1.5 * len(names), len(names))
    for axes, name in zip(panels, names, strict=False):
        values, flags = dataset[name].to_numpy(), dataset[f"{name}_flag"].to_numpy()
        for flag, column in zip((1, 2, 3, 4, 9, 0), FLAG_COLUMNS, strict=True):
            places = np.nonzero(flags == flag)
            thinned = tuple(axis[:: len(axis) // MAX_POINTS + 1] for axis in places)
            times, look = dataset.time.to_numpy()[thinned[0]], {"color": FLAG_COLOURS[column]}
            axes.plot(times, values[thinned], ".", markersize=3, label=FLAG_WORDS[column], **look)  # type: ignore[arg-type]
        axes.set_ylabel(dataset[name].attrs.get("units", "no unit given"), parse_math=False)
        axes.set_title(name, loc="left", size=8.5, parse_math=False)
        use_dates(axes)
    add_legend(figure)
    return figure
