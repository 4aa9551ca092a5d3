"""Letters and colours for the pictures that Pillow draws: the heatmaps and the slide."""

import io
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import distribution

import numpy as np
from PIL import Image, ImageDraw, ImageFont

DPI = 120


@cache
def load_font(size: int, is_bold: bool = False) -> ImageFont.FreeTypeFont:
    name = f"matplotlib/mpl-data/fonts/ttf/DejaVuSans{'-Bold' if is_bold else ''}.ttf"
    path = str(distribution("matplotlib").locate_file(name))
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=1024)
def set_text(text: str, size: int, is_bold: bool = False) -> Image.Image:
    """A text as a mask. The heatmaps share their labels, and most cells their numbers."""
    font = load_font(size, is_bold)
    mask = Image.new("L", (round(font.getlength(text)) + 1, sum(font.getmetrics())))
    ImageDraw.Draw(mask).text((0, 0), text, 255, font)
    return mask


def index_colours(places: np.ndarray | list[list[int]], colours: Sequence[str]) -> Image.Image:
    """An image whose pixels are these places in `colours`."""
    image = Image.fromarray(np.array(places, np.uint8))
    image.putpalette(bytes.fromhex("".join(colours).replace("#", "")))
    return image


def encode_picture(picture: Image.Image, colours: Sequence[str]) -> bytes:
    """A PNG with only these colours. With so few, it compresses well."""
    palette, data = index_colours([[0]], colours), io.BytesIO()
    indexed = picture.quantize(palette=palette, dither=Image.Dither.NONE)
    indexed.save(data, "png", compress_level=8, dpi=(DPI, DPI))
    return data.getvalue()
