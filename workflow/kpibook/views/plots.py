"""What the plots in the notebooks share."""

from collections.abc import Sequence
from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from kpibook.model.metrics import METRICS
from kpibook.model.tables import FLAG_COLUMNS
from kpibook.scoring.means import weekly_means
from kpibook.weeks import Window

_COLOURS = ["#4393c3", "#b8c4d0", "#f0b429", "#b2182b", "#555b63", "#e3e5e8"]
FLAG_COLOURS = dict(zip(FLAG_COLUMNS, _COLOURS, strict=True))


def new_axes(title: str, height: float = 2.8, rows: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((9, height), dpi=110, layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", size=11, weight="bold", parse_math=False)
    panels = list(figure.subplots(rows, sharex=True, squeeze=False)[:, 0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.xaxis.label.set_fontsize(9)
        axes.yaxis.label.set_fontsize(9)
    return figure, panels


def say_why_empty(title: str, why: str) -> Figure:
    figure, [axes] = new_axes(title, 0.9)
    axes.set_axis_off()
    figure.text(0.01, 0.3, f"There is nothing to plot. {why}", size=9.5, parse_math=False)
    return figure


def use_dates(axes: Axes) -> None:
    """Each tick says its month, and the first of a month its year too."""
    locator = AutoDateLocator()
    formats = ["%b\n%Y", "%b\n%Y", "%d %b", "%H:%M\n%d %b", "%H:%M\n%d %b", "%H:%M:%S\n%d %b"]
    firsts = [*formats[:2], "%d %b\n%Y", *formats[3:]]
    labels = ConciseDateFormatter(locator, formats=formats, zero_formats=firsts, show_offset=False)
    axes.xaxis.set(major_locator=locator, major_formatter=labels)


def add_legend(figure: Figure, *panels: Axes) -> None:
    """One key for these panels, or for all, with each label once."""
    lines = (line for axes in panels or figure.axes for line in axes.get_legend_handles_labels()[0])
    if handles := list({line.get_label(): line for line in lines}.values()):
        columns = 6 if len(handles) <= 6 else 4
        figure.legend(
            handles=handles, loc="outside lower left", ncols=columns, frameon=False, fontsize=8
        )


def plot_instruments_by_day(daily: pd.DataFrame, window: Window, title: str) -> Figure:
    """How many instruments have a row on each day. A dip shared by many is an outage."""
    if daily.empty:
        return say_why_empty(title, "The receipts hold no data for any instrument in these weeks.")
    figure, [axes] = new_axes(title)
    days = list(map(str, window.days))
    counts = daily.groupby("day").refDes.nunique().reindex(days, fill_value=0)
    edges = pd.date_range(window.first_day, window.stop_day)
    axes.stairs(counts.to_numpy(), edges, fill=True, color="#4393c3")
    axes.set_ylabel("instruments")
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    use_dates(axes)
    return figure


def plot_weekly_means(cells: pd.DataFrame, weeks: Sequence[str]) -> Figure:
    title = "Mean of the scored instruments, by week"
    if cells.value.isna().all():
        return say_why_empty(title, "No instrument has a score.")
    figure, [axes] = new_axes(title)
    days, size = pd.to_datetime(list(weeks)), 4 if len(weeks) < 60 else 0
    for metric, marker in zip(METRICS.values(), cycle("os^")):
        by_week = weekly_means(cells, metric.name)
        means = [float(by_week.get(week, "nan")) for week in weeks]
        axes.plot(days, means, marker=marker, ms=size, color=metric.colour, label=metric.title)
    axes.set(xlabel="the week to", ylabel="percent")
    use_dates(axes)
    add_legend(figure)
    return figure
