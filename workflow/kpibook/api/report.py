"""Find the report that a user means, and answer the calls that users make on it."""

import sys
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kpibook.api.instrument import Instrument
from kpibook.config.rows import HEADERS
from kpibook.config.settings import load_settings, name_week, read_day
from kpibook.config.sheet import suggest
from kpibook.errors import UserError, name_some
from kpibook.model.instruments import class_of, node_of, row_order, short_code, site_of
from kpibook.model.metrics import C1, C2, METRICS
from kpibook.model.tables import CELLS, FLAGS
from kpibook.model.workspace import DOCUMENT, Workspace, enter_working_folder
from kpibook.record import manifest
from kpibook.record.bag import DECLARATION, Bag
from kpibook.record.history import History
from kpibook.record.packet import require_whole
from kpibook.record.report import Report
from kpibook.runner.catch_up import catch_up_with_site
from kpibook.runner.what_if import try_row
from kpibook.scoring import selection
from kpibook.scoring.pivots import axes, grid
from kpibook.scoring.science import label_flags
from kpibook.sources import ZARR
from kpibook.weeks import is_date, week_of

if TYPE_CHECKING:
    import xarray as xr


def open_report(name: str | None = None, week: str | date | None = None) -> "LiveReport":
    """The latest build of a date or period, or `NAME/REVISION` as sealed.

    With no name it is the newest dated report, or the newest that holds `week`.
    """
    enter_working_folder()
    catch_up_with_site(settings := load_settings())
    workspace = settings.workspace
    if name is not None:
        return LiveReport(partial(_find, workspace, name), workspace)
    label = None if week is None else name_week(week)
    names = {path.parent.name for path in workspace.results.glob(f"*/{DOCUMENT}")}
    names |= manifest.Manifest.read(workspace.published).periods.keys()
    for day in sorted(filter(is_date, names), reverse=True):
        report = LiveReport(partial(_find, workspace, day), workspace)
        if label is None or label in report.document.weeks:
            return report
    holding = "is built yet" if label is None else f"holds the week labelled {label}"
    mend = "`kpibook dates` lists the reports; `kpibook run` builds one."
    raise UserError(f"No report {holding}. {mend}")


def open_history() -> "LiveReport":
    """Every sealed week, each from the report that speaks for it. Nothing need be built."""
    enter_working_folder()
    workspace = load_settings().workspace
    return LiveReport(partial(History, workspace), workspace)


def _find(workspace: Workspace, text: str) -> Report:
    name = str(text).strip().lower()
    name = read_day(name).isoformat() if name.isdecimal() else name
    for folder in (workspace.report(name), Path(text), Path(text) / "data"):
        if (folder / DOCUMENT).is_file():
            if (folder.parent / DECLARATION).exists():
                require_whole(Bag(folder.parent), folder.parent)
            return Report(folder)
    return History(workspace).resolve(name)


class LiveReport:
    """A `Report` with the calls that users make on it.

    A kernel may stay open for days, so each answer is from what its name means at the time.
    In a Dataset, what is not known is NaN, or an empty string.
    """

    folder = property(attrgetter("opened.folder"))
    document = property(attrgetter("opened.document"))
    cells = property(attrgetter("opened.cells"))
    incidents = property(attrgetter("opened.incidents"))
    witness = property(attrgetter("opened.witness"))
    annotations = property(attrgetter("opened.annotations"))

    def __init__(self, find: Callable[[], Report], workspace: Workspace) -> None:
        self._find, self._workspace, self._opened = find, workspace, find()
        self._stamp = self._take_stamp()

    def _take_stamp(self) -> list[int | None]:
        """When the files were written that a build or a seal ends with."""
        built = self._workspace.report(self._opened.document.name)
        paths = [self._opened.folder / DOCUMENT, built / DOCUMENT, built / "metrics.json"]
        paths.append(self._workspace.published / manifest.FILE)
        return [path.stat().st_mtime_ns if path.exists() else None for path in paths]

    @property
    def opened(self) -> Report:
        if (stamp := self._take_stamp()) != self._stamp:
            before, self._opened, self._stamp = self._opened, self._find(), stamp
            if before.document.revision != self._opened.document.revision:
                now = f"Answers now come from: {self._opened.heading}."
                print(f"What you opened has since been rebuilt. {now}", file=sys.stderr)
        return self._opened

    @property
    def history(self) -> History:
        return History(self._workspace)

    def __repr__(self) -> str:
        return ". ".join([self.opened.heading, *self.document.marks])

    def instrument(self, name: str) -> Instrument:
        """Find an instrument by its refDes, or any part that fits only one, in any letter case."""
        report, wanted = self.opened, name.strip().upper()
        names = report.instruments
        exact = [refdes for refdes in names if wanted in (refdes, short_code(refdes))]
        fitting = exact or [refdes for refdes in names if wanted in refdes]
        if len(fitting) > 1:
            raise UserError(f"'{name}' fits {name_some(fitting)}. Give more of its name.")
        if not fitting:
            hint = suggest(wanted, names if "-" in wanted else list(map(short_code, names)), 3)
            place = report.document.title if report.is_period else report.name
            raise UserError(f"{place} has no instrument '{name}'.{hint}")
        return Instrument(self, fitting[0])

    def what_if(self, file: str, row: str) -> str:
        """How the figures would move with one more row in a curated file. Nothing is written."""
        if file not in HEADERS:
            raise UserError(f"A what-if takes a row of one of {', '.join(HEADERS)}.")
        return try_row(self.opened, self.history, file, row)

    def summary(
        self, only: str | Sequence[str] = (), lens: str | None = None, without_fixed: bool = False
    ) -> pd.DataFrame:
        """The means and bytes of some of its instruments, as `kpibook summary --csv` gives them."""
        globs = [only] if isinstance(only, str) else only
        cells = selection.select(self.cells, globs, lens, load_settings().lenses)
        cells = selection.drop_fixed(cells) if without_fixed else cells
        return selection.summarise_selection(cells, self.document.weeks)

    def cells_dataset(self) -> "xr.Dataset":
        """Each column of `cells.csv`, by `refDes`, `week` and `metric`."""
        cells = CELLS.undefuse(self.cells).set_index(keys := ["refDes", "week", "metric"])
        (names, weeks), variables = axes(self.cells), {}
        whole = cells.reindex(pd.MultiIndex.from_product([names, weeks, list(METRICS)]))
        for name, column in whole.items():
            is_number = CELLS.kinds[str(name)] in ("int", "float")
            values = column.to_numpy(float) if is_number else column.fillna("").to_numpy()
            variables[name] = keys, values.reshape(len(names), len(weeks), -1)
        return self._label(variables, names, week=pd.DatetimeIndex(weeks), metric=list(METRICS))

    def delivery_dataset(self) -> "xr.Dataset":
        """`delivered_bytes` and C1's `expected_bytes`, by `refDes` and `day`."""
        daily, keys = self.history.tabulate_days(self.opened, self.cells), ("refDes", "day")
        names, weeks = sorted(daily.index, key=row_order), list(map(week_of, daily.columns))
        weekly = grid(self.cells, C1, "expected_bytes").reindex(index=names, columns=weeks)
        variables = {
            "delivered_bytes": (keys, daily.reindex(names).to_numpy(float)),
            "expected_bytes": (keys, weekly.astype(float).to_numpy() / 7),
        }
        days = pd.DatetimeIndex(daily.columns)
        return self._label(variables, names, day=days, week=("day", np.array(weeks, "M8[ns]")))

    def _label(self, variables: dict[Any, Any], names: list[str], **times: object) -> "xr.Dataset":
        import xarray as xr

        coords: dict[str, object] = {"refDes": names}
        for key, part_of in ("site", site_of), ("node", node_of), ("instrument_class", class_of):
            coords[key] = "refDes", list(map(part_of, names))
        return xr.Dataset(variables, coords | times, {"title": repr(self)})

    def flags_dataset(self, only: str | Sequence[str] = ()) -> "xr.Dataset":
        """`counts` by `series`, `day`, `test` and `flag`, for the instruments that fit `only`."""
        cells = selection.select(self.cells, [only] if isinstance(only, str) else only, None, {})
        counts = label_flags(self.load_flags(cells))
        return counts.to_dataset(name="counts").assign_attrs(title=repr(self))

    def load_flags(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The daily flag counts behind some of its cells."""
        flags = self.history.gather(self.opened, cells, C2, FLAGS, ZARR)
        return flags.sort_values(["refDes", "day", "parameter", "test"], ignore_index=True)
