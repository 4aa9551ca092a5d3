"""Nereus, the array's own database, which has each instrument's present status."""

from kpibook.model.tables import STATUSES
from kpibook.sources.witness import Witness

NEREUS = Witness(
    name="nereus",
    title="Nereus",
    table=STATUSES,
    settings=("nereus_url",),
    locate=lambda settings: settings.locate("nereus_url"),
    knows_only_now=True,
)
