"""Draw all of the site that is not sealed: the series, the front door and the pages behind it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import pandas as pd

from kpibook.config.curated import read_causes
from kpibook.config.settings import Settings
from kpibook.config.sheet import suggest
from kpibook.errors import UserError, count
from kpibook.files import write_atomic
from kpibook.model.instruments import name_plainly
from kpibook.model.metrics import C2, C3, GROSS_RANGE, METRICS
from kpibook.model.tables import WEEKLY_DELIVERY, WEEKLY_FLAGS, records
from kpibook.model.workspace import INSTRUMENTS, LENSES, Workspace
from kpibook.record.document import INCOMPLETE, SYNTHETIC, Mark
from kpibook.runner.inputs import Inputs
from kpibook.runner.series import Series, SeriesFilter
from kpibook.runner.site_receipts import draw_all_receipts, name_receipts
from kpibook.runner.staleness import JobRecord, hash_histories
from kpibook.scoring.series import WHOLE_ARRAY
from kpibook.views.site.axis import Axis
from kpibook.views.site.events import Events
from kpibook.views.site.frame import Frame, Pages
from kpibook.views.site.front_door import draw_front_door
from kpibook.views.site.instrument import Biography, Nodes, draw_instrument
from kpibook.views.site.lens import draw_lens, list_periods
from kpibook.views.site.revision_status import draw_revision_status


def write_site(
    inputs: Inputs,
    only: SeriesFilter | None = None,
    dates: Sequence[str] = (),
    force: bool = False,
) -> int:
    """Write the files that are missing or out of date, and say how many that was.

    `only` and `dates` limit the series. The front door comes last, so that its links are whole.
    """
    settings, workspace, only = inputs.settings, inputs.workspace, only or SeriesFilter()
    series = Series(workspace, settings.lenses)
    if only.lens and only.lens not in series.lenses:
        hint = suggest(only.lens, series.lenses) or f" {workspace.front_door} lists them."
        raise UserError(f"There is no lens '{only.lens}'.{hint}")
    site = _Site(series, settings)
    revisions = series.history.list_reports(), site.superseded
    receipts = draw_all_receipts(
        workspace, *revisions, site.marks, force and only == SeriesFilter()
    )
    written = _write_all(workspace, receipts, force)
    # Drawing these is most of the time here, and a period or a sending changes none of them.
    if force or JobRecord.read(workspace.results, "histories").basis != hash_histories(inputs):
        pages = chain(series.encode(only, dates), site.draw_instruments(), site.draw_lenses())
        written += _write_all(workspace, pages, force)
        for path in workspace.results.glob(f"{LENSES}/*.html"):
            if path.stem not in series.lenses:
                path.unlink()
        if only == SeriesFilter() and set(dates or series.reports) >= series.reports.keys():
            JobRecord.write(workspace.results, "histories", hash_histories(inputs))
    written += _write_all(
        workspace, draw_revision_status(series.history.manifest, site.behind).items(), force
    )
    if not _holds(workspace.front_door, page := site.draw_front_door()):
        write_atomic(workspace.front_door, page)
    return written


def _holds(path: Path, data: bytes) -> bool:
    return path.exists() and path.read_bytes() == data


def _write_all(workspace: Workspace, pages: Iterable[tuple[str, bytes]], force: bool) -> int:
    """Not atomic: there are thousands, and one that a kill cut short differs, and is rewritten."""
    written = 0
    for name, data in pages:
        if force or not _holds(workspace.results / name, data):
            (workspace.results / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace.results / name).write_bytes(data)
            written += 1
    return written


class _Site:
    def __init__(self, series: Series, settings: Settings) -> None:
        self.series, self.settings, self.record = series, settings, series.history
        self.history, self.results = series.history, settings.workspace.results
        self.marks = [SYNTHETIC] * self.record.document.synthetic
        self.frame, self.axis = Frame(self.record.newest.name, self.marks), Axis(self.record.weeks)
        self.causes = read_causes(settings.workspace.config)
        self.behind = self.history.manifest.periods_behind(settings.year_start_month, self.causes)
        self.unobserved = set(self.record.document.coverage["all"].unobserved_instruments)
        self.superseded = [
            it
            for name, current in series.reports.items()
            for it in self.history.list_revisions(name)
            if it.revision != current.revision
        ]

    def _mark(self, names: Iterable[str]) -> list[Mark]:
        """For a page about these instruments."""
        blind = len(self.unobserved.intersection(names))
        mark = Mark(
            INCOMPLETE, f"{count(blind, 'instrument')} unobserved, so means may read too high"
        )
        return [*self.marks, *[mark] * bool(blind)]

    def draw_instruments(self) -> Pages:
        record, lenses = self.record, sorted(self.series.lenses.values(), key=lambda it: it.order)
        events, days = Events(record, self.causes), record.tabulate_days(record, record.cells).T
        nodes = Nodes(self.series.lenses[WHOLE_ARRAY].trends[C3].tenths / 10)
        receipts = {
            it.name: folder for it in record.list_reports() if (folder := name_receipts(it))
        }
        flags = record.gather(record, record.cells, C2, WEEKLY_FLAGS)
        flags = flags[flags.test == GROSS_RANGE]
        rows, own_lenses = flags.groupby("refDes").indices, defaultdict(list)
        for lens in lenses:
            for refdes in lens.members:
                own_lenses[refdes].append(lens)
        origins = pd.concat(
            [record.locate(record, record.cells, it).assign(metric=it) for it in METRICS]
        )
        for name, cells in record.cells.merge(origins).groupby("refDes"):
            refdes = str(name)
            own_flags = flags.iloc[rows.get(refdes, [])]
            own = Biography(refdes, records(cells), days[refdes], own_flags, receipts)
            page = draw_instrument(own, events, own_lenses[refdes], nodes, self._mark([refdes]))
            yield f"{INSTRUMENTS}/{refdes}.html", page
        for refdes, place in self._list_departed(record.cells.refDes.unique()).items():
            page = self.frame.draw("departed", name_plainly(refdes), 1, refdes=refdes, place=place)
            yield f"{INSTRUMENTS}/{refdes}.html", page

    def _list_departed(self, present: Iterable[str]) -> dict[str, str]:
        """Those that some revision holds, and so links to, but the whole record does not."""
        places: dict[str, str] = {}
        seen = set[str | None]()  # An edit leaves the delivery table, and so the instruments.
        for sealed in reversed(self.superseded):
            with suppress(UserError):
                if (checksum := sealed.packet.find_checksum(WEEKLY_DELIVERY.file)) not in seen:
                    names = sealed.read_cells(["refDes"]).refDes.unique()
                    places = dict.fromkeys(names, str(sealed)) | places
                    seen.add(checksum)
        for refdes, name in self.series.instruments.items():
            places[refdes] = f"{name}/{self.series.reports[name].revision}"
        return {it: places[it] for it in places.keys() - set(present)}

    def draw_lenses(self) -> Pages:
        periods = list_periods(self.axis.weeks, self.settings.year_start_month)
        for name, lens in self.series.lenses.items():
            frame = Frame(self.frame.report, self._mark(lens.members))
            yield f"{LENSES}/{name}.html", draw_lens(lens, frame, self.axis, periods)

    def draw_front_door(self) -> bytes:
        manifest, latest = self.history.manifest, self.record.newest
        blind = Mark(INCOMPLETE, f"the report of {latest.name} has unobserved cells")
        frame = Frame(
            latest.name,
            self._mark(self.unobserved) if latest.document.complete else [*self.marks, blind],
        )
        lenses, caveats = self.series.lenses, self.series.caveats
        return draw_front_door(
            manifest, frame, self.axis, lenses, latest.alerts, self.behind, caveats
        )
