"""Read a source as a decision says, and keep what it said as the capture."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kpibook.captures.capture import CATALOG, Capture
from kpibook.captures.policy import UNFINISHED, Decision
from kpibook.config.catalog import Catalog, parse_catalog
from kpibook.config.curated import Curated
from kpibook.config.settings import Settings
from kpibook.errors import UserError, name_some
from kpibook.progress import log
from kpibook.scoring.delivery import find_gaps
from kpibook.sources.catalog import fetch_catalog
from kpibook.tables import FILES, FLAGS, LISTINGS, RECORDS, STORES, Table
from kpibook.weeks import timestamp

_LOCATED_BY = {
    "archive": ("sites", "archive_url", "path_overrides"),
    "zarr": ("zarr_url", "s3_endpoint", "s3_region"),
}


def record_archive(
    report: Path, decision: Decision, settings: Settings, curated: Curated
) -> Capture:
    # Each reader is imported where it is used, so that neither stage waits for the other's.
    from kpibook.sources.archive import ArchiveDown, crawl, file_receipts, listing_receipts

    decision, catalog, catalog_time = _catalog(decision, settings, curated)
    base, kept = decision.base, {LISTINGS: LISTINGS.frame(), FILES: FILES.frame()}
    starts = [(refdes, "") for refdes in catalog.stores]
    if base:
        old = LISTINGS.read(base.folder)
        wanted = [*base.gaps, *(refdes for refdes, _ in base.unobserved(curated))]
        again = (old.outcome != "read") & old.refDes.isin(wanted)
        starts = list(zip(old.refDes[again], old.folder[again], strict=True))
        kept = {LISTINGS: old[~again], FILES: FILES.read(base.folder)}
    try:
        found = crawl(starts, decision.window, settings)
    except ArchiveDown:
        if base is None or base is not decision.current:
            raise
        log.warning("the archive gave no answer, so the capture stays as it was")
        return base
    tables = _merge(kept, {LISTINGS: listing_receipts(found), FILES: file_receipts(found)})
    listings = tables[LISTINGS]
    capture = Capture(
        source="archive",
        kind="receipts",
        window=decision.window,
        catalog_captured_at=catalog_time,
        instruments=list(catalog.stores),
        gaps=find_gaps(listings, decision.window),
        absent=listings.refDes[listings.outcome == "absent"].tolist(),
    )
    return _keep(capture, tables, catalog, report, decision, settings, curated)


def record_stores(
    report: Path, decision: Decision, settings: Settings, curated: Curated, threads: int
) -> Capture:
    from kpibook.sources.scan import scan_stores

    decision, catalog, catalog_time = _catalog(decision, settings, curated)
    base, stores, window = decision.base, catalog.stores, decision.window
    kept = {table: table.frame() for table in (STORES, RECORDS, FLAGS)}
    if base and base.window:
        stores, window = {refdes: stores[refdes] for refdes in base.gaps}, base.window
        kept = {table: table.read(base.folder) for table in kept}
        kept[STORES] = kept[STORES][~kept[STORES].refDes.isin(stores)]
    found = scan_stores(stores, window, settings, threads)
    tables = _merge(kept, {STORES: found.stores, RECORDS: found.records, FLAGS: found.flags})
    failed = tables[STORES].refDes[tables[STORES].outcome == "unobserved"]
    capture = Capture(
        source="zarr",
        kind="receipts",
        window=window,
        catalog_captured_at=catalog_time,
        instruments=list(catalog.stores),
        gaps={refdes: list(window.weeks) for refdes in failed},
    )
    return _keep(capture, tables, catalog, report, decision, settings, curated)


def explain_gaps(capture: Capture, instruments: Collection[str]) -> list[str]:
    """A line for each cause, naming the instruments that it struck."""
    table = LISTINGS if capture.source == "archive" else STORES
    receipts = table.read(capture.folder)
    struck = receipts[receipts.refDes.isin(instruments) & (receipts.cause != "")]
    hint = {"HTTP 404": " (if the folder was renamed, set path_overrides)"}
    return [
        f"{capture.source}, {cause}{hint.get(str(cause), '')}: "
        + name_some(sorted(set(group.refDes)), 12)
        for cause, group in struck.groupby("cause")
    ]


def _catalog(
    decision: Decision, settings: Settings, curated: Curated
) -> tuple[Decision, Catalog, str | None]:
    """An incomplete capture keeps its catalog. A refresh starts over if the catalog has changed."""
    base = decision.base
    kept = parse_catalog((base.folder / CATALOG).read_bytes()) if base else None
    if base and kept and base is decision.current:
        return decision, kept, base.catalog_captured_at
    catalog = fetch_catalog(settings)
    curated.check(catalog.stores, decision.window.weeks)
    is_same = kept is not None and kept.stores == catalog.stores
    return decision if is_same else replace(decision, base=None), catalog, timestamp()


def _merge(
    kept: Mapping[Table, pd.DataFrame], found: Mapping[Table, pd.DataFrame]
) -> dict[Table, pd.DataFrame]:
    """Old and new receipts, in the order that one unbroken read would give."""
    return {
        table: pd.concat([kept[table], frame]).sort_values(table.columns[:2], kind="stable")
        if len(kept[table])
        else frame
        for table, frame in found.items()
    }


def _keep(
    capture: Capture,
    tables: Mapping[Table, pd.DataFrame],
    catalog: Catalog,
    report: Path,
    decision: Decision,
    settings: Settings,
    curated: Curated,
) -> Capture:
    """Commit a capture, unless it would trade observed cells for unobserved ones."""
    files = {table.file: table.encode(frame) for table, frame in tables.items()}
    files[CATALOG] = catalog.data
    capture.synthetic = settings.synthetic
    capture.read_with = settings.disclose(*_LOCATED_BY[capture.source])
    if base := decision.base:
        files |= {path.name: path.read_bytes() for path in base.folder.glob("attempt-*")}
        capture.captured_at, capture.attempts = base.captured_at, base.attempts + 1
        capture.synthetic |= base.synthetic
    current = decision.current
    lost = capture.unobserved(curated) - (current.unobserved(curated) if current else set())
    if current and lost and not settings.allow_incomplete:
        attempt = capture.commit(report, files, UNFINISHED)
        raise UserError(
            "\n  ".join(
                [
                    "The new capture is incomplete, so the earlier one stands.",
                    *explain_gaps(attempt, {refdes for refdes, _ in lost}),
                ]
            )
            + "\nRepeat the command to fetch only what failed, or add --allow-incomplete."
        )
    capture = capture.commit(report, files)
    shutil.rmtree(capture.folder.with_suffix(UNFINISHED), ignore_errors=True)
    return capture
