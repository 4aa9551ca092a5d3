"""Steps that many tests start from. The fixture `share` takes each once, for all of them."""

from support.observatory import CTD, DATE, add_row
from support.quick import build, make

LATER = "2026-08-04"


def draw():
    make(DATE, "index.html")


def mark_failed():
    """Seal a second revision, in which the CTD is marked failed from 20 July."""
    add_row("instrument_status", f"{CTD},failed,2026-07-20,,,")
    build()


def build_next_day():
    build(LATER)


def build_july():
    build("2026-07")
