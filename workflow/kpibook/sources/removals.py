"""Hold a capture against earlier ones: sources lose things by accident more than on purpose."""

from collections.abc import Sequence
from itertools import takewhile

from kpibook.config.settings import Options
from kpibook.config.weekly import Key
from kpibook.sources.capture import Capture, Earlier, Loss, Removal
from kpibook.sources.faults import Remedy


def find_removals(
    capture: Capture, earlier: Sequence[Earlier], known: set[Key], options: Options
) -> tuple[list[Removal], list[Loss]]:
    """Hold each of the `known` weeks against the latest earlier capture that observed it."""
    unjudged, removals, weigh = set(known), [], capture.source.method.weigh
    amounts = weigh(capture, options) if earlier else {}
    for it in earlier:
        noted = {removal.key: removal for removal in it.capture.removals}
        shared = unjudged & (it.capture.list_observed() | noted.keys())
        held = weigh(it.capture, options) if shared else {}
        for key in shared & held.keys():
            unjudged.remove(key)
            after, old = amounts[key], noted.get(key)
            # One that nobody accepted still stands for what was there before it. One that
            # was accepted stays on record for as long as the data stay away.
            if old is None or (old.accepted and 2 * after < held[key]):
                place = {"refdes": key[0], "week": key[1], "seen_in": it.report}
                old = Removal(**place, before=held[key], after=after, seen_at=it.seen_at)  # type: ignore[arg-type]
            if 2 * after < old.before:
                removals.append(old.model_copy(update={"after": after}))
    removals.sort(key=lambda removal: removal.key)
    empty = {key for key in unjudged if amounts.get(key) == 0}
    return removals, _find_sequels(capture, removals, empty) if capture.source.is_primary else []


def _find_sequels(capture: Capture, removals: list[Removal], empty: set[Key]) -> list[Loss]:
    """Newer weeks that are empty too. A folder that went took them along, unseen."""
    losses = []
    for it in removals:
        later = [(it.refdes, week) for week in capture.weeks if week > it.week]
        weeks = [week for _, week in takewhile(empty.__contains__, later)]
        if weeks and not (it.after or it.accepted):
            cause = "no files follow those that have gone"
            losses.append(Loss(refdes=it.refdes, weeks=weeks, cause=cause, mend=Remedy.ACCEPT))
    return losses


def holds_all_of(new: Capture, old: Capture) -> bool:
    """Whether the old capture can go. No setting has a say in that."""
    keys = old.list_keys()
    if not (old.has_receipts and keys <= new.list_keys() and new.unread() & keys <= old.unread()):
        return False
    then, now = map(new.source.method.itemise, (old, new))
    return then.empty or bool((now.reindex(then.index, fill_value=-1) >= then).all())
