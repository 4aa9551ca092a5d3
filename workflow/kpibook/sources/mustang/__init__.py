"""MUSTANG, EarthScope's record of how much of each day a seismic channel holds."""

from kpibook.model.tables import AVAILABILITY
from kpibook.sources.source import Source

MUSTANG = Source(
    name="mustang",
    title="MUSTANG",
    answers=AVAILABILITY,
    located_by=("mustang_url", "stations"),
    locate=lambda settings: settings.locate("mustang_url"),
    keys=("refDes", "station", "day"),
)
