"""The stores' receipts: how they are made, weighed and turned into tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import pandas as pd

from kpibook.config.curated import Curated
from kpibook.config.settings import Options
from kpibook.config.weekly import Key, parse_science
from kpibook.errors import name_some
from kpibook.model import tables
from kpibook.model.metrics import GROSS_RANGE, REASONS
from kpibook.model.tables import FLAGS, OUTLINES, RECORDS, STORES, WEEKLY_SCIENCE, Frames, records
from kpibook.progress import log
from kpibook.scoring import science
from kpibook.scoring.delivery import total_weeks
from kpibook.sources.capture import Capture, Loss, Reading
from kpibook.sources.faults import Remedy
from kpibook.weeks import week_of


def read(reading: Reading) -> Frames:
    from kpibook.sources.zarr.origin import MISSING, MISSING_OR_DENIED
    from kpibook.sources.zarr.scan import scan_stores

    capture, base = reading.capture, reading.base
    stores, window = reading.roster.stores, reading.window
    if base and base.window:
        stores = {refdes: stores[refdes] for refdes, _ in sorted(base.unread())}
        window = base.window
    kept = filter(None, [base, *(before.capture for before in reading.earlier)])
    known = next((other.load(OUTLINES) for other in kept if other.holds(OUTLINES)), None)
    scan = scan_stores(stores, window, reading.settings, reading.threads, reading.replies, known)
    missing = scan.stores.refDes[scan.stores.cause.isin([MISSING, MISSING_OR_DENIED])]
    is_awaited = scan.stores.refDes.isin(list(filter(reading.roster.awaits_store, missing)))
    scan.stores.loc[is_awaited, ["outcome", "cause", "mend"]] = ["store_behind", "", ""]
    new = {STORES: scan.stores, RECORDS: scan.records, FLAGS: scan.flags, OUTLINES: scan.outlines}
    merged = reading.merge(new, lambda old: ~old.refDes.isin(list(stores)))
    failed = merged[STORES].refDes[merged[STORES].outcome == "unobserved"]
    capture.window, capture.gaps = window, {refdes: list(window.weeks) for refdes in failed}
    capture.losses = [
        *_list_losses(scan.lost),
        *_find_once_written(reading, merged[FLAGS], scan.unwritten),
        *(loss for loss in (base.losses if base else ()) if loss.refdes not in stores),
    ]
    return merged


def _list_losses(lost: Mapping[tuple[str, str], list[str]]) -> Iterator[Loss]:
    for refdes in sorted({refdes for refdes, _ in lost}):
        keys = sorted(key for owner, key in lost if owner == refdes)
        weeks = sorted({week for key in keys for week in lost[refdes, key]})
        cause = f"chunks are missing ({name_some(keys, 3)})"
        yield Loss(refdes=refdes, weeks=weeks, cause=cause, mend=Remedy.TELL_KEEPERS)


def _find_once_written(
    reading: Reading, flags: pd.DataFrame, unwritten: Mapping[tuple[str, str], list[str]]
) -> Iterator[Loss]:
    """A variable that lacks its leading chunks was not added late if it was seen there before.

    `unwritten` has the weeks that needed such chunks, by refDes and parameter.
    """
    unjudged = {(r, week, name) for (r, name), weeks in unwritten.items() for week in weeks}
    now, lost = _count_by_parameter(flags) if unjudged else {}, defaultdict(list)
    for before in reading.earlier if unjudged else ():
        observed = before.capture.list_observed()
        shared = {key for key in unjudged if key[:2] in observed}
        then = _count_by_parameter(before.capture.load(FLAGS)) if shared else {}
        unjudged -= shared
        for key in sorted(shared & then.keys()):
            if any(map(int.__lt__, now.get(key, (0, 0)), then[key])):
                lost[key[0], key[2], before.report].append(key[1])
    accepted = reading.settings.accept_removals
    for (refdes, name, report), weeks in lost.items():
        cause = f"the first chunks of the flags of {name} have gone since the report of {report}"
        yield Loss(refdes=refdes, weeks=weeks, cause=cause, mend=Remedy.ACCEPT, accepted=accepted)


def _count_by_parameter(flags: pd.DataFrame) -> dict[tuple[str, str, str], tuple[int, int]]:
    """Each parameter's gross-range flags by week, and how many of them are its own digits."""
    days = flags[flags.test == GROSS_RANGE]
    total = science.count_present(days) + days.flag_9
    both = pd.DataFrame({"total": total, "own": total - days.from_results})
    sums = both.groupby([days.refDes, days.day.map(week_of), days.parameter]).sum()
    return {key: (int(total), int(own)) for key, total, own in sums.itertuples()}


def find_two_readings(capture: Capture) -> Iterator[Loss]:
    text = "its digits have two readings: C2 is {} as labelled, or {} in the other order"
    readings = science.read_both_ways(science.sum_flag_weeks(load_flags(capture)))
    for (refdes, week), scores in readings.items():
        cause = text.format(*("blank" if score is None else score for score in scores))
        yield Loss(refdes=refdes, weeks=[week], cause=cause, mend=Remedy.TELL_KEEPERS)


def load_flags(capture: Capture | None) -> pd.DataFrame:
    """The counts of each flag by instrument, day, parameter and test, in the capture's weeks."""
    if capture is None:
        return FLAGS.frame()
    flags = capture.load(FLAGS)
    days = [day for day in flags.day.unique() if week_of(day) in capture.weeks]
    return flags[flags.day.isin(days)]


def score_weeks(
    capture: Capture | None, weekly_flags: pd.DataFrame, decompose: bool
) -> pd.DataFrame:
    """C2 by instrument and week: left out where data were lost, and as given in a placed table."""
    if capture and not capture.has_receipts:
        given = parse_science(capture.read_weekly(), WEEKLY_SCIENCE.file)
        return WEEKLY_SCIENCE.frame((*key, *scores) for key, scores in given.items())
    sound = science.drop_weeks(weekly_flags, capture.withheld() if capture else {})
    scores = science.score_weeks(sound)
    plain = scores[scores.pct_science.notna()].drop(columns="pct_climatology")
    return scores if decompose else plain


def derive(capture: Capture, curated: Curated, options: Options) -> Frames:
    flags = science.sum_flag_weeks(load_flags(capture))
    scores = score_weeks(capture, flags, options.decompose)
    return {WEEKLY_SCIENCE: scores, tables.WEEKLY_FLAGS: flags}


def weigh(capture: Capture, options: Options) -> dict[Key, int]:
    """The gross-range flags that are present."""
    flags = capture.load(FLAGS)
    days = flags[flags.test == GROSS_RANGE]
    return dict.fromkeys(capture.list_keys(), 0) | total_weeks(days, science.count_present(days))


def itemise(capture: Capture) -> "pd.Series[int]":
    flags = capture.load(FLAGS).set_index(FLAGS.columns[:4])
    return pd.Series(science.count_present(flags), dtype="int64")


def log_skipped(capture: Capture, scores: pd.DataFrame) -> None:
    """Say in `pipeline.log` what was left out, and why."""
    scored, weeks = scores.groupby("refDes").pct_science.count(), len(capture.weeks)
    for row in records(capture.load(STORES)):
        if row.outcome == "store_behind":
            log.info("%s: skipped (it is new, and its store does not exist yet)", row.refDes)
        elif row.outcome != "read":
            say = log.warning if row.cause else log.info
            say("%s: skipped (%s)", row.refDes, row.cause or REASONS[row.outcome])
        elif row.damage:
            log.warning("%s: the store is damaged (%s)", row.refDes, row.damage)
        if row.outcome == "read" and (blank := weeks - scored.get(row.refDes, 0)):
            log.warning("%s: no score in %d of %d weeks", row.refDes, blank, weeks)
