"""The zarr stores, whose flags say how much passed QARTOD."""

from kpibook.config.weekly import parse_science
from kpibook.model import tables
from kpibook.sources.source import Source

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
