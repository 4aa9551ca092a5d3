"""`kpi_slide.png`: the figures, their trends and the note's main losses, as one 16:9 picture."""

from collections.abc import Iterable
from itertools import pairwise

from PIL import Image, ImageDraw

from kpibook.model.metrics import METRICS
from kpibook.views.charts import Axis, trace_line
from kpibook.views.disclosures import list_footnotes
from kpibook.views.notes import NO_CAUSE, Note, format_points
from kpibook.views.palette import GREY, INK, QUIET, WARNING, WHITE, blend
from kpibook.views.pictures import encode_picture, load_font, set_text

WIDTH, HEIGHT = 1920, 1080
_MARGIN, _GAP, _CHART, _POINTS = 64, 48, 130, 110
"""Pixels: around the slide, between two figures, a trend's height, and a column of points."""
_FINE = 3
_BODY, _SMALL = 22, 18
"""The sizes of letters."""
_INKS = [INK, WARNING, *(metric.colour for metric in METRICS.values())]
_COLOURS = [WHITE, GREY, QUIET, *(blend(WHITE, ink, n / 4) for ink in _INKS for n in (1, 2, 3, 4))]


def draw_slide(note: Note) -> bytes:
    report, slide, full = note.report, Image.new("RGB", (WIDTH, HEIGHT), WHITE), WIDTH - 2 * _MARGIN
    _write(slide, (_MARGIN, 36), [f"Data availability: {report.document.title}"], 44, INK, True)
    top = _write(slide, (_MARGIN, 94), [f"{note.subject}. {note.span}"], _BODY, QUIET)
    marks = _wrap((f"{mark}." for mark in report.document.marks), full, _BODY, True)
    top = _write(slide, (_MARGIN, top), marks, _BODY, WARNING, True) + 18

    step = (full + _GAP) // len(report.metrics)
    top = max(
        _draw_figure(slide, (_MARGIN + step * place, top), step - _GAP, note, metric)
        for place, metric in enumerate(report.metrics)
    )
    footnotes = [*list_footnotes(report), f"Version {report.revision}."]
    if any(loss.unexplained for loss in note.told):
        footnotes.insert(0, f"\u2020 {NO_CAUSE}")
    footer = _wrap([" ".join(footnotes)], full, _SMALL)
    bottom = HEIGHT - 24 - _measure(footer, _SMALL)
    _write(slide, (_MARGIN, bottom), footer, _SMALL, QUIET)
    top = _draw_losses(slide, top + 20, bottom - 8, note) + 8
    for effect in note.effects:  # The note's other effects, as far as there is room.
        lines = _wrap([effect], full, _SMALL)
        if effect not in footnotes and top + _measure(lines, _SMALL) < bottom:
            top = _write(slide, (_MARGIN, top), lines, _SMALL) + 4
    return encode_picture(slide, _COLOURS)


def _draw_figure(
    slide: Image.Image, corner: tuple[int, int], width: int, note: Note, name: str
) -> int:
    """Draw one metric's column, and give where it ends."""
    (left, top), metric, figure = corner, METRICS[name], note.report.summary[name].reported
    slide.paste(metric.colour, (left, top, left + width, top + 6))
    top = _write(slide, (left, top + 16), [f"{metric.long_name} ({metric.code})"], 26, INK, True)
    top = _write(slide, (left, top), [metric.meaning], _SMALL, QUIET)
    if figure is None:
        top = _write(slide, (left, top + 20), ["not scored"], 44, QUIET)
    else:
        top = _write(slide, (left, top), [f"{figure:.1f}%"], 68, metric.colour, True)
        top = _draw_trend(slide, (left + 60, top + 4), width - 60, note, name)
    return _write(slide, (left, top), _wrap(note.remarks[name], width, 20), 20)


def _draw_trend(
    slide: Image.Image, corner: tuple[int, int], width: int, note: Note, name: str
) -> int:
    (left, top), weeks, means = corner, note.report.document.weeks, note.report.means[name]
    low, pen, colour = trace_line(weeks, means).low, ImageDraw.Draw(slide), METRICS[name].colour
    for level, y in ((100, top), ((100 + low) // 2, top + _CHART // 2), (low, top + _CHART)):
        pen.line((left, y, left + width, y), GREY)
        text = set_text(f"{level}%", 16)
        slide.paste(QUIET, (left - 8 - text.width, y - text.height // 2), text)
    for tick in Axis(weeks).ticks:
        pen.line((x := left + round(width * tick.place / 100), top, x, top + _CHART + 8), GREY)
        if not tick.is_minor:
            _write(slide, (x + 3, top + _CHART + 4), [f"{tick.label} {tick.year or ''}"], 16, QUIET)
    # Pillow smooths no line, so this one is drawn larger, and reduced.
    line = Image.new("L", (_FINE * width, _FINE * (_CHART + 12)))
    pen, step = ImageDraw.Draw(line), line.width / len(weeks)
    heights = {week: _CHART * float(100 - mean) / (100 - low) for week, mean in means.items()}
    points = {
        week: ((weeks.index(week) + 0.5) * step, _FINE * (6 + heights[week])) for week in means
    }
    for before, week in pairwise(weeks):
        if before in points and week in points:  # A missing week is a gap.
            pen.line([points[before], points[week]], 255, 3 * _FINE)
    for point in points.values():
        pen.circle(point, _FINE * (4 if len(weeks) < 30 else 2), 255)
    slide.paste(colour, (left, top - 6), line.reduce(_FINE))
    key = set_text("weekly mean", 16)
    slide.paste(colour, (left + width - key.width, top - 24), key)
    return top + _CHART + 36


def _draw_losses(slide: Image.Image, top: int, bottom: int, note: Note) -> int:
    """Draw the losses, and give where they end. The least costly may be left among the others."""
    metrics = note.report.metrics
    edge = WIDTH - _MARGIN - _POINTS * len(metrics)
    rows = {}
    for loss, what in note.losses.items():
        dagger = "\u2020" if loss.unexplained else ""
        rows[loss] = _wrap([f"{what}.{dagger} {loss.say_cause()}"], edge - _MARGIN, _BODY)
    while rows and top + sum(_measure(row, _BODY) + 10 for row in rows.values()) + 80 > bottom:
        del rows[min(rows, key=lambda loss: max(map(loss.cost, metrics)))]
    if not note.told:
        return top
    table = [(["Main losses, in points"], [METRICS[metric].code for metric in metrics])]
    table += [
        (lines, [format_points(loss.cost(m)) for m in metrics]) for loss, lines in rows.items()
    ]
    rest = note.find_rest(rows)
    table.append((["Others."], [format_points(rest.get(metric, 0)) for metric in metrics]))
    for number, (lines, points) in enumerate(table):
        for place, (metric, words) in enumerate(zip(metrics, points, strict=True), 1):
            text = set_text(words, _BODY, True)
            slide.paste(METRICS[metric].colour, (edge + _POINTS * place - text.width, top), text)
        top = _write(slide, (_MARGIN, top), lines, _BODY, INK, is_bold=not number) + 10
        slide.paste(GREY, (_MARGIN, top - 7, WIDTH - _MARGIN, top - 6))
    return top


def _wrap(texts: Iterable[str], width: int, size: int, is_bold: bool = False) -> list[str]:
    font, lines = load_font(size, is_bold), []
    for text in texts:
        lines.append("")
        for word in text.split():
            if font.getlength(f"{lines[-1]} {word}") > width:
                lines.append("")
            lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines


def _measure(lines: list[str], size: int) -> int:
    return len(lines) * round(1.35 * size)


def _write(
    slide: Image.Image,
    corner: tuple[int, int],
    lines: list[str],
    size: int,
    colour: str = INK,
    is_bold: bool = False,
) -> int:
    """Write lines downwards from a corner, and give where they end."""
    left, top = corner
    for number, line in enumerate(lines):
        slide.paste(
            colour, (left, top + _measure(lines[:number], size)), set_text(line, size, is_bold)
        )
    return top + _measure(lines, size)
