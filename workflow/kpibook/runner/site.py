"""Write all of the site that is not sealed: the series, the front door and the pages behind it."""

from collections.abc import Sequence
from contextlib import suppress

from kpibook.config.sheet import suggest
from kpibook.errors import UserError
from kpibook.files import write_atomic
from kpibook.model.workspace import LENSES, locate_bundle
from kpibook.record.history import History
from kpibook.runner.inputs import Inputs
from kpibook.runner.packing import encode_bundle
from kpibook.runner.series import SeriesFilter, encode_series
from kpibook.runner.site_files import holds, write_in_forks, write_pages
from kpibook.runner.staleness import JobRecord, hash_histories
from kpibook.views.site.front_door import draw_front_door
from kpibook.views.site.instrument import draw_instruments
from kpibook.views.site.pages import Website
from kpibook.views.site.receipts import draw_receipts
from kpibook.weeks import is_date


def write_site(
    inputs: Inputs,
    only: SeriesFilter | None = None,
    dates: Sequence[str] = (),
    force: bool = False,
) -> int:
    """Write the files that are missing or out of date, and say how many that was.

    `only` and `dates` limit the series. The front door comes last, so that its links are whole.
    """
    site, workspace, only = Website(inputs.settings), inputs.workspace, only or SeriesFilter()
    if only.lens and only.lens not in site.lenses:
        hint = suggest(only.lens, site.lenses) or f" {workspace.front_door} lists them."
        raise UserError(f"There is no lens '{only.lens}'.{hint}")
    results, is_every_series = workspace.results, only == SeriesFilter()
    # The histories take seconds to draw, and a period or a sending changes none of them.
    are_due = force or JobRecord.read(results, "histories").basis != hash_histories(inputs)
    histories = [draw_instruments(site), encode_series(site, only, dates), site.draw_lenses()]
    receipts = draw_receipts(site, force and is_every_series)
    written = write_in_forks(results, histories + receipts if are_due else receipts, force)
    if are_due:
        for path in results.glob(f"{LENSES}/*.html"):
            if path.stem not in site.lenses:
                path.unlink()
        if is_every_series and set(dates or site.reports) >= site.reports.keys():
            JobRecord.write(results, "histories", hash_histories(inputs))
    written += _write_bundles(site.history, force and is_every_series)
    written += write_pages(results, site.draw_revision_status(), force)
    if not holds(workspace.front_door, page := draw_front_door(site, inputs.settings)):
        write_atomic(workspace.front_door, page)
    return written


def _write_bundles(history: History, force: bool) -> int:
    """Bundle each period's current revision and those that were sent, once, and drop the rest.

    Every bundle repeats its reports' packets, so keeping all would soon outweigh the record.
    """
    results, written = history.workspace.results, 0
    wanted = {
        results / locate_bundle(name, revision): f"{name}/{revision}"
        for name, entry in history.manifest.periods.items()
        if not is_date(name)
        for revision in (entry.current, *entry.sent)
    }
    for path in {*results.glob(locate_bundle("*", "*"))} - wanted.keys():
        path.unlink(missing_ok=True)
    for path, key in wanted.items():
        if force or not path.exists():
            with suppress(UserError):  # The pages then name `kpibook bundle`, which says why not.
                write_atomic(path, encode_bundle(history, history.resolve(key)))
                written += 1
    return written
