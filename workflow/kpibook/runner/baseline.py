"""The `crawl_baseline` stage: a new `original_expected.csv`, and how it moved."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import pandas as pd

from kpibook.audit.comparison import describe_changes
from kpibook.audit.restatement import describe_edit
from kpibook.config.curated import BASELINE_FILE, Curated
from kpibook.config.settings import Options, read_day
from kpibook.errors import UserError
from kpibook.model import tables
from kpibook.model.tables import BASELINE, BASELINE_DAYS, LISTINGS, WEEKLY_DELIVERY, human_size
from kpibook.progress import log
from kpibook.record.document import SYNTHETIC
from kpibook.record.history import History
from kpibook.record.rescoring import rescore
from kpibook.runner.rosters import find_roster
from kpibook.runner.stage import Stage
from kpibook.scoring import delivery
from kpibook.sources import ARCHIVE
from kpibook.sources.archive.crawl import crawl, file_receipts, listing_receipts
from kpibook.sources.catalog import fetch_catalog
from kpibook.sources.faults import Replies
from kpibook.views.html import render
from kpibook.weeks import Window, settled_day, shift_month, week_of

MONTHS = 24
ENOUGH_WEEKS = 8
"""Fewer than this, if also under half of the window, say less than an instrument's old row."""
FOLDER = "baseline"
SUMMARY = f"{FOLDER}/summary.md"


@dataclass(frozen=True)
class BaselineCrawl:
    weeks: Sequence[str]
    listings: pd.DataFrame
    daily: pd.DataFrame
    unobserved: dict[str, str]
    """The cause, by refDes."""
    unparsed: str
    """Where a reply that could not be parsed is kept, as a sentence, if there was one."""
    is_new: bool
    """Whether this run read the archive, and did not take an earlier run's listings."""

    @property
    def observed(self) -> list[str]:
        return [refdes for refdes in self.listings.refDes.unique() if refdes not in self.unobserved]

    @property
    def weekly(self) -> pd.DataFrame:
        keys = {(refdes, week) for refdes in self.observed for week in self.weeks}
        return delivery.sum_weeks(self.daily, keys, keys)


def survey_archive(
    stage: Stage, start: str | None, end: str | None, ticket: str | None
) -> BaselineCrawl:
    """Crawl if a job's ticket or a person asks. Otherwise give what this date's crawl found."""
    old, replies, kept = stage.curated.check(), Replies(stage.scratch), stage.folder / FOLDER
    if is_new := stage.read_source or bool(ticket and stage.holds(ticket)):
        last = read_day(end or stage.name)
        first = read_day(start) if start else shift_month(last, -MONTHS)
        window = Window.between(first, last, settled_day())
        listings, daily = _crawl(stage, window, replies)
    elif (kept / BASELINE_DAYS.file).exists():
        window = Window.of(WEEKLY_DELIVERY.read(kept).week)
        listings, daily = LISTINGS.read(kept), BASELINE_DAYS.read(kept)
        first, last = read_day(start or window.start), read_day(end or window.end)
        asked = Window.between(first, last, settled_day())
        if not set(asked.weeks) <= set(window.weeks):
            raise stage.refuse("baseline crawl of all those weeks")
        window, daily = asked, daily[daily.day.map(week_of).isin(asked.weeks)]
    else:
        raise stage.refuse("baseline crawl")
    unobserved: dict[str, str] = {}
    for listing in tables.records(listings[listings.outcome != "read"]):
        if listing.outcome == "failed":
            unobserved.setdefault(listing.refDes, listing.cause)
        elif old.baseline.get(listing.refDes, 0) != 0:
            unobserved[listing.refDes] = f"{listing.cause}, though it may have data"
    daily = daily[~daily.refDes.isin(list(unobserved)) & (daily.delivered_bytes > 0)]
    unparsed = replies.mention(ARCHIVE.name)
    if daily.empty:
        raise UserError(
            f"No instrument could be seen to have data from {first} to {last}, so the baseline "
            f"was left alone. Check `archive_url` and the dates.{unparsed}"
        )
    return BaselineCrawl(window.weeks, listings, daily, unobserved, unparsed.strip(), is_new)


def _crawl(stage: Stage, window: Window, replies: Replies) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The files are summed one instrument at a time, so that memory stays flat."""
    roster = find_roster(stage, window, partial(fetch_catalog, stage.settings, replies))
    if roster.fault:
        log.warning("baseline: the catalog of %s stands in. %s", roster.captured_at, roster.fault)
    starts = [(refdes, "") for refdes in roster.catalog.stores]
    log.info("baseline: crawling %d instruments, %s to %s", len(starts), window.start, window.end)
    listings = crawl(starts, window, stage.settings, replies)
    options = Options(ignore=stage.settings.ignore)
    files = (file_receipts(group) for _, group in groupby(listings, lambda row: row.refdes))
    days = (delivery.sum_days(delivery.classify_files(f, window, options), options) for f in files)
    return listing_receipts(listings), pd.concat(days, ignore_index=True)


def drop_marked_weeks(daily: pd.DataFrame, curated: Curated) -> pd.DataFrame:
    """Leave out the weeks under a status row, which do not show the original capacity."""
    keys = zip(daily.refDes, daily.day.map(week_of), strict=True)
    return daily.loc[[curated.terms(*key).status is None for key in keys]]


def find_thin(survey: BaselineCrawl, sound: pd.DataFrame, old: Curated) -> dict[str, int]:
    """The instruments with too few weeks at full capacity, and how many they have."""
    counts, thin = sound.day.map(week_of).groupby(sound.refDes).nunique(), {}
    for refdes in survey.observed:
        left = int(counts.get(refdes, 0))
        is_marked = any(old.terms(refdes, week).status for week in survey.weeks)
        is_few = left < min(ENOUGH_WEEKS, len(survey.weeks) / 2)
        if is_few and (old.baseline.get(refdes) or (is_marked and not left)):
            thin[refdes] = left
    return thin


def keep_old_rows(
    fresh: pd.DataFrame, survey: BaselineCrawl, thin: dict[str, int], old: Curated
) -> pd.DataFrame:
    """A retired instrument keeps its row too, since old reports still divide by it."""
    rows = {row.refDes: tuple(row) for row in tables.records(fresh)}
    retired = old.baseline.keys() - rows.keys()
    for refdes in {*survey.unobserved, *retired, *filter(old.baseline.get, thin)}:
        rows[refdes] = _old_row(refdes, old)
    return BASELINE.frame(rows[refdes] for refdes in sorted(rows))


def _old_row(refdes: str, old: Curated) -> tuple[object, ...]:
    """With no old row, the figure is left empty: unknown, which is not zero."""
    if refdes not in old.baseline_rows:
        return refdes, "", "", None, None, ""
    row, size = old.baseline_rows[refdes], old.baseline[refdes]
    weeks = int(row["weeks_with_data"]) if row["weeks_with_data"].isdecimal() else None
    return refdes, row["first_day"], row["last_day"], weeks, size, row["original_p95_weekly_human"]


def write_baseline(
    stage: Stage, survey: BaselineCrawl, baseline: pd.DataFrame, thin: dict[str, int]
) -> pd.DataFrame:
    """Write it with its receipts and the file that it is to replace. Gives the rows that moved."""
    old = stage.curated
    frames = {BASELINE: baseline, LISTINGS: survey.listings, BASELINE_DAYS: survey.daily}
    files = tables.encode_frames(frames | {WEEKLY_DELIVERY: survey.weekly})
    if old.data.get(BASELINE_FILE, files[BASELINE_FILE]) != files[BASELINE_FILE]:
        files[f"replaced-{old.digest[:8]}.csv"] = old.public[BASELINE_FILE]
    stage.write({f"{FOLDER}/{name}": data for name, data in files.items()})
    written = stage.scratch / FOLDER / BASELINE_FILE
    new = Curated.read(stage.workspace.config, {BASELINE_FILE: written})
    unobserved: dict[bool, list[str]] = {True: [], False: []}
    for refdes, cause in survey.unobserved.items():
        has_row = new.baseline[refdes] is not None
        unobserved[has_row].append(f"{refdes} ({cause})")
        effect = "keeps its old row" if has_row else "has no baseline"
        log.warning("%s: could not be observed (%s), and %s", refdes, cause, effect)
    moves, comparison = _list_moves(old, new, survey.weeks[-1]), None
    if (latest := History(stage.workspace).latest()) and old.baseline:
        comparison = describe_changes(rescore(latest, old), rescore(latest, new))
    facts = {"survey": survey, "baseline": new.baseline, "unobserved": unobserved, "thin": thin}
    mark = SYNTHETIC if stage.settings.synthetic else ""
    effects = {"moves": moves, "latest": latest, "comparison": comparison}
    sent = describe_edit(History(stage.workspace), old, new)
    summary = render("baseline.txt", **facts, **effects, sent=sent, synthetic=mark)
    stage.write({SUMMARY: summary.text.encode()})
    return moves


def _list_moves(old: Curated, new: Curated, week: str) -> pd.DataFrame:
    rows = []
    for refdes, after in new.baseline.items():
        if refdes not in old.baseline or old.baseline[refdes] != after:
            before = old.baseline.get(refdes)
            sizes = ("none" if size is None else human_size(size) for size in (before, after))
            change = f"{100 * (after / before - 1):+.1f}%" if before and after is not None else ""
            correction = new.terms(refdes, week).correction
            masked = f"{correction.file}:{correction.line}" if correction else ""
            rows.append((refdes, *sizes, change, masked))
    return pd.DataFrame(rows, columns=["refDes", "before", "after", "change", "overridden_by"])
