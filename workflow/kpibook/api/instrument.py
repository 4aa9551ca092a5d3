"""One instrument of a report, as users' Python sees it: its scores, and where its losses lie."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from textwrap import TextWrapper
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kpibook.api.arguments import Day, WeekLabel, checked, choose_week
from kpibook.audit.explain import Explainer, state_value
from kpibook.audit.missing_files import find_missing_files
from kpibook.config.curated import Curated
from kpibook.config.rows import CuratedRow
from kpibook.config.settings import load_settings, name_week, read_day
from kpibook.errors import UserError
from kpibook.model.instruments import name_plainly, node_of, short_code
from kpibook.model.layout import size_range
from kpibook.model.metrics import C1, C2, C3, DELIVERY, GROSS_RANGE, KINDS, METRICS, find_metric
from kpibook.model.tables import FLAGS, records
from kpibook.model.workspace import CONFIG
from kpibook.record.report import Report
from kpibook.scoring.cells import LOSS
from kpibook.scoring.pivots import grid
from kpibook.scoring.science import count_present
from kpibook.sources import ARCHIVE, ZARR
from kpibook.sources.archive.receipts import classify_files
from kpibook.sources.gaps import describe_removals
from kpibook.views import leads
from kpibook.weeks import DAY, Window, own_monday, week_of

if TYPE_CHECKING:
    import xarray as xr

    from kpibook.api.report import LiveReport
    from kpibook.extras.diagnose.findings import Diagnosis
    from kpibook.extras.diagnose.limits import Span

_FAILURES = ["parameter", "first_day", "first_day_under_80", "last_day", "failed", "present"]
_NO_DATA = ("failed", "no_data", "store_behind", "unobserved")


@dataclass(repr=False)
class Instrument:
    """One instrument of a report, from `report.instrument(name)`. Start with `findings()`.

    A week is named by the Monday after it, so `week="2026-07-27"` is 20 to 26 July.
    `day="2026-07-27"` is the week that holds that day, 27 July to 2 August.
    """

    report: "LiveReport"
    refdes: str

    def __post_init__(self) -> None:
        """What takes seconds over a long record is read once for each build of the report."""
        self._deliveries = lru_cache(1)(self._read_deliveries)
        self._flags = lru_cache(1)(lambda _: load_flags(self.report, self.cells))

    def __repr__(self) -> str:
        return f"{name_plainly(self.refdes)}, {self.refdes}. {self.report}"

    @property
    def cells(self) -> pd.DataFrame:
        """Give the instrument's rows of `cells.csv`, one for each week and metric."""
        cells = self.report.opened.cells
        return cells[cells.refDes == self.refdes]

    @property
    def _node_cells(self) -> pd.DataFrame:
        cells = self.report.opened.cells
        return cells[cells.refDes.str.startswith(f"{node_of(self.refdes)}-")]

    @property
    def rules(self) -> list[CuratedRow]:
        """Give the rows of the team's settings that cover the instrument in these weeks."""
        rules = self.report.opened.curated.rules_for(self.refdes)
        return [rule for rule in rules if any(map(rule.covers, self.report.document.weeks))]

    @checked
    def scores(self, metric: str | None = None) -> pd.DataFrame:
        """Give a frame of its scores by week, capped at 100 as they count, each with its reason.

        With a metric, such as "C1", it has only that one's. `cells` has them before the cap.
        """
        cells = self.cells.assign(value=self.cells.value.clip(upper=100))
        wide = cells.pivot(index="week", columns="metric", values=["value", "reason"])
        columns = {
            f"{name}{tail}": wide[part, name]
            for name in (METRICS if metric is None else [find_metric(metric)])
            for part, tail in (("value", ""), ("reason", "_reason"))
            if (part, name) in wide
        }
        return pd.DataFrame(columns).infer_objects()

    def _require_week(self, label: str | None) -> str:
        if label is None:
            raise UserError("Say which week, as in day='2026-07-15' or week='2026-07-20'.")
        if label not in (weeks := set(self.cells.week)):
            name, span = self.report.opened.name, f"it runs from {min(weeks)} to {max(weeks)}"
            raise UserError(f"{name} has no week labelled {label}: {span}.")
        return label

    def _find_week(self, week: Day | None, day: Day | None) -> str:
        """A Monday is easily meant as the week before it, so this says how one was taken."""
        label, weeks = choose_week(week, day), self.report.document.weeks
        if label and day and label != day and read_day(day) == (monday := own_monday(label)):
            if str(monday) == weeks[-1]:
                label, other = weeks[-1], "which is the report's last week"
            else:
                other = f"and week='{monday}' gives the week before"
            print(f"This is {_name_days(label)}, {other}.", file=sys.stderr)
        return self._require_week(label)

    @checked
    def explain(self, week: Day | None = None, *, day: Day | None = None) -> str:
        """Give, as text, why the instrument has its scores in one week, as `kpibook explain` does.

        `week` is the Monday after that week, and `day` is any day in it.
        """
        label, report = self._require_week(choose_week(week, day)), self.report.opened
        cells = records(self.cells[self.cells.week == label])
        lines = [f"{self.refdes}, the week to {label} ({_name_days(label)})", report.heading]
        lines += report.document.marks
        if report.curated.data and report.curated.digest != Curated.read(CONFIG).digest:
            lines.append("config/ has changed since this was built.")
        why = Explainer(report).explain_week(cells)
        for cell in cells:
            lines += ["", f"{METRICS[cell.metric].title}: {state_value(cell)}"]
            lines += [f"  {name:<12}{text}" for name, text in why[cell.metric]]
        for capture in report.captures.values():
            for loss in (*capture.losses, *capture.two_readings):
                if loss.refdes == self.refdes and label in loss.weeks and not loss.accepted:
                    lines += ["", f"Unobserved, as {loss.cause}."]
            for removal in capture.removals:
                if removal.key == (self.refdes, label):
                    state = "An accepted removal" if removal.accepted else "A removal"
                    lines += ["", f"{state}: {describe_removals(capture, [removal])}."]
        return "\n".join(lines)

    @checked
    def findings(self) -> str:
        """Give, as text, what went wrong and any known cause: losses, gaps, files and flags."""
        wrapper = TextWrapper(96, "- ", "  ", break_on_hyphens=False)
        return "\n".join(map(wrapper.fill, self.list_findings()))

    @checked
    def list_findings(self) -> list[str]:
        """Give the findings as a list, with a few sentences for each."""
        lines = list(leads.describe_review(self.report.opened, self.cells))
        lines += leads.describe_incidents(self.report.opened, self.refdes)
        lines += leads.describe_settings(self.cells)
        lines += leads.describe_hidden(self.report.witness, self.refdes)
        lines += leads.describe_excess(self.cells)
        lines += leads.describe_gaps(self.gaps(with_node=True), self.delivery())
        with suppress(UserError):  # The lines above say that it has no receipts, or no data.
            week = self.lowest_week(*KINDS[DELIVERY])
            lines += leads.describe_faults(self.missing_files(week), week)
        return [*lines, *leads.describe_failures(self.failures(), self.flags(), self.cells)]

    @checked
    def lowest_week(self, *metrics: str) -> str:
        """Give its lowest week in these metrics, such as "C1", or in all. Of equals, the first.

        A typed-in score counts as what was measured, and a week with no data as 0. The answer is
        the Monday after that week, and any call here takes it to mean that week.
        """
        cells = self.cells[self.cells.metric.isin(list(map(find_metric, metrics or METRICS)))]
        verdicts = self.report.witness[["refDes", "week", "metric", "measured"]]
        cells = (cells if len(cells) else self.cells).merge(verdicts, "left")
        typed = cells.measured.astype(float).fillna(cells.computed).fillna(cells.value)
        scores = cells.value.mask(cells.reason == "fixed", typed)
        # An instrument that is fixed at 100 and has no baseline may still have stopped.
        is_silent = (cells.delivered_bytes == 0).fillna(False) & (cells.delivered_bytes.sum() > 0)
        scores = scores.mask(is_silent | cells.reason.isin(_NO_DATA), 0)
        return WeekLabel(cells.week.iloc[int(scores.fillna(101).clip(upper=100.5).argmin())])

    @checked
    def files(self, day: Day | None = None, *, week: Day | None = None) -> pd.DataFrame:
        """Give a frame of the archive's files in one week, or in all, each with its `outcome`.

        `day` is any day in that week, and `week` is the Monday after it.
        """
        if day is None and week is None:
            return self._list_files(self.report.document.weeks)
        return self._list_files([label := self._find_week(week, day)], f" for the week to {label}")

    def _list_files(self, weeks: Sequence[str], which: str = "") -> pd.DataFrame:
        report, cells, parts = self.report.opened, self.cells[self.cells.week.isin(weeks)], []
        for origin, keys in self.report.history.trace(report, cells, C1):
            if archive := origin.find_receipts(ARCHIVE):
                files = classify_files(archive, origin.document.options, self.refdes)
                files = files[files.day != ""]
                parts.append(files[files.day.map(week_of).isin(keys.week)])
        if not parts:
            raise UserError(f"{report.name} has no receipts{which}, so its files are not known.")
        files = pd.concat(parts).sort_values(["day", "name", "folder"], ignore_index=True)
        files["bytes"] = [size_range(size)[0] for size in files["size"]]
        return files[["day", "folder", "name", "size", "bytes", "outcome"]]

    @checked
    def missing_files(self, day: Day | None = None, *, week: Day | None = None) -> pd.DataFrame:
        """Give a frame of the files that are missing or short on one week's low days.

        `day` is any day in that week, and `week` is the Monday after it. A low day has under 80%
        of what was expected. It is compared with the nearest days at the full rate, or else with
        the nearest that are not low. Files are of one kind if their names differ only in digits.
        """
        label = self._find_week(week, day)
        daily = self.delivery().query("days == 1 & delivered_bytes >= 0")
        if daily[str(monday := own_monday(label)) : str(monday + 6 * DAY)].empty:
            why = "as it has no receipts or could not be measured"
            raise UserError(f"The files of the week to {label} are not known, {why}.")
        return find_missing_files(daily, label, self._list_files)

    @property
    def step(self) -> int:
        """Give the days in the shortest row of `delivery()`: 1, or 7 if only weeks are known."""
        return int(self.delivery().days.min())

    @checked
    def delivery(self) -> pd.DataFrame:
        """Give a frame of `delivered_bytes` and C1's `expected_bytes`, by day.

        A week whose files were not recorded has one row, with `days` of 7. What could not be
        measured is NaN.
        """
        return self._deliveries(self.report.opened)[self.refdes].copy()

    def _read_deliveries(self, report: Report) -> dict[str, pd.DataFrame]:
        """The `delivery` of each instrument of this one's node."""
        daily = self.report.history.tabulate_days(report, cells := self._node_cells)
        c1 = cells[cells.metric == C1].set_index("week")
        return {name: _join_days(daily.T[name], c1[c1.refDes == name]) for name in daily.index}

    @checked
    def gaps(self, with_node: bool = False) -> pd.DataFrame:
        """Give a frame with each run of days on which no data came.

        `with_node` adds the others of its node that were `silent` too, and those `delivering`.
        """
        others = dict(self._deliveries(self.report.opened))
        delivery, rows = others.pop(self.refdes), []
        is_empty = delivery.delivered_bytes == 0
        for _, run in delivery.days[is_empty].groupby((is_empty != is_empty.shift()).cumsum()):
            first, days = run.index[0].date(), int(run.sum())
            last, silent, delivering = first + (days - 1) * DAY, list[str](), list[str]()
            for refdes, other in others.items() if with_node else ():
                known = other[str(first) : str(last)].dropna().sum()
                if known.expected_bytes:
                    is_silent = 100 * known.delivered_bytes < (100 - LOSS) * known.expected_bytes
                    (silent if is_silent else delivering).append(short_code(refdes))
            rows.append((first, last, days, silent, delivering))
        gaps = pd.DataFrame(rows, columns=["first_day", "last_day", "days", "silent", "delivering"])
        return gaps if with_node else gaps.drop(columns=["silent", "delivering"])

    @checked
    def flags(self) -> pd.DataFrame:
        """Give a frame of QARTOD flag counts by day, parameter and test, if they were recorded."""
        return self._flags(self.report.opened).drop(columns="refDes")

    @checked
    def failures(self) -> pd.DataFrame:
        """Give a frame of when each parameter failed the gross-range test, the worst first."""
        flags, rows = self.flags().query(f"test == '{GROSS_RANGE}'"), []
        for name, days in flags.assign(present=count_present(flags)).groupby("parameter"):
            if len(failing := days[days.flag_4 > 0]):
                low = failing.day[100 * (failing.present - failing.flag_4) < LOSS * failing.present]
                dates = failing.day.min(), min(low, default=None), failing.day.max()
                rows.append((name, *dates, int(days.flag_4.sum()), int(days.present.sum())))
        frame = pd.DataFrame(rows, columns=_FAILURES)
        return frame.sort_values("failed", ascending=False, kind="stable", ignore_index=True)

    @checked
    def neighbours(self, metric: str = C3) -> pd.DataFrame:
        """Give a frame of its node's scores in one metric, such as "C1", by instrument and week.

        They are as measured: not capped, and before any is typed in or left out.
        """
        return grid(self._node_cells, find_metric(metric), "computed")

    @checked
    def measurements(
        self, start: Day, end: Day, parameters: Sequence[str] | None = None
    ) -> "xr.Dataset":
        """Give a Dataset of its values and their flags on the days `start` to `end`, both included.

        This reads the zarr store. `parameters` are by default all that have flags.
        """
        from kpibook.extras.diagnose.measurements import read_measurements
        from kpibook.sources.zarr.origin import Origin

        first, last = read_day(start), read_day(end)
        names = [parameters] if isinstance(parameters, str) else parameters
        return read_measurements(Origin.of(load_settings()), self._find_store(), first, last, names)

    @checked
    def diagnose(
        self,
        start: Day | None = None,
        end: Day | None = None,
        limits: "Mapping[str, Span] | Span | None" = None,
    ) -> "Diagnosis":
        """Give a diagnosis of why its C2 is low, to print or to `plot()`. This reads the store.

        It covers the report's weeks, or the weeks `start` to `end`. Name each by the Monday after
        it, or by another of its days. `limits` are ones to try, as in `{"ph": (6.9, None)}`.
        """
        from kpibook.extras.diagnose.diagnose import diagnose

        weeks = self.report.document.weeks
        first, last = name_week(start or weeks[0]), name_week(end or weeks[-1])
        if first > last:
            problem = f"The first week, {first}, is after the last, {last}"
            raise UserError(f"{problem}. Check start and end.")
        window = Window.between(own_monday(first), read_day(last) - DAY, date.max)
        trials = limits if isinstance(limits, Mapping) else {"": limits} if limits else {}
        store = self._find_store()
        return diagnose(self.report.opened, self.refdes, store, window, trials, load_settings())

    def _find_store(self) -> str:
        from kpibook.sources.catalog import fetch_catalog
        from kpibook.sources.roster import list_stores

        report = self.report.opened
        if cited := report.list_cited():
            report = self.report.history.resolve("/".join(cited[-1]))
        if capture := report.find_receipts(ZARR):
            stores = list_stores(capture.read_catalog(), capture.departed, capture.instruments)
        else:
            stores = fetch_catalog(load_settings()).stores
        if not (store := stores.get(self.refdes)):
            raise UserError(f"The catalog names no zarr store for {self.refdes}.")
        return store


def load_flags(report: "LiveReport", cells: pd.DataFrame) -> pd.DataFrame:
    """The daily flag counts behind some of a report's cells."""
    flags = report.history.gather(report.opened, cells, C2, FLAGS, ZARR)
    return flags.sort_values(["refDes", "day", "parameter", "test"], ignore_index=True)


def _name_days(week: str) -> str:
    return f"Monday {own_monday(week)} to Sunday {own_monday(week) + 6 * DAY}"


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
