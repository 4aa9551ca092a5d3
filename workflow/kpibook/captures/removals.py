"""Hold a capture against earlier ones: sources lose things by accident more than on purpose."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from kpibook.captures.capture import SOURCES, TABLES, Capture, Removal, list_superseded
from kpibook.config.weekly import Key, parse_delivery
from kpibook.errors import UserError, count, name_some
from kpibook.metrics import GROSS_RANGE
from kpibook.scoring import delivery, science
from kpibook.tables import FILES, FLAGS, Table
from kpibook.weeks import week_of

Amounts = dict[Key, int]
"""By instrument and week: the bytes that count, or the gross-range flags that are present."""

_ACCEPT = "add --accept-removals (accept_removals=true)"


@dataclass(frozen=True)
class Earlier:
    """A capture that a new one is held against."""

    report: str
    capture: Capture

    @property
    def seen_at(self) -> str:
        """A table without receipts tells of the day of its report, whenever it was handed in."""
        return self.capture.captured_at if self.capture.has_receipts else self.report


def list_earlier(report: Path, sealed: Sequence[Earlier]) -> list[Earlier]:
    """The report's own captures and the sealed ones, latest first. In a tie its own lead."""
    own = [Capture.find(report, source) for source in SOURCES]
    for source in SOURCES:
        own += map(Capture.read, sorted(list_superseded(report, source), reverse=True))
    found = [*(Earlier(report.name, it) for it in own if it), *sealed]
    # A science table without receipts has no counts, and names only instruments that had data.
    usable = [it for it in found if it.capture.has_receipts or it.capture.source == "archive"]
    return sorted(usable, key=lambda it: it.seen_at, reverse=True)


@dataclass
class Scales:
    """Measures captures alike, by today's rules and settings, and each only once."""

    ignore: Sequence[str]
    _known: dict[Path, Amounts] = field(default_factory=dict)

    def weigh_receipts(self, capture: Capture, tables: Mapping[Table, pd.DataFrame]) -> Amounts:
        if capture.source == "archive" and capture.window:
            files = delivery.classify_files(tables[FILES], capture.window, self.ignore)
            days = delivery.sum_days(files)
            amounts = days.delivered_bytes
        else:
            days = tables[FLAGS][tables[FLAGS].test == GROSS_RANGE]
            amounts = science.count_present(days)
        totals = amounts.groupby([days.refDes, days.day.map(week_of)]).sum()
        return dict(zip(totals.index, map(int, totals), strict=True))

    def weigh(self, capture: Capture) -> Amounts:
        """Every instrument and week that it has a figure for, whole or not."""
        if capture.folder not in self._known:
            if capture.has_receipts:
                table = FILES if capture.source == "archive" else FLAGS
                found = self.weigh_receipts(capture, {table: table.read(capture.folder)})
                amounts = dict.fromkeys(_list_keys(capture), 0) | found
            else:
                path = capture.folder / TABLES["archive"]
                sizes = parse_delivery(path.read_bytes(), str(path))
                amounts = {key: size for key, size in sizes.items() if size is not None}
            self._known[capture.folder] = amounts
        return self._known[capture.folder]


def _list_keys(capture: Capture) -> set[Key]:
    return {(refdes, week) for refdes in capture.instruments for week in capture.weeks}


def find_removals(
    capture: Capture, amounts: Amounts, earlier: Sequence[Earlier], scales: Scales
) -> list[Removal]:
    """Each week is held against the latest capture that observed it."""
    unjudged, removals = _list_keys(capture) - capture.unread(), []
    for it in (it for it in earlier if it.capture.source == capture.source):
        old = it.capture
        # A removal that nobody accepted still stands for what was there before it.
        for removal in old.removals:
            if removal.key in unjudged and not removal.accepted:
                unjudged.remove(removal.key)
                removals.append(removal.model_copy(update={"after": amounts.get(removal.key, 0)}))
        if shared := unjudged & _list_keys(old) - old.unread():
            held, accepted = scales.weigh(old), {it.key: it for it in old.removals if it.accepted}
            for key in shared & held.keys():
                unjudged.remove(key)
                before, after = held[key], amounts.get(key, 0)
                if 2 * after < before:
                    seen = {"seen_in": it.report, "seen_at": it.seen_at}
                    removals.append(
                        Removal(refdes=key[0], week=key[1], before=before, after=after, **seen)  # type: ignore[arg-type]
                    )
                elif key in accepted:  # It stays on record for as long as the data stay away.
                    removals.append(accepted[key].model_copy(update={"after": after}))
    return sorted((it for it in removals if 2 * it.after < it.before), key=lambda it: it.key)


def holds_all_of(new: Capture, amounts: Amounts, old: Capture, scales: Scales) -> bool:
    """Whether the old capture can go, since the new has as much of every instrument and week."""
    return (
        old.has_receipts
        and _list_keys(old) <= _list_keys(new)
        and new.unread() & _list_keys(old) <= old.unread()
        and all(amounts.get(key, 0) >= amount for key, amount in scales.weigh(old).items())
    )


def find_dropped(
    instruments: Collection[str], earlier: Sequence[Earlier], is_accepted: bool
) -> list[str]:
    """The instruments that the catalog has lost. Unless that is accepted, it stops the run."""
    if not earlier:
        return []
    dropped = sorted(set(earlier[0].capture.instruments) - set(instruments))
    if dropped and not is_accepted:
        raise UserError(
            f"The catalog has lost {count(len(dropped), 'instrument')} since the report of "
            f"{earlier[0].report}: {name_some(dropped, 40)}. Nothing was read. If that is a slip, "
            f"ask the catalog's keepers, or set `sites` to a good copy. If it is meant, {_ACCEPT}."
        )
    return dropped


def find_unplaced(
    table: Path, instruments: Collection[str], baseline: Collection[str], is_accepted: bool
) -> list[str]:
    """The same for the instruments of the baseline that a placed delivery table lacks."""
    lacking = sorted(set(baseline) - set(instruments))
    if lacking and not is_accepted:
        raise UserError(
            f"{table} lacks {count(len(lacking), 'instrument')} of the baseline: "
            f"{name_some(lacking, 40)}. Add the rows. If they are meant to be gone, {_ACCEPT}."
        )
    return lacking
