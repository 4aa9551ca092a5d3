"""A report's folder, whether it is in `results/` or in a packet."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kpibook.errors import UserError
from kpibook.files import read_json, sha256, sha256_file
from kpibook.model.curated import Curated
from kpibook.model.document import FILE, Document
from kpibook.model.manifest import MEND, Revision
from kpibook.model.tables import CELLS, Table
from kpibook.model.workspace import CONFIG, Workspace
from kpibook.sources import ARCHIVE, SOURCES
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source

if TYPE_CHECKING:
    import pandas as pd


class ReportFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def is_built(self) -> bool:
        return (self.folder / FILE).is_file()

    @cached_property
    def document(self) -> Document:
        """`report.json`."""
        return Document.read(self.folder)

    @cached_property
    def cells(self) -> "pd.DataFrame":
        return CELLS.read(self.folder)

    @cached_property
    def curated(self) -> Curated:
        """The curated files as this report used them."""
        return Curated.read(self.folder / CONFIG, sealed=True)

    @cached_property
    def captures(self) -> dict[Source, Capture]:
        return {it: found for it in SOURCES.values() if (found := Capture.find(self.folder, it))}

    @cached_property
    def context(self) -> dict[str, Any]:
        """What the report was compared with, from `metrics.json`."""
        return dict(read_json(self.folder / "metrics.json")["context"])

    def find_receipts(self, source: Source) -> Capture | None:
        capture = self.captures.get(source)
        return capture if capture and capture.has_receipts else None

    def load(self, source: Source, table: Table) -> "pd.DataFrame":
        """A source's receipt, or a table derived from its receipts. Empty if it has none."""
        if (capture := self.find_receipts(source)) is None:
            return table.frame()
        return table.read(self.folder) if table in source.tables else capture.load(table)


class Sealed(ReportFolder):
    """A revision that the manifest lists."""

    def __init__(self, workspace: Workspace, name: str, listed: Revision) -> None:
        self.name, self.listed, self.bag = name, listed, workspace.packet(name, listed.revision)
        super().__init__(self.bag / "data")

    def __str__(self) -> str:
        return f"{self.name}/{self.listed.revision}"

    def read_cells(self, only: Sequence[str] | None = None) -> "pd.DataFrame":
        """Held to the manifest's checksum, and not kept in memory."""
        path = self.folder / CELLS.file
        data = path.read_bytes() if path.is_file() else b""
        if sha256(data) != self.listed.sha256[f"data/{CELLS.file}"]:
            raise UserError(f"{path} is missing or has changed since it was sealed. {MEND}")
        return CELLS.decode(data, only)

    def list_captures(self) -> list[Capture]:
        """A dated report's, among which the archive's must be."""
        if ARCHIVE not in self.captures:
            raise UserError(f"The packet {self} has lost its capture. {MEND}")
        return list(self.captures.values())


def is_as_run(notebook: Path) -> bool:
    """Whether nobody has saved an executed notebook since its job, whose page has its checksum."""
    page = notebook.with_suffix(".html")
    noted = re.search(
        rb"SHA-256 <code>(\w+)</code></p>\s*</main>", page.read_bytes() if page.exists() else b""
    )
    return noted is None or noted[1].decode() == sha256_file(notebook)
