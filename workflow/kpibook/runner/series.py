"""Time series and histograms through each lens, from sealed reports alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

import pandas as pd

from kpibook.files import encode_json
from kpibook.incidents import finding as incidents
from kpibook.model.metrics import METRICS
from kpibook.model.workspace import SERIES
from kpibook.record.history import History
from kpibook.record.whole import WholeRecord, list_weeks
from kpibook.scoring.means import describe_caveats, scored, tabulate_tenths
from kpibook.scoring.periods import Candidate, assemble
from kpibook.scoring.series import count_bins, histogram, make_lenses
from kpibook.views.site.lens import Lens, Trend

_COLUMNS = [*incidents.COLUMNS, "delivered_bytes", "baseline_row"]


@dataclass(frozen=True)
class SeriesFilter:
    """The series that a backfill is limited to."""

    kind: str | None = None
    """`timeseries` or `histograms`."""
    lens: str | None = None
    metrics: str = "*"


class Series:
    """A function of the manifest alone, so adding a date and starting afresh agree."""

    def __init__(self, history: History, own_lenses: dict[str, list[str]]) -> None:
        self.history, self.reports = history, history.manifest.reports
        self._bins: dict[tuple[str, str], dict[str, Any]] = {}
        self.instruments: dict[str, str] = {}
        """Those of every current report, each with the latest that holds it."""
        self.caveats = {
            name: _describe_caveats(history.resolve(name).read_cells(["metric", "reason"]))
            for name in history.manifest.periods.keys() - self.reports.keys()
        }
        """By report or period, and then metric."""
        weeks = list_weeks(history)
        self.record = WholeRecord(history, *assemble(self._read_reports(), weeks))
        self._origins = {
            (week, metric): name
            for week, metric, name, _, own in self.record.sources.to_numpy()
            if not own
        }
        tables = {it: tabulate_tenths(self.record.cells, it) for it in METRICS}
        self.lenses = {
            name: Lens(
                name,
                members,
                {it: Trend(tables[it].reindex(index=members, columns=weeks)) for it in METRICS},
            )
            for name, members in make_lenses(self.instruments, own_lenses).items()
        }

    def _read_reports(self) -> Iterator[Candidate]:
        """One at a time, so that memory holds only the cells that the whole record takes."""
        for name in reversed(self.reports):
            cells = self.history.resolve(name).read_cells(_COLUMNS)
            self.instruments = dict.fromkeys(cells.refDes.unique(), name) | self.instruments
            self.caveats[name] = _describe_caveats(cells)
            for metric in METRICS:
                self._bins[name, metric] = count_bins(scored(cells, metric))
            yield Candidate(name, self.reports[name].revision, cells)

    def describe(
        self, lens: str, metric: str, kind: str | None, dates: Sequence[str]
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """The files of one lens and metric, by their names in the lens's folder."""
        head = {"schema_version": 1, "lens": lens, "metric": metric}
        members, trend = self.lenses[lens].members, self.lenses[lens].trends[metric]
        if kind != "histograms":
            synthetic = any(it.synthetic for it in self.reports.values())
            points = [
                it | {"report": self._origins.get((it["week"], metric))} for it in trend.points
            ]
            values = {"instruments": members, "points": points}
            yield f"{metric}.json", {**head, "synthetic": synthetic, **values}
        for name in (dates or self.reports) if kind != "timeseries" else ():
            listed = self.reports[name]
            about = {"synthetic": listed.synthetic, "report": name, "revision": listed.revision}
            yield (
                f"{name}/{metric}.json",
                head | about | histogram(self._bins[name, metric], members),
            )

    def encode(self, only: SeriesFilter, dates: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """The selected files, by their paths in the site."""
        for lens, metric in product(self.lenses, METRICS):
            if only.lens in (None, lens) and fnmatchcase(metric, only.metrics):
                for name, values in self.describe(lens, metric, only.kind, dates):
                    yield f"{SERIES}/{lens}/{name}", encode_json(values)


def _describe_caveats(cells: pd.DataFrame) -> dict[str, str]:
    return {metric: describe_caveats(cells, metric) for metric in METRICS}
