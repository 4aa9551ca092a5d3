"""The `crawl_archive` stage."""

import pandas as pd

from kpibook.captures.capture import Capture
from kpibook.captures.placed import write_derived
from kpibook.evidence.derive import derive_delivery
from kpibook.progress import log
from kpibook.stages.stage import Stage
from kpibook.tables import FILE_OUTCOMES, LISTINGS, WEEKLY_DELIVERY, human_size, records
from kpibook.weeks import describe_runs


def capture_archive(stage: Stage) -> Capture:
    """Crawl the archive if the date's capture calls for that. Otherwise give the capture."""
    decision = stage.decide("archive")
    if decision.current and not decision.reads:
        log.info("archive: not read, as the capture of %s stands", decision.current.captured_at)
        return decision.current
    log.info(
        "archive: crawling %s to %s, as %s",
        decision.window.start,
        decision.window.end,
        decision.why,
    )
    return stage.recorder(decision).record_archive()


def write_delivery(stage: Stage, capture: Capture) -> pd.DataFrame:
    """Derive the daily and weekly tables from the receipts, and give each instrument's totals."""
    write_derived(stage.folder, derive_delivery(capture, stage.curated.check(), stage.options))
    weekly = WEEKLY_DELIVERY.read(stage.folder).groupby("refDes").delivered_bytes
    totals = FILE_OUTCOMES.read(stage.folder).set_index("refDes")
    totals["weeks_unobserved"] = weekly.size() - weekly.count()
    totals["delivered"] = weekly.sum().map(human_size).mask(totals.weeks_unobserved > 0, "unknown")
    for row in records(unread_listings(capture)):
        is_zero = not totals.weeks_unobserved[row.refDes]
        say = log.info if is_zero else log.warning
        effect = "0 bytes, as none are expected" if is_zero else "its weeks are unobserved"
        say("%s: skipped /%s (%s): %s", row.refDes, row.folder, row.cause, effect)
    for refdes, weeks in capture.withheld().items():
        log.warning(
            "%s: data have gone, so these weeks are unobserved: %s", refdes, describe_runs(weeks)
        )
    for row in records(totals.reset_index()):
        if row.undated or row.duplicate or row.ignored:
            skipped = f"{row.undated} undated, {row.duplicate} duplicate and {row.ignored} ignored"
            log.info("%s: skipped %s files; see skipped_files.csv", row.refDes, skipped)
    log.info("wrote weekly_delivery.csv: %d instruments, %d weeks", len(totals), len(capture.weeks))
    return totals.reset_index()


def unread_listings(capture: Capture) -> pd.DataFrame:
    listings = LISTINGS.read(capture.folder)
    return listings[listings.outcome != "read"][["refDes", "folder", "outcome", "cause", "tries"]]
