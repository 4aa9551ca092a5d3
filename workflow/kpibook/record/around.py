"""A built report, set in the whole sealed record: every week before it, and for a period after."""

from collections.abc import Sequence
from functools import cache

import pandas as pd

from kpibook.config.causes import Cause
from kpibook.incidents.finding import COLUMNS
from kpibook.model.tables import DAILY_DELIVERY
from kpibook.record.history import History, join_reports
from kpibook.record.report import ReportFolder
from kpibook.sources import ARCHIVE
from kpibook.weeks import Window, is_date


class Record:
    def __init__(self, built: ReportFolder, history: History) -> None:
        self.built, self.history, name = built, history, built.document.name
        own = set(built.document.weeks)
        weeks = sorted(
            it for it in history.manifest.weeks - own if it < max(own) or not is_date(name)
        )
        # A dated report knows nothing of later ones, so that a rerun says what it said then.
        reports = [it for it in history.list_reports(weeks) if it.name < name or not is_date(name)]
        others, sources = join_reports(reports, weeks, lambda it: it.read_cells(COLUMNS))
        self.cells = pd.concat(
            [it[COLUMNS] for it in (built.cells, others) if len(it)], ignore_index=True
        )
        sources = pd.concat([sources, built.sources]).query(
            "metric == 'retention' and refDes == ''"
        )
        self._origins = dict(
            zip(sources.week, zip(sources.report, sources.revision, strict=True), strict=True)
        )
        self._read_days = cache(self._read_days_of)

    def list_daily_bytes(self, refdes: str, week: str) -> Sequence[int] | None:
        if (sizes := self._read_days(self._origins.get(week))) is None:
            return None
        return [sizes.get((refdes, str(day)), 0) for day in Window.of([week]).days]

    def _read_days_of(self, origin: tuple[str, str] | None) -> dict[tuple[str, str], int] | None:
        sealed = self.history.get(*origin) if origin else None
        if origin and (sealed is None or sealed.listed.origin == "imported"):
            return None
        if not (report := sealed or self.built).find_receipts(ARCHIVE):
            return None
        days = DAILY_DELIVERY.read(report.folder)
        return dict(zip(zip(days.refDes, days.day, strict=True), days.delivered_bytes, strict=True))

    def date_causes(self) -> dict[Cause, str]:
        """For each cause, the last week that had been reported when a report first had it."""
        report, history = self.built.document, self.history
        before = history.latest()
        if is_date(report.name):
            before = history.get(report.name) or next(
                iter(history.earlier_reports(report.name)), None
            )
        if not (report.causes and before and before.is_built):
            return dict.fromkeys(report.causes, report.weeks[-1])
        seen = before.context.get("causes_seen", {})
        return {it: seen.get(it.key, before.listed.last_week) for it in report.causes}
