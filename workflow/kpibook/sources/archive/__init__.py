"""The raw archive, whose index pages say how many bytes arrived."""

from kpibook.config.weekly import parse_delivery
from kpibook.model import tables
from kpibook.sources.source import Source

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
