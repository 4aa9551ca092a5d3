"""A figure as a PNG of 256 colours, at a fifth of the size of matplotlib's own."""

import io
from collections.abc import Iterable
from itertools import product

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image

_ROUGH = list(product((0, 64, 128, 192, 255), repeat=3))


def encode_png(figure: Figure, exact: Iterable[str] | None = None) -> bytes:
    """`exact` names up to 131 colours that must not move. By default they are the commonest.

    The rest only smooth the edges of letters and lines. Rounded hard, they compress well.
    """
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    counted = sorted(image.getcolors(2**24) or (), reverse=True)
    found = np.array([colour for _, colour in counted])
    kept = found if exact is None else (np.array(list(map(to_rgb, exact))) * 255).round()
    palette = np.vstack([_ROUGH, kept])[:256].astype(np.uint8)
    lookup = np.zeros((256, 256, 256), np.uint8)
    is_grey = np.ptp(found, axis=1, keepdims=True) < 16  # Rounded apart, these would be tinted.
    levels = (np.where(is_grey, found[:, 1:2], found) + 32) // 64
    lookup[*found.T] = np.ravel_multi_index(tuple(levels.T), (5, 5, 5))
    lookup[*palette.T] = np.arange(len(palette))
    pixels = np.asarray(image)
    indexed = Image.fromarray(lookup[pixels[..., 0], pixels[..., 1], pixels[..., 2]])
    indexed.putpalette(palette.tobytes())
    data = io.BytesIO()
    indexed.save(data, "png", compress_level=9, dpi=(figure.dpi, figure.dpi))
    return data.getvalue()


def mark_synthetic(figure: Figure, is_synthetic: bool) -> Figure:
    if is_synthetic:
        figure.text(0.99, 0.985, "synthetic data", ha="right", va="top", size=9, color="#a3201b")
    return figure
