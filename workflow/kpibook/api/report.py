"""Find the report that a user means, and answer the calls that users make on it."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kpibook.api.arguments import Day, checked, choose_week
from kpibook.api.instrument import Instrument, load_flags
from kpibook.config.rows import HEADERS
from kpibook.config.settings import load_settings, read_day
from kpibook.config.sheet import suggest
from kpibook.errors import UserError, name_some
from kpibook.model.instruments import class_of, node_of, row_order, short_code, site_of
from kpibook.model.metrics import C1, METRICS, find_metric
from kpibook.model.tables import CELLS
from kpibook.model.workspace import DOCUMENT, Workspace, enter_working_folder
from kpibook.record import manifest
from kpibook.record.bag import DECLARATION, Bag
from kpibook.record.document import Document
from kpibook.record.history import History
from kpibook.record.packet import require_whole
from kpibook.record.report import Report
from kpibook.runner.catch_up import catch_up_with_site
from kpibook.runner.what_if import try_row
from kpibook.scoring import selection
from kpibook.scoring.pivots import axes, grid
from kpibook.scoring.science import label_flags
from kpibook.weeks import is_date, week_of

if TYPE_CHECKING:
    import xarray as xr

_NOTES: dict[object, dict[str, str]] = {
    "score": {"long_name": "score, capped at 100", "units": "%"},
    "value": {"long_name": "score, not capped: take means of `score`", "units": "%"},
}


@checked
def open_report(
    name: Day | None = None, week: Day | None = None, *, day: Day | None = None
) -> "LiveReport":
    """Give the report of a date or period, as in `open_report("fy-2026-q3")`.

    That is its latest build. `NAME/REVISION` is one version as it was sealed. With no name it is
    the newest dated report, or the newest that holds `week` or `day`.
    """
    label = choose_week(week, day)
    enter_working_folder()
    catch_up_with_site(settings := load_settings())
    workspace = settings.workspace
    if name is not None:
        return LiveReport(partial(_find, workspace, str(name)), workspace)
    names = {path.parent.name for path in workspace.results.glob(f"*/{DOCUMENT}")}
    names |= manifest.Manifest.read(workspace.published).periods.keys()
    for dated in sorted(filter(is_date, names), reverse=True):
        report = LiveReport(partial(_find, workspace, dated), workspace)
        if label is None or label in report.document.weeks:
            return report
    holding = "is built yet" if label is None else f"holds the week to {label}"
    mend = "`kpibook dates` lists the reports; `kpibook run` builds one."
    raise UserError(f"No report {holding}. {mend}")


@checked
def open_history() -> "LiveReport":
    """Give one report of every sealed week, each from the latest report that scored it."""
    enter_working_folder()
    workspace = load_settings().workspace
    return LiveReport(partial(History, workspace), workspace)


def _find(workspace: Workspace, text: str) -> Report:
    name = text.strip().lower()
    name = read_day(name).isoformat() if name.isdecimal() else name
    for folder in (workspace.report(name), Path(text), Path(text) / "data"):
        if (folder / DOCUMENT).is_file():
            if (folder.parent / DECLARATION).exists():
                require_whole(Bag(folder.parent), folder.parent)
            return Report(folder)
    return History(workspace).resolve(name)


def _list_globs(only: str | Sequence[str]) -> list[str]:
    return [only] if isinstance(only, str) else list(only)


class LiveReport:
    """The scores of a date, a period or the whole record, from `open_report` or `open_history`.

    A kernel may stay open for days, so each answer is from what its name means at the time.
    In a Dataset, what is not known is NaN, or an empty string.
    """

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
        """Give the build that answers now come from. This is for kpibook's own use."""
        if (stamp := self._take_stamp()) != self._stamp:
            before, self._opened, self._stamp = self._opened, self._find(), stamp
            if before.document.revision != self._opened.document.revision:
                now = f"Answers now come from: {self._opened.heading}."
                print(f"What you opened has since been rebuilt. {now}", file=sys.stderr)
        return self._opened

    @property
    def history(self) -> History:
        """Give the sealed reports. This is for kpibook's own use: see `open_history`."""
        return opened if isinstance(opened := self.opened, History) else History(self._workspace)

    def __repr__(self) -> str:
        return ". ".join([self.opened.heading, *self.document.marks])

    @property
    def folder(self) -> Path:
        """Give the folder that holds the report's files."""
        return self.opened.folder

    @property
    def document(self) -> Document:
        """Give `report.json`, with the report's `name`, `weeks` and `headline` figures."""
        return self.opened.document

    @property
    def cells(self) -> pd.DataFrame:
        """Give `cells.csv`: a row for each instrument, week and metric. `value` is not capped."""
        return self.opened.cells

    @property
    def incidents(self) -> pd.DataFrame:
        """Give `incidents.csv`: a row for each loss, with its weeks, its cost and any cause."""
        return self.opened.incidents

    @property
    def witness(self) -> pd.DataFrame:
        """Give `witness.csv`: each typed-in score beside what other records measured."""
        return self.opened.witness

    @property
    def annotations(self) -> pd.DataFrame:
        """Give `annotations.csv`: what OOI's staff have noted of the instruments."""
        return self.opened.annotations

    @property
    def review(self) -> pd.DataFrame:
        """Give `review.csv`: each C2 `value` beside C2 as reviewed, by instrument and week.

        That takes out the data that OOI's staff have failed or doubted: `reviewed_high` for notes
        on the whole instrument, and `reviewed_low` for those on some parameters too. Both are NaN
        where the notes are not known.
        """
        return self.opened.review

    @checked
    def instrument(self, name: str) -> Instrument:
        """Give the instrument with this refDes, or any part of it that fits only one."""
        report, wanted = self.opened, str(name).strip().upper()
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

    @checked
    def what_if(self, file: str, row: str) -> str:
        """Give, as text, how the figures would move with one more row, and how to adopt that row.

        Nothing is written. `file` is one of these, and `row` has its columns:

        instrument_status.csv     refDes, status, start_date, end_date, reduced_weekly, note
        instrument_overrides.csv  refDes, start_date, end_date, C1, C3, C2, note
        baseline_overrides.csv    refDes, start_date, end_date, original_p95_weekly, note
        """
        if file not in HEADERS:
            raise UserError(f"A what-if takes a row of one of {', '.join(HEADERS)}.")
        return try_row(self.opened, self.history, file, row)

    @checked
    def summary(
        self, only: str | Sequence[str] = (), lens: str | None = None, without_fixed: bool = False
    ) -> pd.DataFrame:
        """Give each metric's official mean (`reported`) and the bytes delivered, as a frame.

        `only` takes instruments or globs, and `lens` takes a group such as "class-camds" or
        "site-rs03axps". `without_fixed` leaves typed-in scores out of the means.
        """
        cells = selection.select(self.cells, _list_globs(only), lens, load_settings().lenses)
        cells = selection.drop_fixed(cells) if without_fixed else cells
        return selection.summarise_selection(cells, self.document.weeks)

    @checked
    def scores(self, metric: str | None = None) -> "xr.DataArray":
        """Give the scores as they count, capped at 100, by `refDes`, `week` and `metric`.

        With a metric, such as "C1", it is that one's. `scores.mean("refDes")` gives the weekly
        means, and their mean is the `unrounded` figure. A plain `scores.mean()` differs, as it
        weighs each week by its instruments. The `reported` figure rounds each week to a whole
        percent first. `scores.groupby("site").mean()` gives each site's weekly means.
        """
        scores = self.cells_dataset()["score"]
        return scores if metric is None else scores.sel(metric=find_metric(metric))

    @checked
    def cells_dataset(self) -> "xr.Dataset":
        """Give each column of `cells.csv` as an xarray Dataset, by `refDes`, `week` and `metric`.

        Take means of `score`, which is capped at 100 as the official means are. `value` is not.
        `.sel(metric=...)` takes "technical" (C1), "science" (C2) or "retention" (C3).
        """
        cells = CELLS.undefuse(self.cells).set_index(keys := ["refDes", "week", "metric"])
        cells.insert(0, "score", cells.value.clip(upper=100))
        (names, weeks), variables = axes(self.cells), {}
        whole = cells.reindex(pd.MultiIndex.from_product([names, weeks, list(METRICS)]))
        for name, column in whole.items():
            is_number = CELLS.kinds.get(str(name), "float") in ("int", "float")
            values = column.to_numpy(float) if is_number else column.fillna("").to_numpy()
            variables[name] = keys, values.reshape(len(names), len(weeks), -1), _NOTES.get(name)
        return self._label(variables, names, week=pd.DatetimeIndex(weeks), metric=list(METRICS))

    @checked
    def delivery_dataset(self) -> "xr.Dataset":
        """Give `delivered_bytes` and C1's `expected_bytes` as a Dataset, by `refDes` and `day`."""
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

    @checked
    def flags_dataset(self, only: str | Sequence[str] = ()) -> "xr.Dataset":
        """Give the QARTOD flags' `counts` as a Dataset, by `series`, `day`, `test` and `flag`.

        Select a series with `.sel(refDes=..., parameter=...)`. `only` takes instruments or globs.
        """
        cells = selection.select(self.cells, _list_globs(only), None, {})
        counts = label_flags(load_flags(self, cells))
        return counts.to_dataset(name="counts").assign_attrs(title=repr(self))
