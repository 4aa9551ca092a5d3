"""A report: a date or a period, as it is built in `results/` or as it was sealed."""

import json
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kpibook import older_formats
from kpibook.config.curated import Curated
from kpibook.errors import UserError, damaged_file
from kpibook.model import tables
from kpibook.model.tables import Table, records
from kpibook.model.workspace import CONFIG, DOCUMENT
from kpibook.record.document import Document
from kpibook.record.manifest import MEND
from kpibook.record.packet import Packet
from kpibook.sources import ANNOTATOR, ARCHIVE, SOURCES, WITNESSES, ZARR
from kpibook.sources.capture import Capture, find_captures
from kpibook.sources.source import Source
from kpibook.weeks import is_date

if TYPE_CHECKING:
    import pandas as pd

_NOT_REPLAYED = (*tables.FINDINGS, tables.RESTATEMENT)
_PARSED = re.compile(r"^data/(capture/|config/|[^/]*\.(csv|json)$)")


class Report:
    """Every report answers the same questions. A table that it does not have is empty.

    A caller therefore need not ask whether the report has receipts, or which release made it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self.is_sealed = folder, False

    @classmethod
    def open_sealed(cls, packet: Packet) -> "Report":
        report = cls(packet.bag.folder / "data")
        report.packet, report.is_sealed = packet, True
        report.name, report.revision = packet.name, packet.listed.revision
        return report

    def __str__(self) -> str:
        return f"{self.name}/{self.revision}"

    @cached_property
    def packet(self) -> Packet:
        raise UserError(f"{self} is not sealed.")

    @cached_property
    def folder(self) -> Path:
        """The report's folder. In a packet, each file that kpibook may parse is checked first."""
        if self.is_sealed:
            self.packet.require_whole(_PARSED.search)
        return self._folder

    @property
    def is_built(self) -> bool:
        return self._folder.parent.is_dir() if self.is_sealed else self._has_file(DOCUMENT)

    def _has_file(self, name: str) -> bool:
        if self.is_sealed:
            return self.packet.find_checksum(name) is not None
        return (self._folder / name).is_file()

    def read(self, name: str) -> bytes:
        if self.is_sealed:
            return self.packet.read(name)
        if not self._has_file(name):
            raise damaged_file(self._folder / name)
        return (self._folder / name).read_bytes()

    # What the report is.

    @cached_property
    def document(self) -> Document:
        """`report.json`."""
        return Document.decode(self.read(DOCUMENT), self._folder / DOCUMENT)

    @cached_property
    def name(self) -> str:
        return self.document.name

    @cached_property
    def revision(self) -> str:
        return self.document.revision

    @property
    def is_period(self) -> bool:
        return not is_date(self.name)

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that this report has."""
        return list(self.document.headline)

    @property
    def heading(self) -> str:
        return f"{self.document.title}, revision {self.revision}"

    @cached_property
    def context(self) -> dict[str, Any]:
        """What the report was compared with, from `metrics.json`."""
        return dict(json.loads(self.read("metrics.json"))["context"])

    # What it was made from.

    @cached_property
    def curated(self) -> Curated:
        """The curated files as this report used them."""
        if self.is_sealed:
            self.packet.require_whole(lambda name: name.startswith(f"data/{CONFIG}/"))
        return Curated.read(self._folder / CONFIG, sealed=True)

    @cached_property
    def captures(self) -> dict[Source, Capture]:
        """The captures of the sources that are scored. A period has none of its own."""
        captures = find_captures(self.folder, SOURCES)
        if self.is_sealed and not self.is_period and ARCHIVE not in captures:
            raise UserError(f"The packet {self} has lost its capture. {MEND}")
        return captures

    @cached_property
    def witnesses(self) -> dict[Source, Capture]:
        """The captures of the witnesses. A packet is checked only if it has one."""
        has_any = any(path.stem in WITNESSES for path in self._folder.glob("capture/*"))
        return find_captures(self.folder, WITNESSES) if has_any else {}

    @property
    def kept(self) -> dict[Source, Capture]:
        """The captures of the witnesses and of the scored sources together."""
        return self.witnesses | self.captures

    def find_receipts(self, source: Source) -> Capture | None:
        capture = (self.witnesses if source.is_witness else self.captures).get(source)
        return capture if capture and capture.has_receipts else None

    def load(self, source: Source, table: Table | None = None, prefix: str = "") -> "pd.DataFrame":
        """One of a source's receipts. By default it is the source's answers."""
        capture, table = self.find_receipts(source), table or source.answers
        return capture.load(table, prefix) if capture else table.frame()

    @cached_property
    def sources(self) -> "pd.DataFrame":
        """`sources.csv`: the revision that each of a period's cells came from."""
        return self.table(tables.PERIOD_SOURCES)

    def list_cited(self) -> list[tuple[str, str]]:
        """The name and revision of each report that a period rests on, oldest first."""
        return sorted({*zip(self.sources.report, self.sources.revision, strict=True)})

    # Its tables.

    def has(self, table: Table) -> bool:
        """Whether a table is the report's own. An earlier build may have left others."""
        if (
            self.is_sealed
            or table in _NOT_REPLAYED
            or (table is tables.COMPARISON and self.is_period)
        ):
            return self._has_file(table.file)
        return table.file in self.document.tables

    def table(self, table: Table, prefix: str = "") -> "pd.DataFrame":
        """A table, with people's words as they wrote them. See `Table.decode` for `prefix`."""
        if not self.has(table):
            return table.frame()
        with tables.naming_damage(self._folder / table.file):
            return table.undefuse(table.decode(self.read(table.file), prefix=prefix))

    def read_cells(self, only: list[str] | None = None) -> "pd.DataFrame":
        """`cells.csv`, or some of its columns, without keeping it in memory."""
        with tables.naming_damage(self._folder / tables.CELLS.file):
            return older_formats.read_cells(self.read(tables.CELLS.file), only)

    @cached_property
    def cells(self) -> "pd.DataFrame":
        return self.read_cells()

    @cached_property
    def incidents(self) -> "pd.DataFrame":
        return self.table(tables.INCIDENTS)

    @cached_property
    def witness(self) -> "pd.DataFrame":
        """`witness.csv`: the verdict on each fixed cell."""
        return self.table(tables.WITNESS)

    @cached_property
    def annotations(self) -> "pd.DataFrame":
        return self.table(tables.ANNOTATIONS)

    @cached_property
    def review(self) -> "pd.DataFrame":
        """`review.csv`: each C2 score beside what OOI's staff noted of the same data."""
        return self.table(tables.REVIEW)

    def derive_review(self, cited: Mapping[str, "pd.DataFrame"]) -> "pd.DataFrame":
        """Work `review.csv` out. A period takes its rows from the reviews of its reports."""
        from kpibook.scoring.review import join_reviews, review_cells  # It needs pandas.

        if self.is_period:
            return join_reviews(self.cells, self.sources, cited)
        read = self.witnesses[ANNOTATOR].instruments if ANNOTATOR in self.witnesses else []
        notes = self.load(ANNOTATOR) if read else tables.ANNOTATIONS.frame()
        return review_cells(self.cells, notes, read, lambda: self.load(ZARR, tables.FLAGS))

    @cached_property
    def alerts(self) -> list[Any]:
        return records(self.table(tables.ALERTS))

    @cached_property
    def incident_rows(self) -> list[Any]:
        return records(self.incidents)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The row of `summary.csv` for each metric."""
        return {row.metric: row for row in records(self.table(tables.SUMMARY))}

    @cached_property
    def means(self) -> dict[str, dict[str, Fraction]]:
        """The weekly means of each metric."""
        from kpibook.scoring.means import means_by_metric  # It needs pandas.

        return means_by_metric(self.cells)

    @cached_property
    def instruments(self) -> list[str]:
        return list(self.cells.refDes.unique())

    @cached_property
    def scored_weeks(self) -> list[str]:
        return sorted(self.cells.week.unique())
