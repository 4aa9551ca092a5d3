"""Follow a few instruments of each layout down to their latest files."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date

from kpibook.config.curated import Curated
from kpibook.config.settings import Settings
from kpibook.errors import count, name_some
from kpibook.extras.doctor.checks import Section
from kpibook.model.instruments import class_of, delivers_elsewhere, short_code
from kpibook.model.layout import folder_days, list_days, size_range
from kpibook.model.tables import human_size
from kpibook.sources.archive.crawl import MAX_DEPTH, Listing, read_listing
from kpibook.sources.faults import Remedy, Replies
from kpibook.sources.http import Server
from kpibook.weeks import Window

SAMPLES = 2
"""Instruments of each layout."""
_BY_DAY = ("CAMDS", "CAMHD", "HYDBB", "ZPLSC")
_NO_FILES = "no files expected"


@dataclass(frozen=True)
class Walk:
    last: Listing
    """The listing at which the walk ended."""
    subfolders: int


def sort_by_layout(
    instruments: Collection[str], settings: Settings, curated: Curated, week: str
) -> dict[str, list[str]]:
    """Healthy instruments come first in each, since they are likely to have recent files."""
    layouts: dict[str, list[str]] = defaultdict(list)
    for refdes in sorted(instruments, key=lambda it: (curated.terms(it, week).failed, it)):
        if refdes in settings.path_overrides:
            layout = f"own path, {settings.path_overrides[refdes]}"
        elif delivers_elsewhere(refdes):
            layout = _NO_FILES
        else:
            layout = class_of(refdes) if class_of(refdes) in _BY_DAY else "by month"
        layouts[layout].append(refdes)
    return dict(sorted(layouts.items()))


def walk_down(
    server: Server, settings: Settings, replies: Replies, refdes: str, window: Window
) -> Walk:
    """Take the latest year, month and day that starts before the window's end."""
    folder = ""
    for _ in range(MAX_DEPTH):
        listing, children = read_listing(server, settings, replies, refdes, folder)
        own = folder_days(folder)
        spans = {it: days for it in children if (days := folder_days(it)) and days != own}
        if not (dated := [it for it, (first, _) in spans.items() if first < window.stop_day]):
            break
        folder = max(dated)
    return Walk(listing, len(children) - len(spans))


def judge_archive(
    layouts: Mapping[str, list[str]],
    walks: Mapping[str, Walk | None],
    curated: Curated,
    window: Window,
) -> Section:
    section, listings = Section("Archive"), 0
    faults: dict[tuple[str, str], list[str]] = defaultdict(list)
    for layout, members in layouts.items():
        tried = {refdes: walks[refdes] for refdes in members[:SAMPLES]}
        for refdes, walk in tried.items():
            terms = curated.terms(refdes, window.weeks[-1])
            # With no row in the baseline, a folder that was renamed would pass for an empty one.
            is_meant = layout == _NO_FILES or refdes in curated.baseline or terms.correction
            if walk is None:
                faults["no answer in time", Remedy.RERUN.advice].append(refdes)
            elif walk.last.outcome == "absent" and terms.expects_nothing and is_meant:
                section.notes.append(f"{refdes} ({layout}): {walk.last.cause}, which counts as 0.")
            elif walk.last.outcome != "read":
                faults[walk.last.cause, Remedy(walk.last.mend).advice].append(refdes)
            else:
                section.notes.append(f"{refdes} ({layout}): {_describe_files(walk.last)}.")
                if walk.last.folder and walk.last.files and not _count_days(walk.last):
                    faults["no file has a date in its name", Remedy.TELL_MAINTAINERS.advice] += [
                        refdes
                    ]
        listings += len(members) * max(_count_listings(it, window) for it in tried.values())
    for (cause, advice), names in faults.items():
        section.problems.append(f"{cause}: {name_some(list(map(short_code, names)))}. {advice}")
    found = [it.last for it in walks.values() if it and it.last.outcome == "read"]
    if not found and layouts.keys() != {_NO_FILES}:
        (section.notes if faults else section.problems).append(
            "No folder could be read. Check `archive_url` and the network."
        )
    elif (
        found
        and not faults
        and all(max(_count_days(it), default="") < str(window.first_day) for it in found)
    ):
        section.problems.append(
            f"No folder that was tried has a file from {window.first_day} on. Check the date and "
            "`archive_url`."
        )
    section.summary = f"{count(len(walks), 'folder')} tried, of {count(len(layouts), 'layout')}."
    if not section.problems:
        section.fetches = f"about {count(listings, 'index page')} from the archive"
    return section


def _count_days(listing: Listing) -> Counter[str]:
    return Counter(filter(None, list_days(listing.names.split("/"))))


def _describe_files(listing: Listing) -> str:
    if not listing.folder:
        return "no year before the window's end"
    if not listing.files:
        return f"{listing.folder} is empty"
    total = human_size(sum(size_range(size)[0] for size in listing.sizes.split("/")))
    days = _count_days(listing)
    latest = f", the latest dated {max(days)}" if days else ""
    return f"{listing.folder} lists {count(listing.files, 'file')} of {total} in all{latest}"


def _count_listings(walk: Walk | None, window: Window) -> int:
    """For one instrument, if it is laid out like this one and has data throughout the window."""
    depth = walk.last.folder.count("/") if walk else 0
    years, months = (
        {date(it.year, it.month if by else 1, 1) for it in window.days} for by in (0, 1)
    )
    levels = [1, len(years), len(months), len(window.days)][: depth + 1]
    return sum(levels) + levels[-1] * (walk.subfolders if walk and depth else 0)
