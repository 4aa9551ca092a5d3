"""Get the most out of a read that partly failed: try once more, and keep what was known before."""

from dataclasses import replace
from pathlib import Path

from kpibook.config.curated import Curated
from kpibook.errors import UserError
from kpibook.files import staging
from kpibook.model.tables import Frames, encode_frames
from kpibook.progress import log
from kpibook.sources.capture import UNFINISHED, Capture, Loss, Reading
from kpibook.sources.gaps import group_causes, list_served


def read_twice(reading: Reading, scratch: Path) -> Frames:
    """Read a source, and then what failed once more. A resumed read is itself a second try."""
    capture = reading.capture
    receipts: Frames = capture.source.method.read(reading)
    if reading.base or not (capture.gaps or capture.losses):
        return receipts
    log.info("%s: trying what failed once more", capture.source)
    with staging(scratch / "first-try") as folder:
        first = capture.model_copy().commit(folder, encode_frames(receipts))
        try:
            receipts = capture.source.method.read(replace(reading, base=first))
        except UserError:  # Nothing answered this time, so the first try stands.
            log.warning("%s: the second try had no answer", capture.source)
    return receipts


def list_worse(new: Capture, old: Capture | None, curated: Curated) -> set[str]:
    """The instruments for which a new capture lacks a week that the old one observed."""
    if old is None or not old.has_receipts:
        return set()
    worse = {refdes for refdes, _ in new.unobserved(curated) & old.list_known(curated)}
    return worse and worse & list_served(old)


def keep_observed(reading: Reading, new: Capture, old: Capture | None, scratch: Path) -> Capture:
    """The new capture, but with the old receipts of each instrument that it observed less of.

    A period takes a date's current revision, so a gap there would displace a measured score.
    The read as it came is put beside the capture, with the suffix `UNFINISHED`.
    """
    if old is None or not (worse := list_worse(new, old, reading.curated)):
        return new
    source, files, weeks = new.source, new.read_files(), set(new.weeks)
    new.model_copy().commit(scratch, files, UNFINISHED)
    tables = {table: new.load(table) for table in (source.answers, *source.receipts, *source.memos)}
    sound = {table: rows[~rows.refDes.isin(worse)] for table, rows in tables.items()}
    receipts = replace(reading, base=old).merge(sound, lambda rows: rows.refDes.isin(worse))
    kept = new.model_copy(update={"gaps": {}, "absent": [], "losses": [], "removals": []})
    for capture, names in ((new, set(new.instruments) - worse), (old, worse)):
        for refdes in sorted(names & capture.gaps.keys()):
            if shared := sorted(weeks.intersection(capture.gaps[refdes])):
                kept.gaps[refdes] = shared
        kept.absent += [refdes for refdes in capture.absent if refdes in names]
        kept.removals += [r for r in capture.removals if r.refdes in names and r.week in weeks]
        kept.losses += [
            loss.model_copy(update={"weeks": shared})
            for loss in capture.losses
            if loss.refdes in names and (shared := sorted(weeks.intersection(loss.weeks)))
        ]
    if added := sorted(weeks - set(old.weeks)):  # The old receipts cannot speak for these.
        kept.losses += [
            Loss(refdes=refdes, weeks=added, cause=cause, mend=mend)
            for (cause, mend), names in group_causes(new).items()
            for refdes in sorted(names & worse)
        ]
    kept.removals.sort(key=lambda removal: removal.key)
    kept.captured_at, kept.attempts = old.captured_at, old.attempts + 1
    kept.synthetic |= old.synthetic
    kept = kept.commit(scratch, files | encode_frames(receipts) | old.read_notebooks())
    return Capture.read(kept.folder) or kept  # A copy would keep what `new` has cached.
