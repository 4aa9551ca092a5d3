"""The `crawl_baseline` stage: `config/original_expected.csv`, and how it moved."""

from dataclasses import dataclass
from datetime import date
from itertools import groupby

import pandas as pd

from kpibook.audit.changes import describe_changes
from kpibook.config.curated import BASELINE as BASELINE_FILE
from kpibook.config.curated import Curated
from kpibook.config.settings import read_day
from kpibook.errors import UserError, count, name_some
from kpibook.evidence.document import SYNTHETIC
from kpibook.evidence.history import History
from kpibook.files import write_all, write_atomic
from kpibook.progress import log
from kpibook.scoring import delivery
from kpibook.sources.archive import Listing, crawl, file_receipts, listing_receipts
from kpibook.sources.catalog import fetch_catalog
from kpibook.sources.faults import Replies
from kpibook.stages.stage import CONFIG, Stage
from kpibook.tables import BASELINE, LISTINGS, WEEKLY_DELIVERY, human_size, records
from kpibook.weeks import Window, settled_day, shift_month, week_of

MONTHS = 24
ENOUGH_WEEKS = 8
"""Fewer than this, if also under half of the window, say less than an instrument's old row."""
SUMMARY = "baseline/summary.md"
_THIN = {
    True: "keep their old rows",
    False: "have no baseline until baseline_overrides.csv gives one",
}


@dataclass(frozen=True)
class Survey:
    window: Window
    baseline: pd.DataFrame
    weekly: pd.DataFrame
    listings: pd.DataFrame
    unobserved: dict[str, str]
    """The cause, by refDes."""
    thin: dict[str, int]
    """Instruments with too few weeks at full capacity, and how many they have."""
    unparsed: str
    """Where a reply that could not be parsed is kept, as a sentence, if there was one."""


def choose_window(stage: Stage, start: str | None, end: str | None) -> Window:
    last = read_day(end) if end else date.fromisoformat(stage.name)
    return Window.between(
        read_day(start) if start else shift_month(last, -MONTHS), last, settled_day()
    )


def crawl_weeks(stage: Stage, window: Window) -> Survey:
    """List the window, and work out one instrument at a time, so that memory stays flat."""
    old, replies = stage.curated.check(), Replies(stage.folder)
    instruments = list(fetch_catalog(stage.settings, replies).stores)
    log.info(
        "baseline: crawling %d instruments, %s to %s", len(instruments), window.start, window.end
    )
    listings = crawl([(refdes, "") for refdes in instruments], window, stage.settings, replies)
    rows, weekly, unobserved, thin = [], [], {}, {}
    for refdes, group in groupby(listings, lambda listing: listing.refdes):
        own = list(group)
        if cause := _why_unobserved(own, old):
            unobserved[refdes] = cause
            rows.append(_old_row(refdes, old))
            continue
        files = delivery.classify_files(file_receipts(own), window, stage.settings.ignore)
        daily = delivery.sum_days(files)
        # The baseline is the original capacity, which a failed or reduced week does not show.
        marked = [week for week in window.weeks if old.terms(refdes, week).status]
        weeks = daily.day.map(week_of)
        sound = ~weeks.isin(marked) & (daily.delivered_bytes > 0)
        left, has_row = weeks[sound].nunique(), bool(old.baseline.get(refdes))
        if left < min(ENOUGH_WEEKS, len(window.weeks) / 2) and (has_row or (marked and not left)):
            thin[refdes] = left
        is_kept = has_row and refdes in thin
        rows.append(
            _old_row(refdes, old) if is_kept else delivery.baseline_row(refdes, daily[sound])
        )
        weekly.append(delivery.sum_weeks(daily, [refdes], window.weeks, {}))
    if not any(frame.delivered_bytes.any() for frame in weekly):
        raise UserError(
            f"No instrument could be seen to have data from {window.start} to {window.end}, so the "
            "baseline was left alone. Check `archive_url` and the dates."
            + replies.mention("archive")
        )
    # Old reports still divide by a retired instrument's row, and curated rows still name it.
    rows += [_old_row(refdes, old) for refdes in old.baseline if refdes not in instruments]
    baseline = BASELINE.frame(sorted(rows, key=lambda row: str(row[0])))
    return Survey(
        window,
        baseline,
        pd.concat(weekly),
        listing_receipts(listings),
        unobserved,
        thin,
        replies.mention("archive").strip(),
    )


def _why_unobserved(listings: list[Listing], old: Curated) -> str | None:
    top = listings[0]
    if top.outcome == "absent" and old.baseline.get(top.refdes, 0) != 0:
        return f"{top.cause}, though it may have data"
    return next((it.cause for it in listings if it.outcome == "failed"), None)


def _old_row(refdes: str, old: Curated) -> tuple[object, ...]:
    """With no old row, the figure is left empty: unknown, which is not zero."""
    if refdes not in old.baseline_rows:
        return refdes, "", "", None, None, ""
    row, size = old.baseline_rows[refdes], old.baseline[refdes]
    weeks = int(row["weeks_with_data"]) if row["weeks_with_data"].isdecimal() else None
    return refdes, row["first_day"], row["last_day"], weeks, size, row["original_p95_weekly_human"]


def write_baseline(stage: Stage, survey: Survey) -> pd.DataFrame:
    """Replace the baseline, keeping the old one beside this notebook. Gives the rows that moved."""
    old = stage.curated
    kept = {
        table.file: table.encode(frame)
        for table, frame in ((WEEKLY_DELIVERY, survey.weekly), (LISTINGS, survey.listings))
    }
    data = BASELINE.encode(survey.baseline)
    if old.data.get(BASELINE_FILE, data) != data:
        kept[f"replaced-{old.digest[:8]}.csv"] = old.data[BASELINE_FILE]
    write_all(stage.folder / "baseline", kept)
    write_atomic(CONFIG / BASELINE_FILE, data)
    for refdes, cause in survey.unobserved.items():
        effect = "keeps its old row" if old.baseline.get(refdes) is not None else "has no baseline"
        log.warning("%s: could not be observed (%s), and %s", refdes, cause, effect)
    log.info("wrote %s: %d instruments", BASELINE_FILE, len(survey.baseline))
    new = Curated.read(CONFIG)
    moves = _moves(old, new, survey.window.weeks[-1])
    write_atomic(stage.folder / SUMMARY, _summarise(stage, survey, moves, old, new).encode())
    return moves


def _moves(old: Curated, new: Curated, week: str) -> pd.DataFrame:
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


def _summarise(
    stage: Stage, survey: Survey, moves: pd.DataFrame, old: Curated, new: Curated
) -> str:
    """Markdown, for the terminal and for the body of a pull request."""
    weeks = survey.window.weeks
    lines = [
        f"Baseline from the weeks labelled {weeks[0]} to {weeks[-1]}: "
        f"{len(moves)} of {len(survey.baseline)} rows changed."
    ]
    if stage.settings.synthetic:
        lines += ["", f"{SYNTHETIC}."]
    if len(moves):
        rows = [list(moves.columns), ["---"] * len(moves.columns), *records(moves)]
        lines += ["", *(f"| {' | '.join(row)} |" for row in rows)]
    for has_row, effect in ((True, "keep their old rows"), (False, "have no baseline yet")):
        named = [
            f"{it} ({why})"
            for it, why in survey.unobserved.items()
            if (new.baseline[it] is not None) == has_row
        ]
        if named:
            lines += ["", f"These could not be observed, and {effect}: {name_some(named, 12)}."]
    lines += ["", survey.unparsed] if survey.unparsed else []
    for has_row, effect in _THIN.items():
        named = [
            f"{it} ({count(weeks, 'week')})"
            for it, weeks in survey.thin.items()
            if bool(new.baseline[it]) == has_row
        ]
        if named:
            lines += [
                "",
                f"These have too few weeks at full capacity, and {effect}: {', '.join(named)}.",
            ]
    if (latest := History(stage.settings.results_dir).latest()) and old.baseline:
        comparison = describe_changes(latest.rescore(old), latest.rescore(new))
        lines += ["", f"The report of {latest.name} would move so:", "", "```", comparison, "```"]
    return "\n".join(lines) + "\n"
