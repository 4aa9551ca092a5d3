"""MUSTANG, EarthScope's record of how much of each day a seismic channel holds."""

from kpibook.model.tables import AVAILABILITY
from kpibook.sources.witness import Witness

MUSTANG = Witness(
    name="mustang",
    title="MUSTANG",
    table=AVAILABILITY,
    settings=("mustang_url", "stations"),
    locate=lambda settings: settings.locate("mustang_url"),
    keys=("refDes", "station", "day"),
)
