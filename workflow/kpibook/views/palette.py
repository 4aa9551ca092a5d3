"""One look for a cell, shared by the pictures, the page and the workbook."""

from functools import cache
from itertools import pairwise

from kpibook.model.metrics import CAVEATS
from kpibook.scoring.pivots import whole_percent

_SCALE = {
    0: "7f0000",
    35: "cc2a1c",
    55: "f0704a",
    70: "fca469",
    80: "fdcf98",
    90: "fdf0cd",
    96: "eff4f5",
    100: "e8f1f8",
}
"""A good score is pale, so that a loss stands out. The lower a score, the darker it is."""
_DARK_UNDER = 46

OVER = "#17599c"
GREY = "#d9dbde"
INK = "#1b2430"
QUIET = "#555b63"
WHITE = "#ffffff"
UNOBSERVED = "#7b2d8e"
WARNING = "#a3201b"
GLYPHS = {
    "excluded": "\u00d7",
    "failed": "F",
    "store_behind": "B",
    "not_deployed": "N",
    "unobserved": "?",
}
"""What a blank cell shows, so that no meaning rests on colour alone."""
BLANKS = {
    "excluded": CAVEATS["excluded"],
    "failed": "recorded as failed",
    "store_behind": CAVEATS["store_behind"],
    "not_deployed": "not yet deployed",
    "unobserved": "could not be measured",
}
"""What a key says of each of those glyphs."""
OTHER_BLANK = "\u00b7"


@cache
def fill(score: float) -> str:
    low, high = next(pair for pair in pairwise(_SCALE) if min(score, 100) <= pair[1])
    return blend(_SCALE[low], _SCALE[high], (min(score, 100) - low) / (high - low))


def blend(first: str, second: str, part: float) -> str:
    """The colour that lies this part of the way from the first to the second."""
    ends = zip(*(bytes.fromhex(colour.lstrip("#")) for colour in (first, second)), strict=True)
    return "#" + bytes(round(a + (b - a) * part) for a, b in ends).hex()


def ink(score: float) -> str:
    return OVER if score > 100 else WHITE if score < _DARK_UNDER else INK


def choose_style(value: float | None, reason: str = "") -> tuple[str, str]:
    """A cell's classes and text on a page."""
    if value is None:
        return reason if reason in GLYPHS else "blank", GLYPHS.get(reason, OTHER_BLANK)
    style = "over" if value > 100 else f"v{round(value)}"
    return f"{style} fixed" if reason == "fixed" else style, whole_percent(value)


@cache
def format_styles() -> str:
    """The classes that `choose_style` gives a score."""
    return "".join(f".v{n}{{background-color:{fill(n)};color:{ink(n)}}}" for n in range(101))
