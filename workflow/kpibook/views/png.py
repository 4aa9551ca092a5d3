"""A plot as a PNG of 256 colours, at a fifth of the size of matplotlib's own."""

import io

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from kpibook.views.palette import WARNING


def encode_png(figure: Figure) -> bytes:
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image, data = Image.frombytes("RGBA", size, pixels).convert("RGB"), io.BytesIO()
    # The quicker octree would turn the white of the page grey.
    indexed = image.quantize(method=Image.Quantize.MAXCOVERAGE)
    indexed.save(data, "png", compress_level=8, dpi=(figure.dpi, figure.dpi))
    return data.getvalue()


def mark_synthetic(figure: Figure, is_synthetic: bool) -> Figure:
    if is_synthetic:
        figure.text(0.99, 0.985, "synthetic data", ha="right", va="top", size=9, color=WARNING)
    return figure
