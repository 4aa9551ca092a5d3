"""Crawl the raw archive: one receipt for every listing asked for, and for every file listed."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from operator import attrgetter

import httpx
import pandas as pd

from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.model.layout import folder_days, is_year
from kpibook.model.tables import FILES, LISTINGS
from kpibook.progress import Progress
from kpibook.sources import ARCHIVE
from kpibook.sources.faults import Remedy, Replies
from kpibook.sources.http import FetchError, Server, join_folder
from kpibook.weeks import Window, timestamp

MAX_DEPTH = 6
"""How deep folders may lie below an instrument's. `YYYY/MM/DD/addendum/` is 4."""
MAX_LISTINGS_A_DAY = 10
"""The limit for one instrument, on average over the window. A hydrophone has 2."""


@dataclass
class Listing:
    refdes: str
    folder: str
    outcome: str
    """`read`, `absent` (the instrument's folder is 404, or lists no year) or `failed`."""
    cause: str = ""
    mend: str = ""
    tries: int = 0
    read_at: str = field(default_factory=timestamp)
    files: int = 0
    folders: int = 0
    """How many of its folders were asked for in turn."""
    # Joined by "/", which no name holds. As separate strings, two years of names take 1 GB.
    names: str = ""
    sizes: str = ""


def instrument_path(refdes: str, overrides: Mapping[str, str]) -> str:
    subsite, node, _, code = refdes.split("-")
    return overrides.get(refdes, f"{subsite}/{node}/{code}")


def crawl(
    starts: Iterable[tuple[str, str]],
    window: Window,
    settings: Settings,
    replies: Replies | None = None,
) -> list[Listing]:
    """List each (refDes, folder) and all below it that shares a day with the window."""
    # Instruments take turns, so that one that hangs cannot hold every connection.
    queue = [(0, refdes, folder) for refdes, folder in sorted(starts)]
    asked = Counter(refdes for _, refdes, _ in queue)
    allowance = 100 + MAX_LISTINGS_A_DAY * len(window.days)
    progress = Progress("listings", len(queue))
    listings: list[Listing] = []
    replies = replies or Replies()
    running: set[Future[tuple[Listing, list[str]]]] = set()
    with (
        closing(Server(settings.timeout_seconds)) as server,
        ThreadPoolExecutor(settings.connections) as pool,
    ):
        while queue or running:
            while queue and len(running) < 2 * settings.connections:
                _, refdes, folder = heapq.heappop(queue)
                running.add(pool.submit(read_listing, server, settings, replies, refdes, folder))
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for listing, folders in (future.result() for future in done):
                wanted = [folder for folder in folders if _overlaps(folder, window)]
                if cause := _past_limit(listing, wanted, allowance - asked[listing.refdes]):
                    place = listing.refdes, listing.folder
                    listing = Listing(*place, "failed", cause, Remedy.TELL_KEEPERS, listing.tries)
                    wanted = []
                for folder in wanted:
                    asked[listing.refdes] += 1
                    heapq.heappush(queue, (asked[listing.refdes], listing.refdes, folder))
                listing.folders = len(wanted)
                listings.append(listing)
                progress.advance(found=len(wanted))
    is_silent = not (server.answered or any(listing.folder for listing in listings))
    if listings and is_silent and not settings.allow_incomplete:
        cause = Counter(listing.cause for listing in listings).most_common(1)[0][0]
        doubt = ", or its pages have changed" if ARCHIVE.name in replies.kept else ""
        raise UserError(
            f"The archive is down{doubt}: none of {len(listings)} instrument folders could be "
            f"listed ({cause}). Check `archive_url` and the network, then run again."
            + replies.mention(ARCHIVE.name)
        )
    return sorted(listings, key=lambda listing: (listing.refdes, listing.folder))


def _overlaps(folder: str, window: Window) -> bool:
    days = folder_days(folder)
    return days is not None and days[0] < window.stop_day and window.first_day < days[1]


def _past_limit(listing: Listing, children: list[str], allowance: int) -> str | None:
    if children and listing.folder.count("/") >= MAX_DEPTH:
        return f"folders nest deeper than the limit of {MAX_DEPTH}"
    if len(children) > allowance:
        return f"more folders than the limit of {MAX_LISTINGS_A_DAY} a day"
    return None


def read_listing(
    server: Server, settings: Settings, replies: Replies, refdes: str, folder: str
) -> tuple[Listing, list[str]]:
    """One folder's receipt, and the folders that it lists."""
    path = f"{instrument_path(refdes, settings.path_overrides)}/{folder}"
    try:
        index, tries = server.get_index(join_folder(settings.archive_url, path))
    except FetchError as error:
        replies.keep(ARCHIVE.name, error.reply)
        outcome, mend = "failed", error.mend
        if error.status == httpx.codes.NOT_FOUND:
            # Below the top, the parent has just listed this folder, so a 404 is a failure.
            outcome = "failed" if folder else "absent"
            mend = Remedy.REFRESH if folder else Remedy.CHECK_FOLDER
        return Listing(refdes, folder, outcome, str(error), mend, error.tries), []
    if not folder and not any(map(is_year, index.folders)):
        cause = "the folder lists no year"
        return Listing(refdes, folder, "absent", cause, Remedy.CHECK_FOLDER, tries), []
    files = sorted(index.files)
    listing = Listing(refdes, folder, "read", tries=tries, files=len(files))
    listing.names = "/".join(name for name, _ in files)
    listing.sizes = "/".join(size for _, size in files)
    return listing, [folder + child for child in index.folders]


def listing_receipts(listings: Iterable[Listing]) -> pd.DataFrame:
    return LISTINGS.frame(map(attrgetter(*map(str.lower, LISTINGS.columns)), listings))


def file_receipts(listings: Iterable[Listing]) -> pd.DataFrame:
    return FILES.frame(
        (listing.refdes, listing.folder, name, size)
        for listing in listings
        if listing.files
        for name, size in zip(listing.names.split("/"), listing.sizes.split("/"), strict=True)
    )
