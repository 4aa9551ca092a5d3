"""`kpi_heatmap_<metric>.png`."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D, IdentityTransform

from kpibook.model.metrics import MEAN_ROW, METRICS
from kpibook.scoring.means import weekly_means
from kpibook.scoring.pivots import grid, whole_percent
from kpibook.views import palette
from kpibook.views.png import encode_png

DPI = 120
MAX_LABELLED_WEEKS = 60
MAX_LABELLED_ROWS = 250
_LEFT, _RIGHT, _BOTTOM, _ROW = 2.25, 0.25, 0.85, 20 / DPI
"""Inches. With whole pixels to a row, every row's digits are alike, and so compress."""
_WARNING = "#a3201b"
_EXACT = [
    *map(palette.fill, range(101)),
    *(palette.OVER, palette.GREY, palette.INK, palette.UNOBSERVED, _WARNING),
]


def draw_heatmap(cells: pd.DataFrame, metric: str, title: str, marks: Sequence[str] = ()) -> bytes:
    table, means = grid(cells, metric, "value"), weekly_means(cells, metric)
    weeks, names = list(table.columns), [*table.index, MEAN_ROW]
    last_row = [float(round(means[week])) if week in means else np.nan for week in weeks]
    values = np.vstack([table.to_numpy(float), last_row])
    reasons = np.vstack([grid(cells, metric, "reason").to_numpy(object), [""] * len(weeks)])

    width = max(min(len(weeks), MAX_LABELLED_WEEKS) * 0.3, 5.6)
    height, top = min(len(names), MAX_LABELLED_ROWS) * _ROW, 1.85 + 0.22 * len(marks)
    size = _LEFT + width + _RIGHT, _BOTTOM + height + top
    figure = Figure(size, dpi=DPI)
    axes = figure.add_axes((_LEFT / size[0], _BOTTOM / size[1], width / size[0], height / size[1]))
    axes.imshow(_colours(values, reasons), aspect="auto", interpolation="nearest")
    if len(weeks) <= MAX_LABELLED_WEEKS and len(names) <= MAX_LABELLED_ROWS:
        _annotate(axes, values, reasons)
    _label_axes(axes, names, weeks)

    lines = [(f"{METRICS[metric].title}: {title}", 12, "bold", palette.INK)]
    meaning = f"{METRICS[metric].meaning}, in percent, by the Monday after each week"
    lines += [(meaning, 9, "normal", palette.INK)]
    lines += [(mark, 9, "bold", _WARNING) for mark in marks]
    for number, (text, points, weight, colour) in enumerate(lines):
        place = 0.15 / size[0], 1 - (0.28 + 0.22 * number) / size[1]
        figure.text(*place, text, size=points, weight=weight, color=colour)
    _add_legend(figure, (0.1 / size[0], 1 - (0.18 + 0.22 * len(lines)) / size[1]))
    return encode_png(figure, _EXACT)


def _colours(values: np.ndarray, reasons: np.ndarray) -> np.ndarray:
    scale = np.array([to_rgb(palette.fill(score)) for score in range(101)])
    colours = scale[np.nan_to_num(values).clip(0, 100).round().astype(int)]
    colours[np.isnan(values)] = to_rgb(palette.GREY)
    colours[reasons == "unobserved"] = to_rgb(palette.UNOBSERVED)
    return np.asarray((colours * 255).round(), np.uint8)


def _annotate(axes: Axes, values: np.ndarray, reasons: np.ndarray) -> None:
    """Stamp each distinct label as one collection: thousands of Text objects take ten seconds."""
    places = defaultdict(list)
    for (row, column), value in np.ndenumerate(values):
        reason = str(reasons[row, column])
        if not np.isnan(value):
            label = whole_percent(value) + "*" * (reason == "fixed")
            places[label, palette.ink(value)].append((column, row))
        elif reason in palette.GLYPHS:
            colour = "white" if reason == "unobserved" else "#555b63"
            places[palette.GLYPHS[reason], colour].append((column, row))
    for (label, colour), offsets in places.items():
        font = FontProperties(size=6.8, weight="bold" if label == "?" else "normal")
        text = TextPath((0, 0), label, prop=font)
        middle = text.get_extents().intervalx.mean()
        centred = text.transformed(Affine2D().translate(-middle, -2.5).scale(DPI / 72))
        stamps = PathCollection(
            [centred], offsets=offsets, offset_transform=axes.transData, color=colour, linewidth=0
        )
        stamps.set_transform(IdentityTransform())
        axes.add_collection(stamps, autolim=False)
    rows, columns = values.shape
    axes.hlines(np.arange(rows) + 0.5, -0.5, columns - 0.5, "white", linewidth=0.4)
    axes.vlines(np.arange(columns) + 0.5, -0.5, rows - 0.5, "white", linewidth=0.4, alpha=0.35)


def _label_axes(axes: Axes, names: list[str], weeks: list[str]) -> None:
    """Plain text, as matplotlib's ticks cost three times as much."""
    axes.set_axis_off()
    axes.axhline(len(names) - 1.5, color="white", linewidth=3)
    step = -(-len(names) // MAX_LABELLED_ROWS)
    left = axes.get_yaxis_transform() + Affine2D().translate(-6, 0)
    for row in range(len(names) - 1, -1, -step):
        weight = "bold" if names[row] == MEAN_ROW else "normal"
        axes.text(
            0, row, names[row], transform=left, size=7.5, ha="right", va="center", weight=weight
        )
    for edge, shift, align in ((1, 5, "bottom"), (0, -5, "top")):
        along = axes.get_xaxis_transform() + Affine2D().translate(0, shift)
        for column in range(0, len(weeks), -(-len(weeks) // MAX_LABELLED_WEEKS)):
            label = weeks[column]
            axes.text(
                column, edge, label, transform=along, size=7.5, rotation=90, ha="center", va=align
            )


def _add_legend(figure: Figure, corner: tuple[float, float]) -> None:
    def word(label: str) -> Line2D:
        return Line2D([], [], linestyle="", label=label)

    handles = [
        *(Patch(color=palette.fill(score), label=str(score)) for score in (0, 25, 50, 75, 100)),
        Patch(
            facecolor=palette.fill(100), edgecolor=palette.OVER, linewidth=1.5, label="100+ over"
        ),
        Patch(color=palette.GREY, label="not scored"),
        Patch(color=palette.UNOBSERVED, label="? unobserved"),
        word(f"{palette.GLYPHS['excluded']} excluded"),
        word("F marked failed"),
        word("* fixed score"),
        word("B store is behind"),
    ]
    figure.legend(
        handles=handles,
        loc="upper left",
        bbox_to_anchor=corner,
        ncols=6,
        fontsize=7.5,
        frameon=False,
        handlelength=1.4,
        columnspacing=1.1,
    )
