"""A picture as a PNG of 256 colours, at a fifth of the size of matplotlib's own."""

import io
from collections.abc import Iterable
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from PIL import Image, ImageColor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROUGH = list(product((0, 64, 128, 192, 255), repeat=3))


def encode_png(figure: "Figure") -> bytes:
    from matplotlib.backends.backend_agg import FigureCanvasAgg  # The heatmaps do without it.

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return encode_image(Image.fromarray(np.asarray(canvas.buffer_rgba())), figure.dpi)


def encode_image(image: Image.Image, dpi: float, exact: Iterable[str] | None = None) -> bytes:
    """`exact` names up to 131 colours that must not move. By default they are the commonest.

    The rest only smooth the edges of letters and lines. Rounded hard, they compress well.
    """
    pixels, distinct = pd.factorize(
        np.asarray(image.convert("RGBA")).view(np.uint32).ravel(), size_hint=4096
    )
    found = distinct.view(np.uint8).reshape(-1, 4)[:, :3].astype(int)
    kept = (
        found[np.argsort(-np.bincount(pixels), kind="stable")].tolist()
        if exact is None
        else map(ImageColor.getrgb, exact)
    )
    palette = [*_ROUGH, *map(tuple, kept)][:256]
    is_grey = np.ptp(found, axis=1, keepdims=True) < 16  # Rounded apart, these would be tinted.
    levels = (np.where(is_grey, found[:, 1:2], found) + 32) // 64
    rough, places = (
        np.ravel_multi_index(tuple(levels.T), (5, 5, 5)),
        {it: n for n, it in enumerate(palette)},
    )
    lookup = np.array(list(map(places.get, map(tuple, found.tolist()), rough)), np.uint8)
    indexed = Image.fromarray(lookup[pixels].reshape(image.height, image.width))
    indexed.putpalette(np.array(palette, np.uint8).tobytes())
    data = io.BytesIO()
    indexed.save(data, "png", compress_level=8, dpi=(dpi, dpi))
    return data.getvalue()


def mark_synthetic(figure: "Figure", is_synthetic: bool) -> "Figure":
    if is_synthetic:
        figure.text(0.99, 0.985, "synthetic data", ha="right", va="top", size=9, color="#a3201b")
    return figure
