"""The whole record: every sealed week, read as one report. It is never built, so never stale."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from kpibook.config.curated import Curated, read_causes
from kpibook.config.settings import Options
from kpibook.errors import UserError, count
from kpibook.incidents.causes import attach_causes, suggest_causes
from kpibook.incidents.finding import COLUMNS, find_incidents, tabulate_incidents
from kpibook.model.tables import ANNOTATIONS, WITNESS
from kpibook.record.document import Coverage, Document
from kpibook.record.history import History
from kpibook.record.origins import Origins
from kpibook.record.report import ReportFolder, Sealed
from kpibook.sources import ARCHIVE, WITNESSES
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.sources.testimony import Testimony
from kpibook.sources.witness import Witness
from kpibook.weeks import Period, own_monday


def list_weeks(history: History) -> list[str]:
    """From the first sealed week to the last, with any that no report holds."""
    if not history.manifest.reports:
        raise UserError("No report is sealed yet. Run `kpibook run` or `kpibook import` first.")
    return Period.parse("all").weeks(history.manifest.weeks)


class WholeRecord(ReportFolder):
    """Its `cells` and `sources` are chosen as those of the period `all` are."""

    def __init__(self, history: History, cells: pd.DataFrame, sources: pd.DataFrame) -> None:
        self.history, self.cells, self.sources = history, cells, sources
        self.folder, self.weeks = history.workspace.published, list_weeks(history)
        self.reports = history.list_reports(self.weeks)
        self.origins = Origins(self, cells, history)

    @classmethod
    def read(cls, history: History) -> "WholeRecord":
        return cls(history, *history.assemble(list_weeks(history)))

    @property
    def latest(self) -> Sealed:
        return self.reports[-1]

    @property
    def heading(self) -> str:
        return f"The whole record, from {count(len(self.reports), 'sealed report')}"

    @cached_property
    def document(self) -> Document:
        """Its `revision` only tells one state of the record from another. No packet has it."""
        blind = list(self.cells.refDes[self.cells.reason == "unobserved"].unique())
        coverage = Coverage(kind="reports", cells=0, reasons={}, unobserved_instruments=blind)
        return Document(
            name="all",
            revision=self.history.manifest.basis(self.weeks),
            origin="reports",
            synthetic=any(it.listed.synthetic for it in self.reports),
            complete=not blind,
            partial=False,
            bounds={},
            weeks=self.weeks,
            options=Options(),
            coverage={"all": coverage},
            headline={},
            tables={},
        )

    @cached_property
    def curated(self) -> Curated:
        return self.latest.curated

    @cached_property
    def captures(self) -> dict[Source, Capture]:
        return {}

    @cached_property
    def testimonies(self) -> dict[Witness, Testimony]:
        return self.latest.find_testimonies(WITNESSES)

    @cached_property
    def days(self) -> pd.DataFrame:
        return self.origins.tabulate_days()

    @cached_property
    def witness(self) -> pd.DataFrame:
        fixed = Origins(self, self.cells[self.cells.reason == "fixed"], self.history)
        parts = [(it, fixed.load(WITNESS, it)) for it in ARCHIVE.metrics]
        return pd.concat([rows[rows.metric == it] for it, rows in parts], ignore_index=True)

    @cached_property
    def annotations(self) -> pd.DataFrame:
        """Each as the latest report that has it heard it."""
        tables = (it.find_table(ANNOTATIONS) for it in self.reports)
        notes = pd.concat(
            [it for it in tables if it is not None and len(it)] or [ANNOTATIONS.frame()]
        )
        notes = notes.drop_duplicates("id", keep="last").sort_values("start", kind="stable")
        return ANNOTATIONS.undefuse(notes.reset_index(drop=True))

    @cached_property
    def incidents(self) -> pd.DataFrame:
        """With the causes that `config/` now holds."""
        record, causes = self.cells[COLUMNS], read_causes(self.history.workspace.config)
        found = find_incidents(record, record.week.unique())
        seen = self.latest.context.get("causes_seen", {}) if causes else {}
        attach_causes(found, {it: seen.get(it.key, self.weeks[-1]) for it in causes}, record)
        table = tabulate_incidents(found, self.cells, self._list_daily_bytes)
        return suggest_causes(table, self.annotations)

    def _list_daily_bytes(self, refdes: str, week: str) -> Sequence[int] | None:
        if (monday := str(own_monday(week))) not in self.days.columns:
            return None
        row, column = self.days.index.get_loc(refdes), self.days.columns.searchsorted(monday)
        sizes = self.days.to_numpy()[row, column : column + 7]
        return None if np.isnan(sizes).any() else sizes.astype(int).tolist()
