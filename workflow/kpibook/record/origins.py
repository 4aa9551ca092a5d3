"""Follow cells to the dated reports that gave them, which hold their days, files and flags."""

from collections.abc import Callable, Iterable, Iterator
from os.path import commonprefix

import numpy as np
import pandas as pd

from kpibook.model.tables import DAILY_DELIVERY, FILES, FLAGS, Table
from kpibook.record.history import History
from kpibook.record.report import ReportFolder
from kpibook.scoring.delivery import classify_files
from kpibook.sources import ARCHIVE, ZARR
from kpibook.weeks import Window, week_of

_KEY = ["refDes", "week"]


class Origins:
    """`cells` are any of those of `report`, which may be a period or the whole record."""

    def __init__(self, report: ReportFolder, cells: pd.DataFrame, history: History) -> None:
        self.report, self.cells, self._history = report, cells, history
        self._names = cells.refDes.unique()
        # Of one instrument or node, only its own stretch of each table is parsed.
        self._prefix = commonprefix(list(self._names))  # noqa: RUF071

    def locate(self, metric: str) -> pd.DataFrame:
        """A metric's cells, each with the `report` and `revision` that it came from."""
        keys, document = self.cells.loc[self.cells.metric == metric, _KEY], self.report.document
        if document.origin != "reports":
            return keys.assign(report=document.name, revision=document.revision)
        sources = self.report.sources[self.report.sources.metric == metric].drop(columns="metric")
        usual = sources[sources.refDes == ""].drop(columns="refDes")
        return pd.concat([keys.merge(sources), keys.merge(usual)]).drop_duplicates(_KEY)

    def _visit(self, metric: str) -> Iterator[tuple[ReportFolder, pd.DataFrame]]:
        is_dated = self.report.document.origin != "reports"
        for (name, revision), keys in self.locate(metric).groupby(["report", "revision"]):
            yield (
                self.report if is_dated else self._history.resolve(f"{name}/{revision}"),
                keys[_KEY],
            )

    def _gather(
        self, metric: str, read: Callable[[ReportFolder], pd.DataFrame | None]
    ) -> list[pd.DataFrame]:
        """Of each report's rows, those of the cells that it gave."""
        parts = []
        for report, keys in self._visit(metric):
            if (rows := read(report)) is not None:
                parts.append(_add_weeks(rows).merge(keys)[rows.columns])
        return [it for it in parts if len(it)]

    def load(self, table: Table, metric: str) -> pd.DataFrame:
        """A table that has a row for an instrument and a week."""
        parts = self._gather(metric, lambda it: it.find_table(table, self._prefix))
        return pd.concat(parts or [table.frame()], ignore_index=True)

    def load_flags(self) -> pd.DataFrame:
        """By day. Empty without receipts."""
        parts = self._gather("science", lambda it: it.load(ZARR, FLAGS, self._prefix))
        flags = pd.concat(parts or [FLAGS.frame()])
        return flags.sort_values(["refDes", "day", "parameter", "test"], ignore_index=True)

    def load_files(self) -> pd.DataFrame | None:
        """Each with its `day` and `outcome`. None if no report has the archive's receipts."""
        parts = []
        for report, keys in self._visit("technical"):
            if capture := report.find_receipts(ARCHIVE):
                listed, window = capture.load(FILES, self._prefix), Window.of(keys.week)
                ignore = report.document.options.ignore
                found = classify_files(listed[listed.refDes.isin(self._names)], window, ignore)
                parts.append(_add_weeks(found[found.day != ""]).merge(keys))
        return pd.concat(parts, ignore_index=True) if parts else None

    def tabulate_days(self) -> pd.DataFrame:
        """Bytes delivered, as instruments by days. Unobserved, or without receipts, is NaN."""
        names, days = self._names, Window.of(self.report.document.weeks).days
        rows, weeks = _number(names), _number(map(week_of, days[::7]))
        sizes = np.full((len(names), len(weeks), 7), np.nan)
        known = self.cells[self.cells.delivered_bytes.notna()]
        for report, keys in Origins(self.report, known, self._history)._visit("technical"):
            if (daily := report.find_table(DAILY_DELIVERY, self._prefix)) is not None:
                sizes[keys.refDes.map(rows), keys.week.map(weeks)] = 0
                own = _add_weeks(daily).merge(keys)
                weekday = pd.to_datetime(own.day, format="%Y-%m-%d").dt.day_of_week
                places = (
                    it.to_numpy(int) for it in (own.refDes.map(rows), own.week.map(weeks), weekday)
                )
                sizes[*places] = own.delivered_bytes.to_numpy(float)
        return pd.DataFrame(sizes.reshape(len(names), -1), names, list(map(str, days)))


def _number(labels: Iterable[str]) -> dict[str, int]:
    return {label: number for number, label in enumerate(labels)}


def _add_weeks(rows: pd.DataFrame) -> pd.DataFrame:
    return rows if "week" in rows else rows.assign(week=rows.day.map(week_of).astype(object))
