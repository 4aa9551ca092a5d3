"""The instruments that a read covers: the catalog's, and those that have left it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from kpibook.config.catalog import Catalog
from kpibook.config.curated import Curated
from kpibook.config.rows import EXCLUDE
from kpibook.model.instruments import delivers_elsewhere
from kpibook.model.metrics import C3, DELIVERY, KINDS, METRICS
from kpibook.model.tables import STORES, records
from kpibook.sources import ZARR
from kpibook.sources.capture import Capture, Departure, Earlier
from kpibook.weeks import Window


@dataclass(frozen=True)
class Roster:
    catalog: Catalog
    captured_at: str | None
    fault: str
    """Why today's catalog could not be used, if an earlier one stands in for it."""
    stores: dict[str, str | None]
    """Each instrument to read, with its store."""
    departed: dict[str, Departure]
    dropped: list[str]
    """The instruments whose going the user has accepted, and which are no longer read."""
    window: Window
    curated: Curated
    earlier: Sequence[Capture]
    """The date's own captures, and those of the reports before it."""

    def find_first_day(self, refdes: str) -> date:
        """The day from which earlier reports or the baseline have an instrument.

        It is `date.max` if they know nothing of it, and `date.min` if it may always have been
        there. A new one still needs the archive's word.
        """
        held = [capture for capture in self.earlier if capture.source.is_primary]
        days = [
            capture.arrivals.get(refdes, Window.of(capture.weeks).first_day) or date.max
            for capture in held
            if refdes in capture.instruments
        ]
        baseline_day = _read_first_day(self.curated, refdes)
        terms = self.curated.terms(refdes, self.window.weeks[-1])
        # Whoever typed in a score or a capacity took it to be there, unless a report says not.
        is_typed = any(isinstance(terms.override(name), float) for name in KINDS[DELIVERY])
        is_assumed = not baseline_day and (is_typed or terms.expected(C3) != 0)
        is_seen_new = any(refdes not in old.instruments or refdes in old.arrivals for old in held)
        if delivers_elsewhere(refdes) or (is_assumed and not is_seen_new):
            return date.min
        return min([*days, baseline_day or date.max])

    def awaits_store(self, refdes: str) -> bool:
        """Whether an instrument is new, and no earlier report has found its store."""
        outcomes = {
            row.outcome
            for capture in self.earlier
            if capture.source is ZARR
            for row in records(capture.load(STORES))
            if row.refDes == refdes
        }
        if outcomes & {"read", "no_qartod"}:
            return False
        is_unlisted = any(
            refdes not in old.instruments for old in self.earlier if old.source.is_primary
        )
        # Before the first baseline, nothing tells a new instrument from a misspelt store.
        is_recent = self.curated.baseline and self.find_first_day(refdes) > self.window.first_day
        return bool(is_unlisted or is_recent or "store_behind" in outcomes)


def _read_first_day(curated: Curated, refdes: str) -> date | None:
    with suppress(KeyError, ValueError):
        return date.fromisoformat(curated.baseline_rows[refdes]["first_day"])
    return None


def is_ended(curated: Curated, refdes: str, weeks: Iterable[str]) -> bool:
    """Whether an instrument is excluded from every metric in all of these weeks."""
    terms = (curated.terms(refdes, week) for week in weeks)
    return all(each.override(metric) == EXCLUDE for each in terms for metric in METRICS)


def list_stores(
    catalog: Catalog, departed: Mapping[str, Departure], kept: Iterable[str]
) -> dict[str, str | None]:
    """The store of each instrument in the catalog, and of those departed ones that are `kept`."""
    stores = {refdes: departed[refdes].store for refdes in kept if refdes in departed}
    return dict(sorted((catalog.stores | stores).items()))


def find_departed(
    report: str, stores: Mapping[str, object], nearby: Sequence[Earlier], is_accepted: bool
) -> tuple[dict[str, Departure], list[str]]:
    """The instruments that the catalog has lost, and those of them that are dropped.

    Accepting removals drops only those that no report has yet carried on with.
    """
    departed: dict[str, Departure] = {}
    carried, dropped = set[str](), set[str]()
    for before in sorted(nearby, key=lambda old: old.report):
        capture = before.capture
        dropped.update(capture.dropped if before.report == report else ())
        if capture.source.is_primary:
            named = capture.read_catalog().stores if capture.has_receipts else {}
            day = Window.of(capture.weeks).stop_day
            for refdes in set(capture.instruments) - stores.keys():
                departed[refdes] = Departure(store=named.get(refdes), listed_until=day)
            departed |= capture.departed
            carried |= capture.departed.keys()
    dropped = (dropped | (departed.keys() - carried if is_accepted else set())) - stores.keys()
    names = sorted(departed.keys() - stores.keys() - dropped)
    return {refdes: departed[refdes] for refdes in names}, sorted(dropped)
