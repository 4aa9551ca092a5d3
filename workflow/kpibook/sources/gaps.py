"""Find what a capture lacks, and say why, and what may mend it.

A capture is held against earlier ones, since sources lose things by accident more than on purpose.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path

from kpibook.config.settings import Options
from kpibook.config.weekly import Key
from kpibook.errors import UserError, count, name_some
from kpibook.model.tables import records
from kpibook.sources.capture import Capture, Earlier, Loss, Removal
from kpibook.sources.faults import Remedy, mention_reply, reply_path
from kpibook.sources.roster import list_stores
from kpibook.weeks import name_weeks

_ACCEPT = "add --accept-removals (accept_removals=true)"
_MOST_LINES = 12
"""The most gaps that a message lists for one piece of advice. The capture has the rest."""


@dataclass(frozen=True)
class Gap:
    text: str
    advice: str = ""
    """The advice is empty if there is nothing to do but run again."""


def list_served(capture: Capture) -> set[str]:
    """A source's instruments: all for the archive, and for the stores those that have one."""
    if capture.source.is_primary:
        return set(capture.instruments)
    stores = list_stores(capture.read_catalog(), capture.departed, capture.instruments)
    return {refdes for refdes, store in stores.items() if store}


def group_causes(capture: Capture) -> dict[tuple[str, Remedy], set[str]]:
    """The instruments that each cause struck."""
    struck: dict[tuple[str, Remedy], set[str]] = defaultdict(set)
    receipts = capture.load(capture.source.answers)
    for row in records(receipts[receipts.cause != ""]):
        struck[row.cause, Remedy(row.mend or Remedy.RERUN)].add(row.refDes)
    for loss in (*capture.losses, *capture.two_readings):
        if not loss.accepted:
            struck[f"{loss.cause}, for {name_weeks(loss.weeks)}", loss.mend].add(loss.refdes)
    unnamed = set(receipts.refDes[receipts.outcome == "no_store"])
    for refdes, cause in _list_removed(capture, accepted=False):
        if refdes in unnamed:
            struck["the catalog no longer names a store", Remedy.CHECK_CATALOG].add(refdes)
        else:
            struck[cause, Remedy.ACCEPT].add(refdes)
    return struck


def list_gaps(capture: Capture, instruments: Collection[str]) -> list[Gap]:
    """A gap for each cause, which names those of these instruments that it struck."""
    reply, gaps = reply_path(capture.folder.parent.parent, capture.source.name), []
    for (cause, mend), everyone in sorted(group_causes(capture).items()):
        advice = "" if mend == Remedy.RERUN else mend.advice
        if mend in (Remedy.SEND_REPLY, Remedy.TELL_MAINTAINERS) and reply.exists():
            advice = f"{mention_reply(reply)} {advice}"
        if names := name_some(sorted(everyone.intersection(instruments)), 12):
            gaps.append(Gap(f"{capture.source}, {cause}: {names}", advice))
    return gaps


def list_accepted(capture: Capture) -> list[str]:
    """A line for each thing that --accept-removals let through."""
    lines = [f"{refdes} has left" for refdes in capture.dropped]
    lines += [f"{loss.refdes}: {loss.cause}" for loss in capture.losses if loss.accepted]
    return lines + [f"{refdes}: {cause}" for refdes, cause in _list_removed(capture, accepted=True)]


def _list_removed(capture: Capture, accepted: bool) -> Iterator[tuple[str, str]]:
    chosen = (removal for removal in capture.removals if removal.accepted == accepted)
    for refdes, removals in groupby(chosen, lambda removal: removal.refdes):
        yield refdes, describe_removals(capture, list(removals))


def describe_removals(capture: Capture, removals: list[Removal]) -> str:
    before = capture.source.format_amount(sum(removal.before for removal in removals))
    after = capture.source.format_amount(sum(removal.after for removal in removals))
    weeks = name_weeks([removal.week for removal in removals])
    reports = " and ".join(sorted({removal.seen_in for removal in removals}))
    return f"{after} in {weeks}, where the report of {reports} had {before}"


def describe_gaps(opening: str, gaps: Sequence[Gap], closing: str) -> str:
    lines = [opening]
    for advice in sorted({gap.advice for gap in gaps}, reverse=True):
        texts = [f"  {gap.text}" for gap in gaps if gap.advice == advice]
        more = [f"  ... and {len(texts) - _MOST_LINES} more"] if texts[_MOST_LINES:] else []
        lines += [*texts[:_MOST_LINES], *more, *([f"    {advice}"] if advice else [])]
    return "\n".join([*lines, closing])


def find_removals(
    capture: Capture, earlier: Sequence[Earlier], known: set[Key], options: Options
) -> tuple[list[Removal], list[Loss]]:
    """Hold each of the `known` weeks against the latest earlier capture that observed it."""
    unjudged, removals, weigh = set(known), [], capture.source.method.weigh
    amounts = weigh(capture, options) if earlier else {}
    for before in earlier:
        noted = {removal.key: removal for removal in before.capture.removals}
        shared = unjudged & (before.capture.list_observed() | noted.keys())
        held = weigh(before.capture, options) if shared else {}
        for key in shared & held.keys():
            unjudged.remove(key)
            after, old = amounts[key], noted.get(key)
            # One that nobody accepted still stands for what was there before it. One that
            # was accepted stays on record for as long as the data stay away.
            if old is None or (old.accepted and 2 * after < held[key]):
                place = {"refdes": key[0], "week": key[1], "seen_in": before.report}
                old = Removal(**place, before=held[key], after=after, seen_at=before.seen_at)  # type: ignore[arg-type]
            if 2 * after < old.before:
                removals.append(old.model_copy(update={"after": after}))
    removals.sort(key=lambda removal: removal.key)
    empty = {key for key in unjudged if amounts.get(key) == 0}
    return removals, _find_sequels(capture, removals, empty) if capture.source.is_primary else []


def _find_sequels(capture: Capture, removals: list[Removal], empty: set[Key]) -> list[Loss]:
    """Newer weeks that are empty too. A folder that went took them along, unseen."""
    losses = []
    for removal in removals:
        later = [(removal.refdes, week) for week in capture.weeks if week > removal.week]
        weeks = [week for _, week in takewhile(empty.__contains__, later)]
        if weeks and not (removal.after or removal.accepted):
            cause = "no files follow those that have gone"
            losses.append(Loss(refdes=removal.refdes, weeks=weeks, cause=cause, mend=Remedy.ACCEPT))
    return losses


def holds_all_of(new: Capture, old: Capture) -> bool:
    """Whether the old capture can go. No setting has a say in that."""
    keys = old.list_keys()
    if not (old.has_receipts and keys <= new.list_keys() and new.unread() & keys <= old.unread()):
        return False
    then, now = map(new.source.method.itemise, (old, new))
    return then.empty or bool((now.reindex(then.index, fill_value=-1) >= then).all())


def find_unplaced(
    table: Path, instruments: Collection[str], baseline: Collection[str], is_accepted: bool
) -> list[str]:
    """The baseline's instruments that a placed table lacks. Unless accepted, that stops the run."""
    lacking = sorted(set(baseline) - set(instruments))
    if lacking and not is_accepted:
        raise UserError(
            f"{table} lacks {count(len(lacking), 'instrument')} of the baseline: "
            f"{name_some(lacking, 40)}. Add the rows. If they are meant to be gone, {_ACCEPT}."
        )
    return lacking
