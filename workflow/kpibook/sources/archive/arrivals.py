"""Find the instruments that were not yet in the water when a window began."""

from contextlib import closing
from datetime import date

import pandas as pd

from kpibook.model.layout import folder_days, list_days
from kpibook.sources.archive.crawl import MAX_DEPTH, read_listing
from kpibook.sources.capture import Loss, Reading
from kpibook.sources.faults import Remedy, SourceError
from kpibook.sources.http import Server


def note_arrivals(reading: Reading, files: pd.DataFrame) -> None:
    """Note in the capture the first day of each instrument that has no data before the window."""
    capture, start = reading.capture, reading.window.first_day
    capture.arrivals, capture.losses = {}, []
    with closing(Server(reading.settings.timeout_seconds)) as server:
        for refdes in capture.instruments:
            if (first := reading.roster.find_first_day(refdes)) <= start:
                continue
            first = min(first, _find_earliest(files.name[files.refDes == refdes].tolist()))
            if first <= start:
                continue
            try:
                if refdes not in capture.absent and _has_earlier_file(server, reading, refdes, ""):
                    continue
            except SourceError as error:
                # These weeks are either a loss or no part of its life, and nothing says which.
                weeks = reading.window.weeks_touching(start, first)
                cause = f"its earlier folders could not be listed ({error})"
                if weeks := [week for week in weeks if week not in capture.gaps.get(refdes, ())]:
                    loss = Loss(refdes=refdes, weeks=weeks, cause=cause, mend=error.mend)
                    capture.losses.append(loss)
            capture.arrivals[refdes] = None if first == date.max else first


def _find_earliest(names: list[str]) -> date:
    return date.fromisoformat(min(filter(None, list_days(names)), default=str(date.max)))


def _has_earlier_file(server: Server, reading: Reading, refdes: str, folder: str) -> bool:
    """Stop at the first file from before the window, so an old instrument costs a few listings."""
    start = reading.window.first_day
    listing, children = read_listing(server, reading.settings, reading.replies, refdes, folder)
    if listing.outcome == "failed":
        raise SourceError(listing.cause, Remedy(listing.mend))
    older = [child for child in children if (days := folder_days(child)) and days[0] < start]
    return _find_earliest(listing.names.split("/")) < start or (
        folder.count("/") < MAX_DEPTH
        and any(_has_earlier_file(server, reading, refdes, child) for child in older)
    )
