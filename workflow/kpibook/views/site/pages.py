"""The site as a whole: its lenses, and the status of each sealed revision."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

from kpibook.config.curated import read_causes
from kpibook.config.settings import Settings
from kpibook.errors import count
from kpibook.incidents.finding import COLUMNS
from kpibook.model import workspace
from kpibook.model.metrics import CAVEATS, METRICS, format_caveats
from kpibook.model.tables import SCORE_COLUMNS
from kpibook.record.document import INCOMPLETE, SYNTHETIC, Mark
from kpibook.record.history import History
from kpibook.record.report import Report
from kpibook.scoring import means, series
from kpibook.views.charts import Axis
from kpibook.views.html import render_page
from kpibook.views.site.lenses import follow_lenses
from kpibook.weeks import Period

Pages = Iterator[tuple[str, bytes]]
"""Files, each with its path in the site."""
_COLUMNS = [*COLUMNS, "files", "baseline_row"]


def _list_caveats(report: Report) -> dict[str, str]:
    """By metric, what a headline takes on trust or leaves out. Its summary has most answers."""
    rows: list[Any] = [report.summary.get(metric) for metric in METRICS]
    if all(hasattr(row, "cells_fixed") and not row.cells_unobserved for row in rows):
        counts = ({reason: getattr(row, f"cells_{reason}") for reason in CAVEATS} for row in rows)
        return dict(zip(METRICS, map(format_caveats, counts), strict=True))
    cells = report.read_cells(SCORE_COLUMNS)
    return {metric: means.describe_caveats(cells, metric) for metric in METRICS}


class Website:
    """Its figures follow from the manifest alone, so adding a date and starting afresh agree."""

    def __init__(self, settings: Settings) -> None:
        self.history = history = History(settings.workspace, columns=_COLUMNS)
        self.axis, self.manifest = Axis(history.weeks), history.manifest
        self.reports, self.year_start = self.manifest.reports, settings.year_start_month
        self.causes = read_causes(settings.workspace.config)
        self.behind = self.manifest.periods_behind(self.year_start, self.causes)
        self.marks = [SYNTHETIC] if history.document.synthetic else []
        self.unobserved = set(history.document.coverage["all"].unobserved_instruments)
        self.superseded = [
            report
            for name, current in self.reports.items()
            for report in history.list_revisions(name)
            if report.revision != current.revision
        ]
        self.places: dict[str, str] = {}
        """The instruments of every current report, each with the latest revision that holds it."""
        self.bins: dict[tuple[str, str], dict[str, Any]] = {}
        for report in history.list_reports():
            cells = report.read_cells(["refDes", "metric", "value"])
            self.places |= dict.fromkeys(cells.refDes.unique(), str(report))
            self.bins |= {(report.name, name): series.count_bins(cells, name) for name in METRICS}
        self.caveats = {
            name: _list_caveats(history.resolve(name)) for name in self.manifest.periods
        }
        self.lenses = follow_lenses(history, series.make_lenses(self.places, settings.lenses))

    def list_marks(self, names: Iterable[str]) -> list[Mark]:
        """The marks of a page about these instruments."""
        if blind := self.unobserved.intersection(names):
            words = f"{count(len(blind), 'instrument')} could not be measured"
            return [*self.marks, Mark(INCOMPLETE, f"{words}, so means may read too high")]
        return self.marks

    def draw(self, template: str, path: str, **values: object) -> tuple[str, bytes]:
        """One of the site's pages, with its path. By default it leads to the latest report."""
        values = {"site": self, "marks": self.marks, "date": self.history.newest.name} | values
        return path, render_page(f"site/{template}", path.count("/"), **values)

    def draw_lenses(self) -> Pages:
        months = {date.fromisoformat(week).replace(day=1) for week in self.axis.weeks}
        holding = [Period.holding(month, self.year_start) for month in sorted(months)[::-1]]
        periods = {
            length: {by_length[length].name: by_length[length].weeks(()) for by_length in holding}
            for length in (12, 3, 1)
        }
        for name, lens in self.lenses.items():
            path, marks = f"{workspace.LENSES}/{name}.html", self.list_marks(lens.members)
            yield self.draw("lens.html", path, lens=lens, periods=periods, marks=marks)

    def has_bundle(self, name: str, revision: str) -> bool:
        return (self.history.workspace.results / workspace.locate_bundle(name, revision)).exists()

    def draw_revision_status(self) -> Pages:
        """What is true today of pages that are sealed, and so cannot change."""
        entries = self.manifest.periods
        listed = [(name, sealed.revision) for name, sealed in self.manifest.every_revision()]
        notices = {
            "superseded": [(name, key) for name, key in listed if key != entries[name].current],
            "sent": [(name, key) for name, key in listed if key in entries[name].sent],
            "outdated": [(name, entries[name].current) for name in self.behind if name in entries],
        }
        periods = [key for key in listed if key[0] not in self.reports]
        unbundled = [key for key in periods if not self.has_bundle(*key)]
        lists = {"listed": listed, "notices": notices, "periods": periods, "unbundled": unbundled}
        yield self.draw("revision_status.css", workspace.STANDING, **lists)
        for name in entries:
            yield self.draw("current.html", f"{workspace.CURRENT}/{name}.html", name=name)
