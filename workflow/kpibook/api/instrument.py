"""One instrument of a report, as users' Python sees it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from textwrap import fill
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from kpibook.audit import shortfalls
from kpibook.audit.explain import Explainer, describe_incident, state_value
from kpibook.config.catalog import parse_catalog
from kpibook.config.curated import Curated
from kpibook.config.rows import CuratedRow
from kpibook.config.settings import load_settings, name_week, read_day
from kpibook.errors import UserError
from kpibook.model.instruments import node_of, short_code
from kpibook.model.layout import size_range
from kpibook.model.metrics import C1, C3, DELIVERY, KINDS, METRICS
from kpibook.model.tables import records
from kpibook.model.workspace import CONFIG
from kpibook.record.report import Report
from kpibook.scoring.pivots import grid
from kpibook.sources import ARCHIVE, ZARR
from kpibook.sources.archive.receipts import classify_files
from kpibook.sources.capture import CATALOG
from kpibook.sources.gaps import describe_removals
from kpibook.views import leads
from kpibook.weeks import DAY, Window, own_monday, week_of

if TYPE_CHECKING:
    import xarray as xr

    from kpibook.api.report import LiveReport
    from kpibook.extras.diagnose.findings import Diagnosis
    from kpibook.extras.diagnose.limits import Span

T = TypeVar("T")


@dataclass
class Instrument:
    report: "LiveReport"
    refdes: str
    _kept: dict[str, tuple[Report, Any]] = field(default_factory=dict, repr=False, compare=False)

    def _keep(self, name: str, read: Callable[[], T]) -> T:
        """What takes seconds over a long record is read once, until the report is rebuilt."""
        opened = self.report.opened
        if name not in self._kept or self._kept[name][0] is not opened:
            self._kept[name] = opened, read()
        found: T = self._kept[name][1]
        return found

    def _load_files(self, cells: pd.DataFrame) -> pd.DataFrame | None:
        """The files behind these cells. It is None if no report of theirs has receipts."""
        parts = []
        for origin, keys in self.report.history.trace(self.report.opened, cells, C1):
            if archive := origin.find_receipts(ARCHIVE):
                files = classify_files(archive, origin.document.options, self.refdes)
                files = files[files.day != ""]
                parts.append(files[files.day.map(week_of).isin(keys.week)])
        return pd.concat(parts, ignore_index=True) if parts else None

    @property
    def cells(self) -> pd.DataFrame:
        return self.report.cells[self.report.cells.refDes == self.refdes]

    @property
    def _node_cells(self) -> pd.DataFrame:
        cells = self.report.cells
        return cells[cells.refDes.str.startswith(f"{node_of(self.refdes)}-")]

    @property
    def rules(self) -> list[CuratedRow]:
        """The curated rows that cover any of this report's weeks."""
        rules = self.report.opened.curated.rules_for(self.refdes)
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
            self.report.opened.heading,
            *document.marks,
        ]
        curated = self.report.opened.curated
        if curated.data and curated.digest != Curated.read(CONFIG).digest:
            lines.append("config/ has changed since this was built.")
        why = Explainer(self.report.opened).explain_week(cells)
        for cell in cells:
            lines += ["", f"{METRICS[cell.metric].title}: {state_value(cell)}"]
            lines += [f"  {name:<12}{text}" for name, text in why[cell.metric]]
        for capture in self.report.opened.captures.values():
            for loss in (*capture.losses, *capture.two_readings):
                if loss.refdes == self.refdes and label in loss.weeks and not loss.accepted:
                    lines += ["", f"Unobserved, as {loss.cause}."]
            for removal in (it for it in capture.removals if it.key == (self.refdes, label)):
                state = "An accepted removal" if removal.accepted else "A removal"
                lines += ["", f"{state}: {describe_removals(capture, [removal])}."]
        return "\n".join(lines)

    def findings(self) -> str:
        """Its costliest incidents, its gaps, the files that it lacks and its failing parameters."""
        own = [it for it in records(self.report.incidents) if self.refdes in it.instruments.split()]
        lines = [*map(describe_incident, own[: leads.MOST])]
        lines += leads.describe_hidden(self.report.witness, self.refdes)
        lines += leads.describe_gaps(self.gaps(with_node=True), self.delivery())
        with suppress(UserError):  # The lines above say that it has no receipts, or no data.
            week = self.lowest_week(*KINDS[DELIVERY])
            lines += leads.describe_faults(self.missing_files(week), week)
        lines += leads.describe_failures(self.failures(), self.flags(), self.cells)
        return "\n".join(
            fill(f"- {it}", 96, subsequent_indent="  ", break_on_hyphens=False) for it in lines
        )

    def lowest_week(self, *metrics: str) -> str:
        """Its label. A typed score counts as what was measured, and a week with no data as 0."""
        cells = self.cells[self.cells.metric.isin(list(map(_check_metric, metrics or METRICS)))]
        return shortfalls.find_lowest_week(cells if len(cells) else self.cells, self.report.witness)

    def files(self, week: str | date | None = None) -> pd.DataFrame:
        """The archive's files of a week, or of all, as listed and each with its `outcome`."""
        label = None if week is None else name_week(week)
        if (found := self._list_files([label] if label else self.report.document.weeks)) is None:
            which = f" for the week labelled {label}" * bool(label)
            raise UserError(
                f"{self.report.document.name} has no receipts{which}, so its files are not known."
            )
        return found

    def _list_files(self, weeks: Sequence[str]) -> pd.DataFrame | None:
        if (found := self._load_files(self.cells[self.cells.week.isin(weeks)])) is None:
            return None
        found = found.assign(bytes=[size_range(size)[0] for size in found["size"]])
        columns = ["day", "folder", "name", "size", "bytes", "outcome"]
        return found[columns].sort_values(["day", "name", "folder"], ignore_index=True)

    def missing_files(self, week: str | date) -> pd.DataFrame:
        """The files that are missing or short on that week's low days, beside its full days."""
        label, delivery = name_week(week), self.delivery()
        days = Window.of([label]).days
        if delivery[str(days[0]) : str(days[-1])].query("days == 1").delivered_bytes.isna().all():
            raise UserError(
                f"The files of the week labelled {label} are not known, as it has no receipts or "
                "is unobserved."
            )
        low, usual = shortfalls.split_days(delivery, days)
        if low and not usual:
            raise UserError("It has no full day to compare with, so its usual files are not known.")
        files = self._list_files([label, *map(week_of, usual)])
        assert files is not None
        return shortfalls.find_faults(files, low, usual)

    @property
    def step(self) -> int:
        """The days in the shortest row of `delivery`."""
        return int(self.delivery().days.min())

    def delivery(self) -> pd.DataFrame:
        """`delivered_bytes` and C1's `expected_bytes`, by the first day of a row of `days` days.

        A row is a day, or a week that has no receipts. Unobserved is NaN.
        """
        return self._list_deliveries()[self.refdes].copy()

    def _list_deliveries(self) -> dict[str, pd.DataFrame]:
        """Those of its whole node."""

        def read() -> dict[str, pd.DataFrame]:
            daily = self.report.history.tabulate_days(self.report.opened, cells := self._node_cells)
            own = cells[cells.metric == C1].set_index("week")
            return {it: _join_days(daily.T[it], own[own.refDes == it]) for it in daily.index}

        return self._keep("deliveries", read)

    def gaps(self, with_node: bool = False) -> pd.DataFrame:
        """Each run of days that were observed and had no data.

        `with_node` adds the others of its node that were `silent` too, and those `delivering`.
        """
        gaps = shortfalls.find_gaps(self.delivery())
        if not with_node:
            return gaps
        others = {name: it for name, it in self._list_deliveries().items() if name != self.refdes}
        found = [shortfalls.find_silent(it.first_day, it.last_day, others) for it in records(gaps)]
        names = {
            column: [[short_code(name) for name in it if it[name] == is_silent] for it in found]
            for column, is_silent in (("silent", True), ("delivering", False))
        }
        return gaps.assign(**{column: pd.Series(it, dtype=object) for column, it in names.items()})

    def flags(self) -> pd.DataFrame:
        """Counts of each flag by day, parameter and test. Empty without receipts."""
        return self._keep("flags", lambda: self.report.load_flags(self.cells)).drop(
            columns="refDes"
        )

    def failures(self) -> pd.DataFrame:
        """For each parameter that fails the gross-range test, its first and last failing day."""
        return shortfalls.find_failures(self.flags())

    def neighbours(self, metric: str = C3) -> pd.DataFrame:
        """The node's instruments by weeks, as computed before any fixed score."""
        return grid(self._node_cells, _check_metric(metric), "computed")

    def measurements(
        self, start: str | date, end: str | date, parameters: Sequence[str] | None = None
    ) -> "xr.Dataset":
        """The days `start` to `end` from the store. Only this and `diagnose` read a source."""
        from kpibook.extras.diagnose.measurements import read_measurements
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
        from kpibook.extras.diagnose.diagnose import diagnose

        weeks = self.report.document.weeks
        first, last = name_week(start or weeks[0]), name_week(end or weeks[-1])
        if first > last:
            raise UserError(
                f"The first week, {first}, is after the last, {last}. Check start and end."
            )
        window = Window.between(own_monday(first), read_day(last) - DAY, date.max)
        trials = limits if isinstance(limits, Mapping) else {"": limits} if limits else {}
        store = self._find_store()
        return diagnose(self.report.opened, self.refdes, store, window, trials, load_settings())

    def _find_store(self) -> str:
        from kpibook.sources.catalog import fetch_catalog

        report = self.report.opened
        if cited := report.list_cited():
            report = self.report.history.resolve("/".join(cited[-1]))
        if capture := report.find_receipts(ZARR):
            catalog = parse_catalog((capture.folder / CATALOG).read_bytes())
        else:
            catalog = fetch_catalog(load_settings())
        if not (store := catalog.stores.get(self.refdes)):
            raise UserError(f"The catalog names no zarr store for {self.refdes}.")
        return store


def _check_metric(metric: str) -> str:
    if metric not in METRICS:
        raise UserError(f"'{metric}' is not one of {', '.join(METRICS)}.")
    return metric


def _join_days(daily: "pd.Series[float]", cells: pd.DataFrame) -> pd.DataFrame:
    """`cells` are C1's, by week. A week that is known only as a whole takes one row."""
    weekly = cells[["delivered_bytes", "expected_bytes"]].astype(float)
    table = weekly.reindex(list(map(week_of, daily.index)))
    table.index = pd.DatetimeIndex(daily.index, name="day")
    is_daily = daily.notna().to_numpy() | (table.delivered_bytes.isna() & bool(daily.notna().any()))
    table["delivered_bytes"] = np.where(is_daily, daily, table.delivered_bytes)
    table["expected_bytes"] /= np.where(is_daily, 7, 1)
    table["days"] = np.where(is_daily, 1, 7)
    return table.iloc[np.flatnonzero(is_daily | (table.index.day_of_week == 0))]
