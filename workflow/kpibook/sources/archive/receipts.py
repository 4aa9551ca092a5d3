"""The archive's receipts: how they are made, weighed and turned into tables."""

import pandas as pd

from kpibook.config.curated import Curated
from kpibook.config.settings import Options
from kpibook.config.weekly import Key, parse_delivery
from kpibook.model import tables
from kpibook.model.layout import size_range
from kpibook.model.tables import FILES, LISTINGS, WEEKLY_DELIVERY, Frames, records
from kpibook.progress import log
from kpibook.scoring import delivery
from kpibook.sources.capture import Capture, Reading
from kpibook.weeks import Window


def read(reading: Reading) -> Frames:
    from kpibook.sources.archive.arrivals import note_arrivals
    from kpibook.sources.archive.crawl import crawl, file_receipts, listing_receipts

    base, whole, again = reading.base, reading.capture.instruments, []
    if base:
        needed = {refdes for refdes, _ in base.unobserved(reading.curated)}
        # What has gone may come back in any of its folders, so those start from the top.
        whole, old = sorted(needed & base.withheld().keys()), base.load(LISTINGS)
        failed = old[(old.outcome != "read") & old.refDes.isin({*base.gaps, *needed} - {*whole})]
        again = list(zip(failed.refDes, failed.folder, strict=True))
    starts = [*((refdes, "") for refdes in whole), *again]
    listed = crawl(starts, reading.window, reading.settings, reading.replies)
    new = {LISTINGS: listing_receipts(listed), FILES: file_receipts(listed)}

    def keep(old: pd.DataFrame) -> "pd.Series[bool]":
        return ~(old.refDes.isin(whole) | old.set_index(["refDes", "folder"]).index.isin(again))

    merged = reading.merge(new, keep)
    listings = merged[LISTINGS]
    reading.capture.gaps = delivery.find_gaps(listings, reading.window)
    reading.capture.absent = listings.refDes[listings.outcome == "absent"].tolist()
    note_arrivals(reading, merged[FILES])
    return merged


def classify_files(capture: Capture, options: Options, refdes: str = "") -> pd.DataFrame:
    """Each listed file, or each of one instrument, with its day and its one outcome."""
    files = capture.load(FILES, refdes)
    files = files[files.refDes == refdes] if refdes else files
    return delivery.classify_files(files, Window.of(capture.weeks), options)


def sum_weeks(capture: Capture, daily: pd.DataFrame, curated: Curated) -> pd.DataFrame:
    """Bytes by instrument and week: empty where unobserved, and as given in a placed table."""
    if not capture.has_receipts:
        sizes = parse_delivery(capture.read_weekly(), WEEKLY_DELIVERY.file)
        return delivery.tabulate_weeks(sizes)
    return delivery.sum_weeks(daily, capture.list_keys(), capture.list_known(curated))


def collect(
    capture: Capture, files: pd.DataFrame, daily: pd.DataFrame, weekly: pd.DataFrame
) -> Frames:
    return {
        WEEKLY_DELIVERY: weekly,
        tables.DAILY_DELIVERY: daily,
        tables.FILE_OUTCOMES: delivery.count_outcomes(files, capture.instruments),
        tables.SKIPPED_FILES: files[~files.outcome.isin(["counted", "outside"])],
    }


def derive(capture: Capture, curated: Curated, options: Options) -> Frames:
    files = classify_files(capture, options)
    daily = delivery.sum_days(files, options)
    return collect(capture, files, daily, sum_weeks(capture, daily, curated))


def weigh(capture: Capture, options: Options) -> dict[Key, int]:
    """The bytes that count, by today's rules and settings, so old and new are measured alike."""
    if not capture.has_receipts:
        sizes = parse_delivery(capture.read_weekly(), str(capture.folder / WEEKLY_DELIVERY.file))
        return {key: size for key, size in sizes.items() if size is not None}
    daily = delivery.sum_days(classify_files(capture, options), options)
    totals = delivery.total_weeks(daily, daily.delivered_bytes)
    return dict.fromkeys(capture.list_keys(), 0) | totals


def itemise(capture: Capture) -> "pd.Series[int]":
    files = capture.load(FILES)
    sizes = files["size"].map(lambda size: size_range(size)[0])
    return sizes.groupby([files.refDes, files["name"]], sort=False).max()


def log_skipped(capture: Capture, derived: Frames) -> None:
    """Say in `pipeline.log` what was left out, and why."""
    weekly, listings = derived[WEEKLY_DELIVERY], capture.load(LISTINGS)
    blind = set(weekly.refDes[weekly.delivered_bytes.isna()])
    for row in records(listings[listings.outcome != "read"]):
        say, effect = log.info, "0 bytes, as none are expected"
        if row.refDes in blind:
            say, effect = log.warning, "its weeks are unobserved"
        say("%s: skipped /%s (%s): %s", row.refDes, row.folder, row.cause, effect)
    for row in records(derived[tables.FILE_OUTCOMES]):
        if row.undated or row.duplicate or row.ignored:
            skipped = f"{row.undated} undated, {row.duplicate} duplicate and {row.ignored} ignored"
            log.info("%s: skipped %s files; see skipped_files.csv", row.refDes, skipped)
