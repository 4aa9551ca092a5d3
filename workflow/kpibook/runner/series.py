"""Time series and histograms through each lens, from sealed reports alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

from kpibook.config.rows import ROW_COLUMNS
from kpibook.files import encode_json
from kpibook.incidents.finding import COLUMNS
from kpibook.model.metrics import METRICS
from kpibook.model.workspace import SERIES, Workspace
from kpibook.record.history import SCORE_COLUMNS, History
from kpibook.scoring.means import describe_caveats, scored, tabulate_tenths
from kpibook.scoring.series import count_bins, histogram, make_lenses
from kpibook.views.site.lens import Lens, Trend

_COLUMNS = [*COLUMNS, *ROW_COLUMNS]


@dataclass(frozen=True)
class SeriesFilter:
    """The series that a backfill is limited to."""

    kind: str | None = None
    """`timeseries` or `histograms`."""
    lens: str | None = None
    metrics: str = "*"


class Series:
    """A function of the manifest alone, so adding a date and starting afresh agree."""

    def __init__(self, workspace: Workspace, own_lenses: dict[str, list[str]]) -> None:
        self.history = history = History(workspace, columns=_COLUMNS)
        self.reports, weeks = history.manifest.reports, history.weeks
        self._bins: dict[tuple[str, str], dict[str, Any]] = {}
        self.instruments: dict[str, str] = {}
        """Those of every current report, each with the latest that holds it."""
        self.caveats: dict[str, dict[str, str]] = {}
        """What each headline takes on trust or leaves out, by report or period and by metric."""
        for name in history.manifest.periods:
            cells = history.resolve(name).read_cells(SCORE_COLUMNS)
            self.caveats[name] = {metric: describe_caveats(cells, metric) for metric in METRICS}
            if name in self.reports:
                self.instruments |= dict.fromkeys(cells.refDes.unique(), name)
                self._bins |= {(name, it): count_bins(scored(cells, it)) for it in METRICS}
        self._origins = {
            (week, metric): name
            for week, metric, name, _, own in history.sources.to_numpy()
            if not own
        }
        tables = {it: tabulate_tenths(history.cells, it) for it in METRICS}
        self.lenses = {
            name: Lens(
                name,
                members,
                {it: Trend(tables[it].reindex(index=members, columns=weeks)) for it in METRICS},
            )
            for name, members in make_lenses(self.instruments, own_lenses).items()
        }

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
