"""`kpi_heatmap_<metric>.png`. It is drawn with Pillow, as matplotlib takes ten times as long."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from PIL import Image

from kpibook.model.instruments import name_plainly
from kpibook.model.metrics import CAVEATS, METRICS
from kpibook.scoring.means import weekly_means
from kpibook.scoring.pivots import grid, whole_percent
from kpibook.views.palette import (
    BLANKS,
    GLYPHS,
    GREY,
    INK,
    OVER,
    QUIET,
    UNOBSERVED,
    WARNING,
    WHITE,
    fill,
    ink,
)
from kpibook.views.pictures import encode_picture, index_colours, set_text

MAX_LABELLED_WEEKS = 60
MAX_LABELLED_ROWS = 250
_LEFT, _RIGHT, _MARGIN, _DATES, _LINE = 420, 30, 18, 100, 26
_ROW, _COLUMN, _LEAST_WIDTH = 20, 36, 672
"""Pixels. With a whole number to each cell, cells that are alike compress."""
_MEAN, _HATCH = "Mean of all", "#c3c9d1"
_COLOURS = [*map(fill, range(101)), GREY, UNOBSERVED, OVER, INK, WARNING, QUIET, WHITE]
"""A cell's colour by its whole score, then those of blank cells and of letters."""
_SMOOTHING = ["#9aa0a8", "#d5d7da", "#dcdee0", "#7fa5ca", _HATCH]
"""The only other colours, for the edges of letters. With so few, a picture compresses well."""
_LEGEND = [
    [
        *((fill(score), ink(score), str(score), "") for score in (0, 25, 50, 75, 100)),
        (fill(100), OVER, "100+", "more than expected"),
        (fill(100), INK, "100*", CAVEATS["fixed"]),
        (UNOBSERVED, WHITE, GLYPHS["unobserved"], BLANKS["unobserved"]),
    ],
    [
        (GREY, QUIET, "", "nothing to score"),
        *((GREY, QUIET, GLYPHS[why], BLANKS[why]) for why in BLANKS if why != "unobserved"),
    ],
]


def draw_heatmap(cells: pd.DataFrame, metric: str, title: str, marks: Sequence[str] = ()) -> bytes:
    table, means = grid(cells, metric, "value"), weekly_means(cells, metric)
    weeks, names = list(table.columns), [*map(name_plainly, table.index), _MEAN]
    last_row = [float(round(means[week])) if week in means else np.nan for week in weeks]
    values = np.vstack([table.to_numpy(float), last_row])
    reasons = np.vstack([grid(cells, metric, "reason").to_numpy(object), [""] * len(weeks)])

    meaning = f"{METRICS[metric].meaning}, in percent. A week is dated by the Monday after it"
    lines = [
        (set_text(f"{METRICS[metric].title}: {title}", 20, is_bold=True), INK),
        (set_text(meaning, 15), INK),
        *((set_text(mark, 15, is_bold=True), WARNING) for mark in marks),
    ]
    body, top = _draw_cells(values, reasons), _MARGIN + _LINE * (len(lines) + len(_LEGEND)) + _DATES
    width = _LEFT + max(body.width, _LEAST_WIDTH) + _RIGHT
    page = Image.new("RGB", (width, top + body.height + _DATES), WHITE)
    for number, (text, colour) in enumerate(lines):
        page.paste(colour, (_MARGIN, _MARGIN + _LINE * number - text.height // 4), text)
    _draw_legend(page, _MARGIN + _LINE * len(lines))
    page.paste(body, (_LEFT, top))

    for row in range(len(names) - 1, -1, -math.ceil(len(names) / MAX_LABELLED_ROWS)):
        text = set_text(names[row], 12, names[row] == _MEAN)
        middle = top + (2 * row + 1) * body.height // (2 * len(names))
        page.paste(INK, (_LEFT - 6 - text.width, middle - text.height // 2), text)
    for column in range(0, len(weeks), math.ceil(len(weeks) / MAX_LABELLED_WEEKS)):
        text = set_text(weeks[column], 12).transpose(Image.Transpose.ROTATE_90)
        left = _LEFT + (2 * column + 1) * body.width // (2 * len(weeks)) - text.width // 2
        for edge in (top - 6 - text.height, top + body.height + 6):
            page.paste(INK, (left, edge), text)
    return encode_picture(page, _COLOURS + _SMOOTHING)


def _draw_cells(values: np.ndarray, reasons: np.ndarray) -> Image.Image:
    rows, columns = values.shape
    places = np.nan_to_num(values.clip(0, 100).round(), nan=_COLOURS.index(GREY))
    places[reasons == "unobserved"] = _COLOURS.index(UNOBSERVED)
    width = max(max(min(columns, MAX_LABELLED_WEEKS) * _COLUMN, _LEAST_WIDTH) // columns, 1)
    height = max(min(rows, MAX_LABELLED_ROWS) * _ROW // rows, 1)
    body = index_colours(places, _COLOURS).resize((columns * width, rows * height)).convert("RGB")
    body.paste(_HATCH, mask=_hatch(reasons == "fixed", width, height))
    if columns <= MAX_LABELLED_WEEKS and rows <= MAX_LABELLED_ROWS:
        for (row, column), value in np.ndenumerate(values):
            colour, label = _choose_label(value, str(reasons[row, column]))
            _write_cell(body, (column * width, row * height, width), colour, label)
        for left in range(width, body.width, width):
            body.paste(WHITE, (left, 0, left + 1, body.height))
        for top in range(height, body.height, height):
            body.paste(WHITE, (0, top, body.width, top + 1))
    mean = body.height - height
    body.paste(WHITE, (0, mean - 2, body.width, mean + min(height // 4, 2)))
    return body


def _hatch(is_typed: np.ndarray, width: int, height: int) -> Image.Image:
    """A mask that stripes each typed score, so that it looks unmeasured even with no label."""
    stripes = np.add.outer(np.arange(height), np.arange(width)) % 5 == 0
    return Image.fromarray(np.kron(is_typed, stripes))


def _choose_label(value: float, reason: str) -> tuple[str, str]:
    if np.isnan(value):
        return WHITE if reason == "unobserved" else QUIET, GLYPHS.get(reason, "")
    return ink(value), whole_percent(value) + ("*" if reason == "fixed" else "")


def _write_cell(image: Image.Image, box: tuple[int, int, int], colour: str, label: str) -> None:
    (left, top, width), text = box, set_text(label, 11)
    corner = left + (width - text.width) // 2 + 1, top + (_ROW - text.height) // 2 + 1
    image.paste(colour, corner, text)


def _draw_legend(page: Image.Image, top: int) -> None:
    for entries in _LEGEND:
        left = _MARGIN
        for background, colour, label, meaning in entries:
            left += _MARGIN if meaning and left > _MARGIN else 0
            page.paste(background, (left, top, left + _COLUMN, top + _ROW))
            if label.endswith("*"):
                page.paste(_HATCH, (left, top), _hatch(np.array([[True]]), _COLUMN, _ROW))
            _write_cell(page, (left, top, _COLUMN), colour, label)
            page.paste(INK, (left + _COLUMN + 5, top + 2), text := set_text(meaning, 12))
            left += _COLUMN + text.width + (5 if meaning else 0)
        top += _LINE
