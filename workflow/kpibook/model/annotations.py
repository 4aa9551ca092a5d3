"""Which instruments and days an annotation is about. A `note` is a row of `annotations.csv`."""

from datetime import date
from typing import Any

from kpibook.weeks import own_monday

QUALITY_FLAGS = ("fail", "suspect")
"""The flags by which OOI's staff say that data which arrived are bad."""
OUTAGE_FLAGS = ("not_operational", "not_available")


def is_about(note: Any, refdes: str) -> bool:
    return f"{refdes}-".startswith(f"{note.subject}-")


def overlaps(note: Any, first_day: date, stop_day: date) -> bool:
    return bool(note.start < str(stop_day) and (note.end or "~") > f"{first_day}T00:00:00Z")


def touches(note: Any, first_week: str, last_week: str) -> bool:
    return overlaps(note, own_monday(first_week), date.fromisoformat(last_week))
