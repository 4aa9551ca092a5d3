"""Nereus, the array's own database, which has each instrument's present status."""

from kpibook.model.tables import STATUSES
from kpibook.sources.source import Source

NEREUS = Source(
    name="nereus",
    title="Nereus",
    answers=STATUSES,
    located_by=("nereus_url",),
    locate=lambda settings: settings.locate("nereus_url"),
    knows_only_now=True,
)
