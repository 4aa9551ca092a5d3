"""Read a source as a decision says, and keep what it said as the capture."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from kpibook.captures.capture import (
    CATALOG,
    UNFINISHED,
    Capture,
    Loss,
    Source,
    discard,
    list_superseded,
    set_aside,
)
from kpibook.captures.earlier import Earlier, find_dropped
from kpibook.captures.gaps import describe_gaps, list_gaps
from kpibook.captures.policy import Decision
from kpibook.captures.removals import Comparison
from kpibook.config.catalog import Catalog, parse_catalog
from kpibook.config.curated import Curated
from kpibook.config.settings import Settings
from kpibook.errors import UserError, name_some
from kpibook.progress import log
from kpibook.scoring.delivery import find_gaps
from kpibook.sources.catalog import fetch_catalog
from kpibook.sources.faults import Mend, Replies
from kpibook.tables import FILES, FLAGS, LISTINGS, RECORDS, STORES, Table
from kpibook.weeks import timestamp

Tables = dict[Table, pd.DataFrame]

_LOCATED_BY = {
    "archive": ("sites", "archive_url", "path_overrides"),
    "zarr": ("zarr_url", "s3_endpoint", "s3_region"),
}


@dataclass
class Recorder:
    """One read of one source. Each reader is imported where it is used, as it is slow to load."""

    report: Path
    decision: Decision
    settings: Settings
    curated: Curated
    earlier: Sequence[Earlier]

    @cached_property
    def replies(self) -> Replies:
        return Replies(self.report)

    def record_archive(self) -> Capture:
        from kpibook.sources.archive import ArchiveDown, crawl, file_receipts, listing_receipts

        capture, catalog = self._start("archive")
        base, kept = self.decision.base, {LISTINGS: LISTINGS.frame(), FILES: FILES.frame()}
        starts = [(refdes, "") for refdes in catalog.stores]
        if base:
            needed = {refdes for refdes, _ in base.unobserved(self.curated)}
            # What has gone may come back in any of its folders, so those start from the top.
            whole = sorted(needed & base.withheld().keys())
            kept = {table: _without(table.read(base.folder), whole) for table in kept}
            old = kept[LISTINGS]
            again = (old.outcome != "read") & old.refDes.isin([*base.gaps, *needed])
            starts = [(refdes, "") for refdes in whole]
            starts += zip(old.refDes[again], old.folder[again], strict=True)
            kept[LISTINGS] = old[~again]
        try:
            found = crawl(starts, self.decision.window, self.settings, self.replies)
        except ArchiveDown:
            if base is None or base is not self.decision.current:
                raise
            log.warning("the archive gave no answer, so the capture stays as it was")
            return base
        tables = _merge(kept, {LISTINGS: listing_receipts(found), FILES: file_receipts(found)})
        listings = tables[LISTINGS]
        capture.gaps = find_gaps(listings, self.decision.window)
        capture.absent = listings.refDes[listings.outcome == "absent"].tolist()
        return self._keep(Comparison(capture, tables[FILES], self.earlier), tables, catalog)

    def record_stores(self, threads: int) -> Capture:
        from kpibook.sources.scan import scan_stores

        capture, catalog = self._start("zarr")
        base, stores, window = self.decision.base, catalog.stores, self.decision.window
        kept = {table: table.frame() for table in (STORES, RECORDS, FLAGS)}
        if base and base.window:
            again = sorted({refdes for refdes, _ in base.unread()})
            stores, window = {refdes: stores[refdes] for refdes in again}, base.window
            kept = {table: _without(table.read(base.folder), again) for table in kept}
        found = scan_stores(stores, window, self.settings, threads, self.replies)
        tables = _merge(kept, {STORES: found.stores, RECORDS: found.records, FLAGS: found.flags})
        failed = tables[STORES].refDes[tables[STORES].outcome == "unobserved"]
        capture.window, capture.losses = window, _list_losses(found.lost)
        capture.gaps = {refdes: list(window.weeks) for refdes in failed}
        comparison = Comparison(capture, tables[FLAGS], self.earlier)
        for loss in comparison.find_once_written(found.unwritten):
            capture.losses.append(
                loss.model_copy(update={"accepted": self.settings.accept_removals})
            )
        capture.losses += [it for it in base.losses if it.refdes not in stores] if base else []
        return self._keep(comparison, tables, catalog)

    def _start(self, source: Source) -> tuple[Capture, Catalog]:
        """An incomplete capture keeps its catalog. A refresh starts over if that has changed."""
        base, current, window = self.decision.base, self.decision.current, self.decision.window
        kept = parse_catalog((base.folder / CATALOG).read_bytes()) if base else None
        if base and kept and base is current:
            catalog, fetched_at, dropped = kept, base.catalog_captured_at, []
        else:
            catalog, fetched_at = fetch_catalog(self.settings, self.replies), timestamp()
            dropped = find_dropped(
                self.report.name, catalog.stores, self.earlier, self.settings.accept_removals
            )
            self.curated.check(catalog.stores, window.weeks)
            if kept is None or kept.stores != catalog.stores:
                self.decision = replace(self.decision, base=None)
        capture = Capture(
            source=source,
            kind="receipts",
            window=window,
            catalog_captured_at=fetched_at,
            read_with=self.settings.disclose(*_LOCATED_BY[source]),
            synthetic=self.settings.synthetic,
            instruments=list(catalog.stores),
            dropped=sorted({*dropped, *(current.dropped if current else ())} - {*catalog.stores}),
        )
        return capture, catalog

    def _keep(self, comparison: Comparison, tables: Tables, catalog: Catalog) -> Capture:
        """Commit a capture, unless it would trade observed cells for unobserved ones."""
        capture = comparison.capture
        files = {table.file: table.encode(frame) for table, frame in tables.items()}
        files[CATALOG] = catalog.data
        if base := self.decision.base:
            files |= {path.name: path.read_bytes() for path in base.folder.glob("attempt-*")}
            capture.captured_at, capture.attempts = base.captured_at, base.attempts + 1
            capture.synthetic |= base.synthetic
        known = capture.list_known(self.curated)
        capture.removals, sequels = comparison.find_removals(known, self.settings.ignore)
        for removal in capture.removals:
            removal.accepted |= self.settings.accept_removals
        capture.losses += [] if self.settings.accept_removals else sequels

        current = self.decision.current
        lost = (
            capture.unobserved(self.curated) - current.unobserved(self.curated) if current else ()
        )
        must_wait = bool(lost) and not self.settings.allow_incomplete
        kept = list_superseded(self.report, capture.source)
        capture = capture.commit(self.report, files, UNFINISHED if must_wait else "")
        if not must_wait:
            set_aside(capture.folder.with_suffix(UNFINISHED))
        for folder in list_superseded(self.report, capture.source) - kept:
            if (old := Capture.read(folder)) and comparison.holds_all_of(old):
                discard(folder)
        if must_wait:
            opening = "The new capture is incomplete, so the earlier one stands."
            gaps = list_gaps(capture, {refdes for refdes, _ in lost})
            raise UserError(describe_gaps(opening, gaps, "Repeat the command", "take it as it is"))
        return capture


def _list_losses(lost: Mapping[tuple[str, str], list[str]]) -> list[Loss]:
    chunks: dict[str, list[str]] = defaultdict(list)
    for refdes, key in sorted(lost):
        chunks[refdes].append(key)
    return [
        Loss(
            refdes=refdes,
            weeks=sorted({week for key in keys for week in lost[refdes, key]}),
            cause=f"chunks are missing ({name_some(keys, 3)})",
            mend=Mend.TELL_KEEPERS,
        )
        for refdes, keys in chunks.items()
    ]


def _without(receipts: pd.DataFrame, instruments: Sequence[str]) -> pd.DataFrame:
    return receipts[~receipts.refDes.isin(instruments)]


def _merge(kept: Tables, found: Tables) -> Tables:
    """Old and new receipts, in the order that one unbroken read would give."""
    return {
        table: pd.concat([kept[table], frame], ignore_index=True).sort_values(
            table.columns[:2], kind="stable"
        )
        if len(kept[table])
        else frame
        for table, frame in found.items()
    }
