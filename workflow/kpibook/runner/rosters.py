"""Find the instruments that a date's read covers, from the catalog and the reports around it."""

from collections.abc import Callable
from functools import partial

from kpibook.config.catalog import Catalog
from kpibook.errors import UserError, raise_all
from kpibook.runner.inputs import Inputs
from kpibook.sources.capture import Capture, Earlier
from kpibook.sources.faults import Replies
from kpibook.sources.roster import Roster, find_departed, is_ended, list_stores
from kpibook.weeks import Window, timestamp


def _list_nearby(inputs: Inputs) -> list[Earlier]:
    """The date's own captures, and those of the reports just before and just after it."""
    own = [Earlier(inputs.name, capture) for capture in inputs.captures.values()]
    later = inputs.open_reports(sorted(filter(inputs.name.__lt__, inputs.manifest.reports))[:1])
    return [*inputs.previous, *own, *later]


def _find_last_catalog(inputs: Inputs) -> Capture | None:
    """The capture with the newest catalog: the date's own, or the last report's with one."""
    found = [capture for capture in inputs.captures.values() if capture.has_receipts]
    for name in sorted(inputs.manifest.reports, reverse=True):
        if kept := [old.capture for old in inputs.open_reports([name]) if old.capture.has_receipts]:
            found += kept
            break
    return max(found, key=lambda capture: capture.catalog_captured_at or "", default=None)


def find_roster(inputs: Inputs, window: Window, fetch: Callable[[], Catalog]) -> Roster:
    """The instruments that a new read covers. If `fetch` fails, the last catalog stands in."""
    captured_at: str | None = timestamp()
    try:
        catalog, fault = fetch(), ""
    except UserError as error:
        if (last := _find_last_catalog(inputs)) is None:
            raise
        catalog, fault, captured_at = last.read_catalog(), str(error), last.catalog_captured_at
    nearby, accept = _list_nearby(inputs), inputs.settings.accept_removals
    departed, dropped = find_departed(inputs.name, catalog.stores, nearby, accept)
    kept = [refdes for refdes in departed if not is_ended(inputs.curated, refdes, window.weeks)]
    stores = list_stores(catalog, departed, kept)
    return Roster(
        catalog,
        captured_at,
        fault,
        stores,
        departed,
        dropped,
        window,
        inputs.curated,
        _list_known(inputs),
    )


def recall_roster(inputs: Inputs, capture: Capture) -> Roster:
    """The instruments that a capture began with."""
    catalog, departed = capture.read_catalog(), capture.departed
    return Roster(
        catalog,
        capture.catalog_captured_at,
        "The capture was begun with it." if capture.old_catalog else "",
        list_stores(catalog, departed, capture.instruments),
        departed,
        capture.dropped,
        Window.of(capture.weeks),
        inputs.curated,
        _list_known(inputs),
    )


def _list_known(inputs: Inputs) -> list[Capture]:
    return [*(old.capture for old in inputs.previous), *inputs.captures.values()]


def check_catalog(inputs: Inputs, window: Window, replies: Replies) -> Roster:
    """Fetch the catalog, and raise every slip at once."""
    from kpibook.sources.catalog import fetch_catalog  # httpx is slow to import.

    try:
        roster = find_roster(inputs, window, partial(fetch_catalog, inputs.settings, replies))
    except UserError as error:
        raise_all([*inputs.curated.problems, str(error)])
        raise
    inputs.curated.check([*roster.stores, *roster.departed], window.weeks)
    return roster
