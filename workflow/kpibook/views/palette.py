"""One look for a cell, shared by the pictures, the page and the workbook."""

_SCALE = [
    "67001f",
    "b2182b",
    "d6604d",
    "f4a582",
    "fddbc7",
    "f7f7f7",
    "d1e5f0",
    "92c5de",
    "4393c3",
    "2166ac",
    "053061",
]
"""ColorBrewer's RdBu, from 0 to 100: the earlier tool's colours."""

GOLD = "#ffd23f"
GREY = "#d9dbde"
INK = "#1b2430"
UNOBSERVED = "#7b2d8e"
GLYPHS = {"excluded": "\u00d7", "failed": "F", "store_behind": "B", "unobserved": "?"}
"""What a blank cell shows, so that no meaning rests on colour alone."""
OTHER_BLANK = "\u00b7"


def fill(score: float) -> str:
    step, part = divmod(min(score, 99.999), 10)
    low, high = (bytes.fromhex(_SCALE[int(step) + n]) for n in (0, 1))
    return "#" + bytes(round(a + (b - a) * part / 10) for a, b in zip(low, high, strict=True)).hex()


def ink(score: float) -> str:
    return GOLD if score > 100 else "#ffffff" if score >= 80 or score <= 18 else INK
