"""A built report, with the figures that those who present it share."""

from functools import cached_property
from typing import Any

from kpibook.model.metrics import METRICS
from kpibook.model.tables import ALERTS, DRIVERS, INCIDENTS, SUMMARY, WITNESS, records
from kpibook.record.report import ReportFolder
from kpibook.scoring.means import describe_caveats, means_by_metric
from kpibook.scoring.verdicts import measure_headline

PAGE_LAYOUT = 2
"""Raise it when the page is to show another figure or link than a sealed one has in that place."""


class Story(ReportFolder):
    layout = PAGE_LAYOUT

    def link(self, refdes: str, week: str, metric: str) -> str:
        """To a cell of its own page."""
        return f"#{refdes}/{week}" + f"/{metric}" * (self.layout > 1)

    @cached_property
    def means(self) -> dict[str, dict[str, Any]]:
        return means_by_metric(self.cells)

    @cached_property
    def caveats(self) -> dict[str, str]:
        return {metric: describe_caveats(self.cells, metric) for metric in METRICS}

    @cached_property
    def summary(self) -> dict[str, Any]:
        return {row.metric: row for row in records(SUMMARY.read(self.folder))}

    @cached_property
    def drivers(self) -> dict[str, list[Any]]:
        """By metric, the instruments that lost any points."""
        rows = records(DRIVERS.read(self.folder))
        return {it: [row for row in rows if row.metric == it and row.points_lost] for it in METRICS}

    @property
    def restated(self) -> str | None:
        """What it restates, as the subject of "was sent"."""
        if not (sent := self.context["sent"]):
            return None
        return (
            "the funder's workbook" if sent.get("from_workbook") else f"revision {sent['revision']}"
        )

    @property
    def rescore(self) -> tuple[list[str], list[str]]:
        """The dates that would score differently now: those to rerun, and those gone out."""
        sent = self.context.get("rescore_sent", [])
        return [it for it in self.context["rescore"] if it not in sent], sent

    @cached_property
    def alerts(self) -> list[Any]:
        return records(ALERTS.read(self.folder))

    @property
    def has_incidents(self) -> bool:
        """A packet of an earlier release has none, and is drawn as it was then."""
        return (self.folder / INCIDENTS.file).exists()

    @property
    def has_witnesses(self) -> bool:
        return (self.folder / WITNESS.file).exists()

    @cached_property
    def as_measured(self) -> dict[str, dict[str, Any]]:
        return measure_headline(self.cells, self.witness) if self.has_witnesses else {}

    @cached_property
    def incident_rows(self) -> list[Any]:
        return records(self.incidents)

    @cached_property
    def instruments(self) -> list[str]:
        return list(self.cells.refDes.unique())

    @cached_property
    def scored_weeks(self) -> list[str]:
        return sorted(self.cells.week.unique())
