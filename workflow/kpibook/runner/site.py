"""Write all of the site that is not sealed: the series, the front door and the pages behind it."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from kpibook.config.sheet import suggest
from kpibook.errors import UserError
from kpibook.files import write_atomic
from kpibook.model.workspace import LENSES
from kpibook.runner.inputs import Inputs
from kpibook.runner.series import SeriesFilter, encode_series
from kpibook.runner.staleness import JobRecord, hash_histories
from kpibook.views.site.instrument import draw_instruments
from kpibook.views.site.pages import Pages, Website
from kpibook.views.site.receipts import draw_receipts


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
    written = _write_all(results, draw_receipts(site, force and is_every_series), force)
    # Drawing these is most of the time here, and a period or a sending changes none of them.
    if force or JobRecord.read(results, "histories").basis != hash_histories(inputs):
        pages = chain(encode_series(site, only, dates), draw_instruments(site), site.draw_lenses())
        written += _write_all(results, pages, force)
        for path in results.glob(f"{LENSES}/*.html"):
            if path.stem not in site.lenses:
                path.unlink()
        if is_every_series and set(dates or site.reports) >= site.reports.keys():
            JobRecord.write(results, "histories", hash_histories(inputs))
    written += _write_all(results, site.draw_revision_status(), force)
    if not _holds(workspace.front_door, page := site.draw_front_door()):
        write_atomic(workspace.front_door, page)
    return written


def _holds(path: Path, data: bytes) -> bool:
    return path.exists() and path.read_bytes() == data


def _write_all(results: Path, pages: Pages, force: bool) -> int:
    """Writes are not atomic, as there are thousands. A file that was cut short is rewritten."""
    written = 0
    for name, data in pages:
        if force or not _holds(results / name, data):
            (results / name).parent.mkdir(parents=True, exist_ok=True)
            (results / name).write_bytes(data)
            written += 1
    return written
