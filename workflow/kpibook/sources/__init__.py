"""Every source and witness. A scored source has a folder here, and a witness has a module."""

from kpibook.config.locations import local_path
from kpibook.config.settings import Settings
from kpibook.config.weekly import parse_delivery, parse_science
from kpibook.model import tables
from kpibook.sources.source import Source

REMOTE = ("s3://", "http://", "https://")
ANNOTATIONS_FOLDER = "annotations"


def _locate_annotations(settings: Settings) -> str | None:
    url = settings.zarr_url
    has_notes = url.startswith(REMOTE) or (local_path(url) / ANNOTATIONS_FOLDER).is_dir()
    return url if has_notes else None


ARCHIVE = Source(
    name="archive",
    title="the raw data archive",
    stage="crawl_archive",
    command="crawl_archive",
    located_by=("sites", "archive_url", "path_overrides"),
    answers=tables.LISTINGS,
    outcome_columns=("refDes", "folder", "outcome"),
    receipts=(tables.FILES,),
    derived=(
        tables.WEEKLY_DELIVERY,
        tables.DAILY_DELIVERY,
        tables.FILE_OUTCOMES,
        tables.SKIPPED_FILES,
    ),
    parse_weekly=parse_delivery,
    format_amount=tables.human_size,
    is_primary=True,
)
ZARR = Source(
    name="zarr",
    title="the zarr stores",
    stage="score_qartod",
    command="crawl_science",
    located_by=("zarr_url", "s3_endpoint", "s3_region"),
    answers=tables.STORES,
    outcome_columns=("refDes", "outcome"),
    receipts=(tables.RECORDS, tables.FLAGS),
    memos=(tables.OUTLINES,),
    derived=(tables.WEEKLY_SCIENCE, tables.WEEKLY_FLAGS),
    parse_weekly=parse_science,
    format_amount="{:,} flags".format,
)
NEREUS = Source(
    name="nereus",
    title="Nereus",
    answers=tables.STATUSES,
    located_by=("nereus_url",),
    locate=lambda settings: settings.locate("nereus_url"),
    knows_only_now=True,
)
MUSTANG = Source(
    name="mustang",
    title="MUSTANG",
    answers=tables.AVAILABILITY,
    located_by=("mustang_url", "stations"),
    locate=lambda settings: settings.locate("mustang_url"),
    keys=("refDes", "station", "day"),
)
ANNOTATOR = Source(
    name="annotations",
    title="Annotations",
    answers=tables.ANNOTATIONS,
    located_by=("zarr_url",),
    locate=_locate_annotations,
)
LIMITS = Source(
    name="limits",
    title="QARTOD limits",
    answers=tables.LIMITS,
    located_by=("qc_lookup_url",),
    locate=lambda settings: settings.locate("qc_lookup_url"),
)

SOURCES = {source.name: source for source in (ARCHIVE, ZARR)}
WITNESSES = {witness.name: witness for witness in (NEREUS, MUSTANG, ANNOTATOR, LIMITS)}
