"""The dated notes that OOI's staff keep on each instrument, beside the zarr stores."""

from kpibook.config.locations import local_path
from kpibook.config.settings import Settings
from kpibook.model.tables import ANNOTATIONS
from kpibook.sources.source import Source

FOLDER = "annotations"


def _locate(settings: Settings) -> str | None:
    url = settings.zarr_url
    is_remote = url.startswith(("s3://", "http://", "https://"))
    return url if is_remote or (local_path(url) / FOLDER).is_dir() else None


ANNOTATOR = Source(
    name="annotations",
    title="Annotations",
    answers=ANNOTATIONS,
    located_by=("zarr_url",),
    locate=_locate,
)
