"""`kpi_heatmap_<metric>.png`. It is drawn with Pillow, as matplotlib takes ten times as long."""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import distribution

import numpy as np
import pandas as pd
from PIL import Image, ImageColor, ImageDraw, ImageFont

from kpibook.model.metrics import MEAN_ROW, METRICS
from kpibook.scoring.means import weekly_means
from kpibook.scoring.pivots import grid, whole_percent
from kpibook.views import palette
from kpibook.views.png import encode_image

DPI = 120
MAX_LABELLED_WEEKS = 60
MAX_LABELLED_ROWS = 250
_LEFT, _RIGHT, _MARGIN, _DATES, _LINE = 270, 30, 18, 100, 26
_ROW, _COLUMN, _LEAST_WIDTH = 20, 36, 672
"""Pixels. With a whole number to each cell, cells that are alike compress."""
_WARNING, _QUIET, _WHITE = "#a3201b", "#555b63", "#ffffff"
_EXACT = [
    *map(palette.fill, range(101)),
    *(palette.OVER, palette.GREY, palette.INK, palette.UNOBSERVED, _WARNING),
]
_LEGEND = [
    [
        *((palette.fill(it), palette.ink(it), str(it), "") for it in (0, 25, 50, 75, 100)),
        (palette.fill(100), palette.OVER, "100+", "more than expected"),
        (palette.fill(100), palette.INK, "100*", "fixed score"),
        (palette.UNOBSERVED, _WHITE, palette.GLYPHS["unobserved"], "unobserved"),
    ],
    [
        (palette.GREY, _QUIET, "", "not scored"),
        (palette.GREY, _QUIET, palette.GLYPHS["excluded"], "excluded"),
        (palette.GREY, _QUIET, palette.GLYPHS["failed"], "marked failed"),
        (palette.GREY, _QUIET, palette.GLYPHS["store_behind"], "store is behind"),
    ],
]


def draw_heatmap(cells: pd.DataFrame, metric: str, title: str, marks: Sequence[str] = ()) -> bytes:
    table, means = grid(cells, metric, "value"), weekly_means(cells, metric)
    weeks, names = list(table.columns), [*table.index, MEAN_ROW]
    last_row = [float(round(means[week])) if week in means else np.nan for week in weeks]
    values = np.vstack([table.to_numpy(float), last_row])
    reasons = np.vstack([grid(cells, metric, "reason").to_numpy(object), [""] * len(weeks)])

    meaning = f"{METRICS[metric].meaning}, in percent, by the Monday after each week"
    lines = [
        (_set(f"{METRICS[metric].title}: {title}", 20, is_bold=True), palette.INK),
        (_set(meaning, 15), palette.INK),
        *((_set(mark, 15, is_bold=True), _WARNING) for mark in marks),
    ]
    body, top = _draw_cells(values, reasons), _MARGIN + _LINE * (len(lines) + len(_LEGEND)) + _DATES
    page = Image.new(
        "RGB", (_LEFT + max(body.width, _LEAST_WIDTH) + _RIGHT, top + body.height + _DATES), _WHITE
    )
    for number, (text, colour) in enumerate(lines):
        page.paste(colour, (_MARGIN, _MARGIN + _LINE * number - text.height // 4), text)
    _draw_legend(page, _MARGIN + _LINE * len(lines))
    page.paste(body, (_LEFT, top))

    for row in range(len(names) - 1, -1, -_thin(len(names), MAX_LABELLED_ROWS)):
        text = _set(names[row], 12, names[row] == MEAN_ROW)
        middle = top + (2 * row + 1) * body.height // (2 * len(names))
        page.paste(palette.INK, (_LEFT - 6 - text.width, middle - text.height // 2), text)
    for column in range(0, len(weeks), _thin(len(weeks), MAX_LABELLED_WEEKS)):
        text = _set(weeks[column], 12).transpose(Image.Transpose.ROTATE_90)
        left = _LEFT + (2 * column + 1) * body.width // (2 * len(weeks)) - text.width // 2
        for edge in (top - 6 - text.height, top + body.height + 6):
            page.paste(palette.INK, (left, edge), text)
    return encode_image(page, DPI, _EXACT)


def _thin(size: int, most: int) -> int:
    """Of how many rows or columns one gets a label."""
    return -(-size // most)


@cache
def _load_font(size: int, is_bold: bool) -> ImageFont.FreeTypeFont:
    name = f"matplotlib/mpl-data/fonts/ttf/DejaVuSans{'-Bold' * is_bold}.ttf"
    path = str(distribution("matplotlib").locate_file(name))
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=1024)
def _set(text: str, size: int, is_bold: bool = False) -> Image.Image:
    """As a mask. The three heatmaps share their labels, and most cells their numbers."""
    font = _load_font(size, is_bold)
    mask = Image.new("L", (round(font.getlength(text)) + 1, sum(font.getmetrics())))
    ImageDraw.Draw(mask).text((0, 0), text, 255, font)
    return mask


def _draw_cells(values: np.ndarray, reasons: np.ndarray) -> Image.Image:
    rows, columns = values.shape
    fills = [*map(palette.fill, range(101)), palette.GREY, palette.UNOBSERVED]
    places = np.where(reasons == "unobserved", 102, np.nan_to_num(values.clip(0, 100), nan=101))
    colours = np.array(list(map(ImageColor.getrgb, fills)), np.uint8)[places.round().astype(int)]
    width = max(max(min(columns, MAX_LABELLED_WEEKS) * _COLUMN, _LEAST_WIDTH) // columns, 1)
    height = max(min(rows, MAX_LABELLED_ROWS) * _ROW // rows, 1)
    body = Image.fromarray(colours).resize(
        (columns * width, rows * height), Image.Resampling.NEAREST
    )
    if columns <= MAX_LABELLED_WEEKS and rows <= MAX_LABELLED_ROWS:
        for (row, column), value in np.ndenumerate(values):
            _write_cell(
                body,
                (column * width, row * height, width),
                *_label(value, str(reasons[row, column])),
            )
        for left in range(width, body.width, width):
            body.paste(_WHITE, (left, 0, left + 1, body.height))
        for top in range(height, body.height, height):
            body.paste(_WHITE, (0, top, body.width, top + 1))
    mean = body.height - height
    body.paste(_WHITE, (0, mean - 2, body.width, mean + min(height // 4, 2)))
    return body


def _label(value: float, reason: str) -> tuple[str, str]:
    if np.isnan(value):
        return _WHITE if reason == "unobserved" else _QUIET, palette.GLYPHS.get(reason, "")
    return palette.ink(value), whole_percent(value) + "*" * (reason == "fixed")


def _write_cell(image: Image.Image, box: tuple[int, int, int], colour: str, label: str) -> None:
    (left, top, width), text = box, _set(label, 11)
    image.paste(
        colour, (left + (width - text.width) // 2 + 1, top + (_ROW - text.height) // 2 + 1), text
    )


def _draw_legend(page: Image.Image, top: int) -> None:
    for entries in _LEGEND:
        left = _MARGIN
        for fill, colour, label, meaning in entries:
            left += _MARGIN * (bool(meaning) and left > _MARGIN)
            page.paste(fill, (left, top, left + _COLUMN, top + _ROW))
            _write_cell(page, (left, top, _COLUMN), colour, label)
            page.paste(palette.INK, (left + _COLUMN + 5, top + 2), text := _set(meaning, 12))
            left += _COLUMN + text.width + 5 * bool(meaning)
        top += _LINE
