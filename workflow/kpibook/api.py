"""Look into a report from Python. See docs/python.md."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kpibook.audit.comparison import describe_changes
from kpibook.audit.explain import Explainer, state_value
from kpibook.captures.gaps import describe_removals
from kpibook.derive import score_report
from kpibook.errors import UserError, name_some
from kpibook.folder import ReportFolder, insist_whole
from kpibook.model.bag import DECLARATION, Bag
from kpibook.model.catalog import parse_catalog
from kpibook.model.curated import Curated
from kpibook.model.document import FILE
from kpibook.model.listed import size_range
from kpibook.model.metrics import METRICS, node_of, short_code
from kpibook.model.rows import HEADERS
from kpibook.model.settings import load_settings, name_week, read_day
from kpibook.model.sheet import suggest
from kpibook.model.tables import DAILY_DELIVERY, FILES, FLAGS, records
from kpibook.model.terms import CuratedRow
from kpibook.model.workspace import CONFIG, Workspace, enter_working_folder
from kpibook.ops.what_if import rescore_period
from kpibook.packets.history import History
from kpibook.scoring import selection
from kpibook.scoring.delivery import classify_files
from kpibook.scoring.periods import PeriodSources
from kpibook.scoring.pivots import grid
from kpibook.sources import ARCHIVE, ZARR
from kpibook.sources.capture import CATALOG
from kpibook.weeks import DAY, Window, is_date, own_monday, week_of

if TYPE_CHECKING:
    import xarray as xr

    from kpibook.model.limits import Span
    from kpibook.ops.diagnose import Diagnosis

__all__ = ["Instrument", "Report", "open_report"]


def open_report(name: str | None = None, week: str | date | None = None) -> "Report":
    """The latest build of a date or period, or `NAME/REVISION` as sealed.

    With no name it is the newest dated report, or the newest that holds `week`.
    """
    enter_working_folder()
    workspace = load_settings().workspace
    if name is not None:
        return _find(workspace, name)
    label = None if week is None else name_week(week)
    for report in _newest_first(workspace):
        if label is None or label in report.document.weeks:
            return report
    holding = "is built yet" if label is None else f"holds the week labelled {label}"
    raise UserError(
        f"No report {holding}. `kpibook dates` lists the reports; `kpibook run` builds one."
    )


def _find(workspace: Workspace, text: str) -> "Report":
    name = str(text).strip().lower()
    name = read_day(name).isoformat() if name.isdecimal() else name
    for folder in (workspace.report(name), Path(text), Path(text) / "data"):
        if (folder / FILE).is_file():
            if (folder.parent / DECLARATION).exists():
                insist_whole(Bag(folder.parent), folder.parent)
            return Report(folder)
    return Report(History(workspace).resolve(name).folder)


def _newest_first(workspace: Workspace) -> Iterator["Report"]:
    built = {path.parent.name for path in workspace.results.glob(f"*/{FILE}")}
    names = filter(is_date, built | workspace.read_manifest().periods.keys())
    for name in sorted(names, reverse=True):
        yield _find(workspace, name)


class Report(ReportFolder):
    def __repr__(self) -> str:
        return f"Report({str(self.folder)!r})"

    def instrument(self, name: str) -> "Instrument":
        """By its refDes, or by any part of it that fits only one, in any letter case."""
        names, wanted = list(self.cells.refDes.unique()), name.strip().upper()
        exact = [it for it in names if wanted in (it, short_code(it))]
        found = exact or [it for it in names if wanted in it]
        if len(found) > 1:
            raise UserError(f"'{name}' fits {name_some(found)}. Give more of its name.")
        if not found:
            hint = suggest(wanted, names if "-" in wanted else list(map(short_code, names)), 3)
            raise UserError(f"{self.document.name} has no instrument '{name}'.{hint}")
        return Instrument(self, found[0])

    def what_if(self, file: str, row: str) -> str:
        """How the figures would move with one more row in a curated file. Nothing is written."""
        if file not in HEADERS:
            raise UserError(f"A what-if takes a row of one of {', '.join(HEADERS)}.")
        if is_date(self.document.name):
            trials = (self.curated, self.curated.with_row(file, row))
            before, after = (
                score_report(self.captures, it, self.document.options) for it in trials
            )
            return describe_changes(before, after)
        history, weeks = History(load_settings().workspace), self.document.weeks
        reports = [history.resolve("/".join(it)) for it in self.list_cited()]
        tried = {it: it.curated.with_row(file, row) for it in reports}
        tried[reports[-1]].check(self.cells.refDes.unique(), weeks)
        before, _ = rescore_period(reports, weeks, lambda it: it.curated)
        return describe_changes(before, rescore_period(reports, weeks, tried.__getitem__)[0])

    def summary(
        self, only: str | Sequence[str] = (), lens: str | None = None, without_fixed: bool = False
    ) -> pd.DataFrame:
        """The means and bytes of some of its instruments, as `kpibook summary --csv` gives them."""
        globs = [only] if isinstance(only, str) else only
        cells = selection.select(self.cells, globs, lens, load_settings().lenses)
        cells = selection.drop_fixed(cells) if without_fixed else cells
        return selection.summarise_selection(cells, self.document.weeks)


@dataclass
class Instrument:
    report: Report
    refdes: str

    @property
    def cells(self) -> pd.DataFrame:
        return self.report.cells[self.report.cells.refDes == self.refdes]

    @property
    def rules(self) -> list[CuratedRow]:
        """The curated rows that cover any of this report's weeks."""
        rules = self.report.curated.rules_for(self.refdes)
        return [rule for rule in rules if any(map(rule.covers, self.report.document.weeks))]

    def scores(self) -> pd.DataFrame:
        """Weeks by metrics, each with its reason."""
        wide = self.cells.pivot(index="week", columns="metric", values=["value", "reason"])
        columns = {
            f"{metric}{tail}": wide[part, metric]
            for metric in METRICS
            for part, tail in (("value", ""), ("reason", "_reason"))
            if (part, metric) in wide
        }
        return pd.DataFrame(columns).infer_objects()

    def explain(self, week: str | date) -> str:
        label, document = name_week(week), self.report.document
        cells = records(self.cells[self.cells.week == label])
        if not cells:
            raise UserError(
                f"{document.name} has no week labelled {label}: it runs from {document.weeks[0]} "
                f"to {document.weeks[-1]}."
            )
        monday = own_monday(label)
        lines = [
            f"{self.refdes}, week labelled {label} (Monday {monday} to Sunday {monday + 6 * DAY})",
            f"{document.title}, revision {document.revision}",
            *document.marks,
        ]
        if self.report.curated.data and self.report.curated.digest != Curated.read(CONFIG).digest:
            lines.append("config/ has changed since this was built.")
        why = Explainer(self.report).explain_week(cells)
        for cell in cells:
            lines += ["", f"{METRICS[cell.metric].title}: {state_value(cell)}"]
            lines += [f"  {name:<12}{text}" for name, text in why[cell.metric]]
        for capture in self.report.captures.values():
            for removal in (it for it in capture.removals if it.key == (self.refdes, label)):
                state = "An accepted removal" if removal.accepted else "A removal"
                lines += ["", f"{state}: {describe_removals(capture, [removal])}."]
        return "\n".join(lines)

    def files(self, week: str | date) -> pd.DataFrame:
        """The archive's files of that week as they were listed, each with its `outcome`.

        A period follows its cell to the report that it came from.
        """
        label = name_week(week)
        report: ReportFolder = self.report
        cells = records(self.cells[(self.cells.week == label) & (self.cells.metric == "technical")])
        if source := cells and PeriodSources(report.sources).find(cells[0]):
            report = History(load_settings().workspace).resolve(
                f"{source.report}/{source.revision}"
            )
        if not cells or (capture := report.find_receipts(ARCHIVE)) is None:
            raise UserError(
                f"{report.document.name} has no receipts for the week labelled {label}, so its "
                "files are not known."
            )
        listed = capture.load(FILES)
        own, window = listed[listed.refDes == self.refdes], Window.of([label])
        found = classify_files(own, window, report.document.options.ignore)
        found = found[found.day.isin(map(str, window.days))]
        found = found.assign(bytes=[size_range(size)[0] for size in found["size"]])
        columns = ["day", "folder", "name", "size", "bytes", "outcome"]
        return found[columns].sort_values(["day", "name", "folder"], ignore_index=True)

    @property
    def step(self) -> int:
        """The days in a row of `delivery`: 1 with receipts, and 7 without."""
        return 1 if DAILY_DELIVERY.file in self.report.document.tables else 7

    def delivery(self) -> pd.DataFrame:
        """`delivered_bytes` and C1's `expected_bytes` by first day. Unobserved days are NaN."""
        weekly = self.cells[self.cells.metric == "technical"].set_index("week")
        weekly = weekly[["delivered_bytes", "expected_bytes"]].astype(float)
        days = Window.of(self.report.document.weeks).days[:: self.step]
        table = weekly.reindex(list(map(week_of, days)))
        table.index = pd.DatetimeIndex(days, name="day")
        if self.step == 1:
            daily = DAILY_DELIVERY.read(self.report.folder)
            sizes = daily[daily.refDes == self.refdes].set_index("day").delivered_bytes
            by_day = sizes.reindex(list(map(str, days)), fill_value=0).to_numpy(float)
            table["delivered_bytes"] = np.where(table.delivered_bytes.isna(), np.nan, by_day)
            table["expected_bytes"] /= 7
        return table

    def gaps(self) -> pd.DataFrame:
        """Each run of days that were observed and had no data."""
        is_empty = self.delivery().delivered_bytes == 0
        runs = is_empty[is_empty].groupby((is_empty != is_empty.shift()).cumsum())
        rows = [
            (
                run.index[0].date(),
                run.index[-1].date() + (self.step - 1) * DAY,
                len(run) * self.step,
            )
            for _, run in runs
        ]
        return pd.DataFrame(rows, columns=["first_day", "last_day", "days"])

    def flags(self) -> pd.DataFrame:
        """Counts of each flag by day, parameter and test. Empty without receipts."""
        flags = self.report.load(ZARR, FLAGS)
        return flags[flags.refDes == self.refdes].drop(columns="refDes").reset_index(drop=True)

    def neighbours(self, metric: str = "retention") -> pd.DataFrame:
        """The node's instruments by weeks, as computed before any fixed score."""
        if metric not in METRICS:
            raise UserError(f"'{metric}' is not one of {', '.join(METRICS)}.")
        cells = self.report.cells
        return grid(cells[cells.refDes.map(node_of) == node_of(self.refdes)], metric, "computed")

    def measurements(
        self, start: str | date, end: str | date, parameters: Sequence[str] | None = None
    ) -> "xr.Dataset":
        """The days `start` to `end` from the store. Only this and `diagnose` read a source."""
        from kpibook.sources.zarr.measurements import read_measurements
        from kpibook.sources.zarr.origin import Origin

        origin, store = Origin.of(load_settings()), self._find_store()
        names = [parameters] if isinstance(parameters, str) else parameters
        return read_measurements(origin, store, read_day(start), read_day(end), names)

    def diagnose(
        self,
        start: str | date | None = None,
        end: str | date | None = None,
        limits: "Mapping[str, Span] | Span | None" = None,
    ) -> "Diagnosis":
        """Why its C2 is low, in the report's weeks or else the weeks from `start` to `end`.

        `limits` are a low and a high one to try, by parameter.
        """
        from kpibook.ops.diagnose import diagnose

        weeks = self.report.document.weeks
        first, last = name_week(start or weeks[0]), name_week(end or weeks[-1])
        if first > last:
            raise UserError(
                f"The first week, {first}, is after the last, {last}. Check start and end."
            )
        window = Window.between(own_monday(first), read_day(last) - DAY, date.max)
        trials = limits if isinstance(limits, Mapping) else {"": limits} if limits else {}
        store = self._find_store()
        return diagnose(self.report, self.refdes, store, window, trials, load_settings())

    def _find_store(self) -> str:
        from kpibook.sources.catalog import fetch_catalog

        report: ReportFolder = self.report
        if cited := report.list_cited():
            report = History(load_settings().workspace).resolve("/".join(cited[-1]))
        if capture := report.find_receipts(ZARR):
            catalog = parse_catalog((capture.folder / CATALOG).read_bytes())
        else:
            catalog = fetch_catalog(load_settings())
        if not (store := catalog.stores.get(self.refdes)):
            raise UserError(f"The catalog names no zarr store for {self.refdes}.")
        return store
