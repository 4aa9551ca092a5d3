"""Hold a capture against earlier ones: sources lose things by accident more than on purpose."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import pandas as pd

from kpibook.captures.capture import TABLES, Capture, Loss, Removal
from kpibook.captures.earlier import Earlier
from kpibook.config.weekly import Key, parse_delivery
from kpibook.metrics import GROSS_RANGE
from kpibook.scoring import delivery, science
from kpibook.sources.faults import Mend
from kpibook.sources.listing import size_range
from kpibook.tables import FILES, FLAGS, Table
from kpibook.weeks import week_of

Amounts = dict[Key, int]
"""By instrument and week: the bytes that count, or the gross-range flags that are present."""


def _main_table(capture: Capture) -> Table:
    return FILES if capture.source == "archive" else FLAGS


def _list_observed(capture: Capture) -> set[Key]:
    accepted = {it.key for it in capture.removals if it.accepted}  # Its folder may be 404.
    return capture.list_keys() - capture.unread() | accepted


def _weigh(
    capture: Capture, ignore: Sequence[str], receipts: pd.DataFrame | None = None
) -> Amounts:
    """By today's rules and settings, so that old and new are measured alike."""
    if not capture.has_receipts:
        path = capture.folder / TABLES["archive"]
        sizes = parse_delivery(path.read_bytes(), str(path))
        return {key: size for key, size in sizes.items() if size is not None}
    receipts = _main_table(capture).read(capture.folder) if receipts is None else receipts
    if capture.source == "archive" and capture.window:
        days = delivery.sum_days(delivery.classify_files(receipts, capture.window, ignore))
        amounts = days.delivered_bytes
    else:
        days = receipts[receipts.test == GROSS_RANGE]
        amounts = science.count_present(days)
    totals = amounts.groupby([days.refDes, days.day.map(week_of)]).sum()
    return dict.fromkeys(capture.list_keys(), 0) | dict(
        zip(totals.index, map(int, totals), strict=True)
    )


@dataclass
class Comparison:
    """A new capture, with its file or flag receipts, beside those that came before it."""

    capture: Capture
    receipts: pd.DataFrame
    earlier: Sequence[Earlier]

    def _list_peers(self) -> Iterator[Earlier]:
        return (it for it in self.earlier if it.capture.source == self.capture.source)

    def find_removals(
        self, known: set[Key], ignore: Sequence[str]
    ) -> tuple[list[Removal], list[Loss]]:
        """Hold each of the `known` weeks against the latest capture that observed it."""
        unjudged, removals = set(known), []
        amounts = _weigh(self.capture, ignore, self.receipts) if any(self._list_peers()) else {}
        for it in self._list_peers():
            noted = {removal.key: removal for removal in it.capture.removals}
            shared = unjudged & (_list_observed(it.capture) | noted.keys())
            held = _weigh(it.capture, ignore) if shared else {}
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
        return removals, self._find_sequels(removals, empty)

    def _find_sequels(self, removals: list[Removal], empty: set[Key]) -> list[Loss]:
        """Newer weeks that are empty too. A folder that went took them along, unseen."""
        losses = []
        for it in removals if self.capture.source == "archive" else ():
            later = [(it.refdes, week) for week in self.capture.weeks if week > it.week]
            weeks = [week for _, week in takewhile(empty.__contains__, later)]
            if weeks and not (it.after or it.accepted):
                cause = "no files follow those that have gone"
                losses.append(Loss(refdes=it.refdes, weeks=weeks, cause=cause, mend=Mend.ACCEPT))
        return losses

    def find_once_written(self, unwritten: Mapping[tuple[str, str], list[str]]) -> list[Loss]:
        """A variable that lacks its leading chunks was not added late if it was seen there before.

        `unwritten` has the weeks that needed such chunks, by refDes and parameter.
        """
        unjudged = {(r, week, name) for (r, name), weeks in unwritten.items() for week in weeks}
        now, lost = _count_by_parameter(self.receipts) if unjudged else {}, defaultdict(list)
        for it in self._list_peers() if unjudged else ():
            observed = _list_observed(it.capture)
            shared = {key for key in unjudged if key[:2] in observed}
            then = _count_by_parameter(FLAGS.read(it.capture.folder)) if shared else {}
            unjudged -= shared
            for key in sorted(shared & then.keys()):
                if any(map(int.__lt__, now.get(key, (0, 0)), then[key])):
                    lost[key[0], key[2], it.report].append(key[1])
        cause = "the first chunks of the flags of {} have gone since the report of {}"
        return [
            Loss(refdes=refdes, weeks=weeks, cause=cause.format(*about), mend=Mend.ACCEPT)
            for (refdes, *about), weeks in lost.items()
        ]

    def holds_all_of(self, old: Capture) -> bool:
        """Whether the old capture can go. No setting has a say in that."""
        keys, new = old.list_keys(), self.capture
        if not (
            old.has_receipts and keys <= new.list_keys() and new.unread() & keys <= old.unread()
        ):
            return False
        then, now = (_itemise(it) for it in (_main_table(old).read(old.folder), self.receipts))
        return all(now.get(item, -1) >= amount for item, amount in then.items())


def _count_by_parameter(flags: pd.DataFrame) -> dict[tuple[str, str, str], tuple[int, int]]:
    """By refDes, week and parameter: its gross-range flags, and those that are its own digits."""
    days = flags[flags.test == GROSS_RANGE]
    total = science.count_present(days) + days.flag_9
    both = pd.DataFrame({"total": total, "own": total - days.from_results})
    sums = both.groupby([days.refDes, days.day.map(week_of), days.parameter]).sum()
    return {key: (int(total), int(own)) for key, total, own in sums.itertuples()}


def _itemise(receipts: pd.DataFrame) -> dict[tuple[str, ...], int]:
    """Each file's size, or each day's flags present by parameter and test."""
    if "size" in receipts:
        names, amounts = ["refDes", "name"], [size_range(it)[0] for it in receipts["size"]]
    else:
        names, amounts = FLAGS.columns[:4], science.count_present(receipts).tolist()
    items: dict[tuple[str, ...], int] = {}
    for item, amount in zip(
        zip(*(receipts[it].tolist() for it in names), strict=True), amounts, strict=True
    ):
        items[item] = max(items.get(item, 0), amount)
    return items
