"""Time series, histograms and the front door, from sealed reports alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd

from kpibook.errors import UserError
from kpibook.files import encode_json, write_atomic
from kpibook.model.metrics import METRICS
from kpibook.model.settings import Settings
from kpibook.model.sheet import suggest
from kpibook.packets.history import SCORE_COLUMNS, History
from kpibook.scoring.means import describe_caveats, scored
from kpibook.scoring.periods import Candidate, assemble
from kpibook.scoring.series import count_bins, histogram, make_lenses, time_series
from kpibook.views.front_door import render_front_door
from kpibook.weeks import Period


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
        self._instruments: set[str] = set()
        self.caveats = {
            name: _describe_caveats(history.resolve(name).read_cells(["metric", "reason"]))
            for name in history.manifest.periods.keys() - self.reports.keys()
        }
        """By report or period, and then metric."""
        weeks = Period.parse("all").weeks(history.manifest.weeks)
        cells, sources = assemble(self._read_reports(), weeks)
        self.lenses = make_lenses(self._instruments, own_lenses)
        origin = {
            (week, metric): name for week, metric, name, _, own in sources.to_numpy() if not own
        }
        self.points: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for metric in METRICS:
            table = scored(cells, metric).pivot(index="refDes", columns="week", values="tenths")
            for lens, members in self.lenses.items():
                points = time_series(table.reindex(index=members, columns=weeks))
                self.points[lens, metric] = [
                    point | {"report": origin.get((point["week"], metric))} for point in points
                ]

    def _read_reports(self) -> Iterator[Candidate]:
        """One at a time, keeping of each only its histograms' counts."""
        for name in reversed(self.reports):
            cells = self.history.resolve(name).read_cells(SCORE_COLUMNS)
            self._instruments.update(cells.refDes.unique())
            self.caveats[name] = _describe_caveats(cells)
            for metric in METRICS:
                self._bins[name, metric] = count_bins(scored(cells, metric))
            yield Candidate(name, self.reports[name].revision, cells)

    def describe(
        self, lens: str, metric: str, kind: str | None, dates: Sequence[str]
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """The files of one lens and metric, by their names in the lens's folder."""
        head, members = {"schema_version": 1, "lens": lens, "metric": metric}, self.lenses[lens]
        if kind != "histograms":
            synthetic = any(it.synthetic for it in self.reports.values())
            values = {"instruments": members, "points": self.points[lens, metric]}
            yield f"{metric}.json", {**head, "synthetic": synthetic, **values}
        for name in (dates or self.reports) if kind != "timeseries" else ():
            listed = self.reports[name]
            about = {"synthetic": listed.synthetic, "report": name, "revision": listed.revision}
            yield (
                f"{name}/{metric}.json",
                head | about | histogram(self._bins[name, metric], members),
            )


def _describe_caveats(cells: pd.DataFrame) -> dict[str, str]:
    return {metric: describe_caveats(cells, metric) for metric in METRICS}


def write_series(
    settings: Settings,
    only: SeriesFilter | None = None,
    dates: Sequence[str] = (),
    force: bool = False,
) -> int:
    """Write the selected files that are missing or out of date, and say how many that was."""
    history, only = History(settings.workspace), only or SeriesFilter()
    if not history.manifest.reports:
        raise UserError("No report is sealed yet. Run `kpibook run` or `kpibook import` first.")
    series, written = Series(history, settings.lenses), 0
    if only.lens and only.lens not in series.lenses:
        hint = suggest(only.lens, series.lenses) or f" {settings.workspace.front_door} lists them."
        raise UserError(f"There is no lens '{only.lens}'.{hint}")
    for lens, metric in series.points:
        if only.lens in (None, lens) and fnmatchcase(metric, only.metrics):
            for name, values in series.describe(lens, metric, only.kind, dates):
                path = settings.workspace.series / lens / name
                written += _write(path, encode_json(values), force)
    behind = history.manifest.periods_behind(
        settings.year_start_month, settings.workspace.read_causes()
    )
    page = render_front_door(history.manifest, series.lenses, series.points, behind, series.caveats)
    write_atomic(settings.workspace.front_door, page)
    return written


def _write(path: Path, data: bytes, force: bool) -> bool:
    """Not atomic: there are thousands, and one that a kill cut short differs, and is rewritten."""
    if not force and path.exists() and path.read_bytes() == data:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return True
