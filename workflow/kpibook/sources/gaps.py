"""Say what a capture could not observe, why, and whether running again can mend it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

from kpibook.errors import name_some
from kpibook.model.tables import records
from kpibook.sources.capture import Capture, Removal
from kpibook.sources.faults import Remedy, mention_reply, reply_path
from kpibook.weeks import name_weeks

_MOST_LINES = 12
"""The most gaps that a message lists for one piece of advice. The capture has the rest."""


@dataclass(frozen=True)
class Gap:
    text: str
    advice: str = ""
    """The advice is empty if there is nothing to do but run again."""
    may_pass: bool = False


def list_gaps(capture: Capture, instruments: Collection[str]) -> list[Gap]:
    """A gap for each cause, which names those of these instruments that it struck."""
    struck: dict[tuple[str, Remedy], set[str]] = defaultdict(set)
    receipts = capture.load(capture.source.answers)
    for row in records(receipts[receipts.cause != ""]):
        struck[row.cause, Remedy(row.mend or Remedy.RERUN)].add(row.refDes)
    for loss in (loss for loss in (*capture.losses, *capture.two_readings) if not loss.accepted):
        cause = f"{loss.cause}, for {name_weeks(loss.weeks)}"
        struck[cause, loss.mend].add(loss.refdes)
    removed: dict[str, list[Removal]] = defaultdict(list)
    for removal in (removal for removal in capture.removals if not removal.accepted):
        removed[removal.refdes].append(removal)
    unnamed = set(receipts.refDes[receipts.outcome == "no_store"])
    for refdes, removals in removed.items():
        if refdes in unnamed:
            struck["the catalog no longer names a store", Remedy.CHECK_CATALOG].add(refdes)
        else:
            struck[describe_removals(capture, removals), Remedy.ACCEPT].add(refdes)
    return [
        Gap(
            f"{capture.source}, {cause}: {name_some(names, 12)}",
            _advise(capture, mend),
            mend.may_pass,
        )
        for (cause, mend), everyone in sorted(struck.items())
        if (names := sorted(everyone.intersection(instruments)))
    ]


def list_accepted(capture: Capture) -> list[str]:
    """A line for each thing that --accept-removals let through."""
    lines = [f"{refdes} has left" for refdes in capture.dropped]
    lines += [f"{loss.refdes}: {loss.cause}" for loss in capture.losses if loss.accepted]
    for refdes, removals in groupby(
        (removal for removal in capture.removals if removal.accepted),
        lambda removal: removal.refdes,
    ):
        lines.append(f"{refdes}: {describe_removals(capture, list(removals))}")
    return lines


def describe_removals(capture: Capture, removals: list[Removal]) -> str:
    spell = capture.source.format_amount
    before, after = (
        sum(removal.before for removal in removals),
        sum(removal.after for removal in removals),
    )
    reports = " and ".join(sorted({removal.seen_in for removal in removals}))
    return (
        f"{spell(after)} in {name_weeks([removal.week for removal in removals])}, "
        f"where the report of {reports} had {spell(before)}"
    )


def _advise(capture: Capture, mend: Remedy) -> str:
    reply = reply_path(capture.folder.parent.parent, capture.source.name)
    has_reply = mend in (Remedy.SEND_REPLY, Remedy.TELL_MAINTAINERS) and reply.exists()
    advice = "" if mend == Remedy.RERUN else mend.advice
    return f"{mention_reply(reply)} {advice}" if has_reply else advice


def describe_gaps(opening: str, gaps: Sequence[Gap], again: str, otherwise: str) -> str:
    """The gaps as a message. `again` says how to rerun, and `otherwise` what accepting does."""
    lines = [opening]
    for advice in sorted({gap.advice for gap in gaps}, reverse=True):
        texts = [f"  {gap.text}" for gap in gaps if gap.advice == advice]
        more = [f"  ... and {len(texts) - _MOST_LINES} more"] if texts[_MOST_LINES:] else []
        lines += [*texts[:_MOST_LINES], *more, *([f"    {advice}"] if advice else [])]
    accept = f"add --allow-incomplete (allow_incomplete=true) to {otherwise}."
    may_pass = any(gap.may_pass for gap in gaps)
    closing = f"{again} to fetch only what failed, or {accept}" if may_pass else f"Or {accept}"
    return "\n".join([*lines, closing])
