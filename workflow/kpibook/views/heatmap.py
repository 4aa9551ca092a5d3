"""`kpi_heatmap_<metric>.png`. It is drawn with Pillow, as matplotlib takes ten times as long."""

import io
import math
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import distribution

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from kpibook.model.metrics import MEAN_ROW, METRICS
from kpibook.scoring.means import weekly_means
from kpibook.scoring.pivots import grid, whole_percent
from kpibook.views.palette import GLYPHS, GREY, INK, OVER, UNOBSERVED, WARNING, fill, ink

DPI = 120
MAX_LABELLED_WEEKS = 60
MAX_LABELLED_ROWS = 250
_LEFT, _RIGHT, _MARGIN, _DATES, _LINE = 270, 30, 18, 100, 26
_ROW, _COLUMN, _LEAST_WIDTH = 20, 36, 672
"""Pixels. With a whole number to each cell, cells that are alike compress."""
_QUIET, _WHITE = "#555b63", "#ffffff"
_COLOURS = [*map(fill, range(101)), GREY, UNOBSERVED, OVER, INK, WARNING, _QUIET, _WHITE]
"""A cell's colour by its whole score, then those of blank cells and of letters."""
_SMOOTHING = ["#9aa0a8", "#d5d7da", "#dcdee0", "#7fa5ca"]
"""The only other colours, for the edges of letters. With so few, a picture compresses well."""
_LEGEND = [
    [
        *((fill(score), ink(score), str(score), "") for score in (0, 25, 50, 75, 100)),
        (fill(100), OVER, "100+", "more than expected"),
        (fill(100), INK, "100*", "fixed score"),
        (UNOBSERVED, _WHITE, GLYPHS["unobserved"], "unobserved"),
    ],
    [
        (GREY, _QUIET, "", "not scored"),
        (GREY, _QUIET, GLYPHS["excluded"], "excluded"),
        (GREY, _QUIET, GLYPHS["failed"], "marked failed"),
        (GREY, _QUIET, GLYPHS["store_behind"], "store is behind"),
        (GREY, _QUIET, GLYPHS["not_deployed"], "not yet deployed"),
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
        (_set_text(f"{METRICS[metric].title}: {title}", 20, is_bold=True), INK),
        (_set_text(meaning, 15), INK),
        *((_set_text(mark, 15, is_bold=True), WARNING) for mark in marks),
    ]
    body, top = _draw_cells(values, reasons), _MARGIN + _LINE * (len(lines) + len(_LEGEND)) + _DATES
    width = _LEFT + max(body.width, _LEAST_WIDTH) + _RIGHT
    page = Image.new("RGB", (width, top + body.height + _DATES), _WHITE)
    for number, (text, colour) in enumerate(lines):
        page.paste(colour, (_MARGIN, _MARGIN + _LINE * number - text.height // 4), text)
    _draw_legend(page, _MARGIN + _LINE * len(lines))
    page.paste(body, (_LEFT, top))

    for row in range(len(names) - 1, -1, -math.ceil(len(names) / MAX_LABELLED_ROWS)):
        text = _set_text(names[row], 12, names[row] == MEAN_ROW)
        middle = top + (2 * row + 1) * body.height // (2 * len(names))
        page.paste(INK, (_LEFT - 6 - text.width, middle - text.height // 2), text)
    for column in range(0, len(weeks), math.ceil(len(weeks) / MAX_LABELLED_WEEKS)):
        text = _set_text(weeks[column], 12).transpose(Image.Transpose.ROTATE_90)
        left = _LEFT + (2 * column + 1) * body.width // (2 * len(weeks)) - text.width // 2
        for edge in (top - 6 - text.height, top + body.height + 6):
            page.paste(INK, (left, edge), text)
    indexed, data = page.quantize(palette=_index([[0]]), dither=Image.Dither.NONE), io.BytesIO()
    indexed.save(data, "png", compress_level=8, dpi=(DPI, DPI))
    return data.getvalue()


def _index(places: np.ndarray | list[list[int]]) -> Image.Image:
    """An image whose pixels are these places in `_COLOURS`."""
    image = Image.fromarray(np.array(places, np.uint8))
    image.putpalette(bytes.fromhex("".join(_COLOURS + _SMOOTHING).replace("#", "")))
    return image


@cache
def _load_font(size: int, is_bold: bool) -> ImageFont.FreeTypeFont:
    name = f"matplotlib/mpl-data/fonts/ttf/DejaVuSans{'-Bold' if is_bold else ''}.ttf"
    path = str(distribution("matplotlib").locate_file(name))
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=1024)
def _set_text(text: str, size: int, is_bold: bool = False) -> Image.Image:
    """A text as a mask. The heatmaps share their labels, and most cells their numbers."""
    font = _load_font(size, is_bold)
    mask = Image.new("L", (round(font.getlength(text)) + 1, sum(font.getmetrics())))
    ImageDraw.Draw(mask).text((0, 0), text, 255, font)
    return mask


def _draw_cells(values: np.ndarray, reasons: np.ndarray) -> Image.Image:
    rows, columns = values.shape
    places = np.nan_to_num(values.clip(0, 100).round(), nan=_COLOURS.index(GREY))
    places[reasons == "unobserved"] = _COLOURS.index(UNOBSERVED)
    width = max(max(min(columns, MAX_LABELLED_WEEKS) * _COLUMN, _LEAST_WIDTH) // columns, 1)
    height = max(min(rows, MAX_LABELLED_ROWS) * _ROW // rows, 1)
    body = _index(places).resize((columns * width, rows * height)).convert("RGB")
    if columns <= MAX_LABELLED_WEEKS and rows <= MAX_LABELLED_ROWS:
        for (row, column), value in np.ndenumerate(values):
            colour, label = _choose_label(value, str(reasons[row, column]))
            _write_cell(body, (column * width, row * height, width), colour, label)
        for left in range(width, body.width, width):
            body.paste(_WHITE, (left, 0, left + 1, body.height))
        for top in range(height, body.height, height):
            body.paste(_WHITE, (0, top, body.width, top + 1))
    mean = body.height - height
    body.paste(_WHITE, (0, mean - 2, body.width, mean + min(height // 4, 2)))
    return body


def _choose_label(value: float, reason: str) -> tuple[str, str]:
    if np.isnan(value):
        return _WHITE if reason == "unobserved" else _QUIET, GLYPHS.get(reason, "")
    return ink(value), whole_percent(value) + ("*" if reason == "fixed" else "")


def _write_cell(image: Image.Image, box: tuple[int, int, int], colour: str, label: str) -> None:
    (left, top, width), text = box, _set_text(label, 11)
    corner = left + (width - text.width) // 2 + 1, top + (_ROW - text.height) // 2 + 1
    image.paste(colour, corner, text)


def _draw_legend(page: Image.Image, top: int) -> None:
    for entries in _LEGEND:
        left = _MARGIN
        for background, colour, label, meaning in entries:
            left += _MARGIN if meaning and left > _MARGIN else 0
            page.paste(background, (left, top, left + _COLUMN, top + _ROW))
            _write_cell(page, (left, top, _COLUMN), colour, label)
            page.paste(INK, (left + _COLUMN + 5, top + 2), text := _set_text(meaning, 12))
            left += _COLUMN + text.width + (5 if meaning else 0)
        top += _LINE
