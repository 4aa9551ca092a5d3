"""A report's folder, whether it is in `results/` or in a packet."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kpibook.config.curated import Curated
from kpibook.config.reminders import drop_reminders
from kpibook.errors import UserError, name_some
from kpibook.files import read_json, read_sealed, sha256_file
from kpibook.model.tables import (
    ANNOTATIONS,
    CELLS,
    COMPARISON,
    FINDINGS,
    INCIDENTS,
    PERIOD_SOURCES,
    RESTATEMENT,
    WITNESS,
    Files,
    Table,
)
from kpibook.model.workspace import CONFIG, DOCUMENT, PUBLISHED, Workspace
from kpibook.record.bag import TAG_MANIFEST, Bag
from kpibook.record.document import Document
from kpibook.record.manifest import MEND, Revision
from kpibook.sources import ARCHIVE, SOURCES, WITNESSES
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.sources.testimony import Testimony
from kpibook.sources.witness import Witness

if TYPE_CHECKING:
    import pandas as pd

_CURATED = re.compile(r"^data/config/")
_PARSED = re.compile(r"^data/(capture/|config/|[^/]*\.(csv|json)$)")
_RECOVER = (
    "Run `kpibook recover`, which mends a packet's folder from the ZIP beside it, or the ZIP from "
    "the folder. If both are damaged, it needs an archive copy, or you can restore them from git."
)


class ReportFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def is_built(self) -> bool:
        return (self.folder / DOCUMENT).is_file()

    @cached_property
    def document(self) -> Document:
        """`report.json`."""
        return Document.read(self.folder)

    @cached_property
    def cells(self) -> "pd.DataFrame":
        return CELLS.read(self.folder)

    @cached_property
    def incidents(self) -> "pd.DataFrame":
        """`incidents.csv`. A packet of an earlier release has none."""
        return INCIDENTS.undefuse(INCIDENTS.read_or_empty(self.folder))

    @cached_property
    def witness(self) -> "pd.DataFrame":
        """The verdict on each fixed cell. A packet of an earlier release has none."""
        return WITNESS.read_or_empty(self.folder)

    @cached_property
    def annotations(self) -> "pd.DataFrame":
        return ANNOTATIONS.undefuse(ANNOTATIONS.read_or_empty(self.folder))

    @cached_property
    def curated(self) -> Curated:
        """The curated files as this report used them."""
        return Curated.read(self.folder / CONFIG, sealed=True)

    @cached_property
    def captures(self) -> dict[Source, Capture]:
        return {it: found for it in SOURCES.values() if (found := Capture.find(self.folder, it))}

    @cached_property
    def testimonies(self) -> dict[Witness, Testimony]:
        found = {it: Testimony.find(self.folder, it) for it in WITNESSES.values()}
        return {witness: testimony for witness, testimony in found.items() if testimony}

    def hear(self, witness: Witness) -> "pd.DataFrame":
        """What a witness says of this report. Empty if it says nothing."""
        testimony = self.testimonies.get(witness)
        return testimony.load() if testimony else witness.table.frame()

    @cached_property
    def sources(self) -> "pd.DataFrame":
        """Which revision each of a period's cells came from. A dated report has none."""
        is_period = self.document.origin == "reports"
        return PERIOD_SOURCES.read(self.folder) if is_period else PERIOD_SOURCES.frame()

    @cached_property
    def context(self) -> dict[str, Any]:
        """What the report was compared with, from `metrics.json`."""
        return dict(read_json(self.folder / "metrics.json")["context"])

    @property
    def heading(self) -> str:
        return f"{self.document.title}, revision {self.document.revision}"

    def find_table(self, table: Table, prefix: str = "") -> "pd.DataFrame | None":
        """One of its derived tables or findings, unless it has no such table."""
        is_own = table in FINDINGS or table.file in self.document.tables
        is_there = is_own and (self.folder / table.file).exists()
        return table.read(self.folder, prefix=prefix) if is_there else None

    def list_cited(self) -> list[tuple[str, str]]:
        """The name and revision of each report that a period rests on, oldest first."""
        return sorted({*zip(self.sources.report, self.sources.revision, strict=True)})

    def list_comparisons(self) -> list[str]:
        """The tables that only some reports have, and that no replay gives."""
        has = {COMPARISON: self.document.origin == "reports", RESTATEMENT: self.context["sent"]}
        return [table.file for table in has if has[table]]

    def find_receipts(self, source: Source) -> Capture | None:
        capture = self.captures.get(source)
        return capture if capture and capture.has_receipts else None

    def load(self, source: Source, table: Table, prefix: str = "") -> "pd.DataFrame":
        """A source's receipt, or a table derived from its receipts. Empty if it has none."""
        if (capture := self.find_receipts(source)) is None:
            return table.frame()
        if table in source.tables:
            return table.read(self.folder, prefix=prefix)
        return capture.load(table, prefix)


class Sealed(ReportFolder):
    """A revision that the manifest lists. Nothing is read from it unchecked."""

    def __init__(self, workspace: Workspace, name: str, listed: Revision) -> None:
        self.name, self.listed, self._results = name, listed, workspace.results
        self.bag = Bag(workspace.packet(name, listed.revision), listed.sha256[TAG_MANIFEST])
        self.zip = self.bag.folder.with_suffix(".zip")

    def __str__(self) -> str:
        return f"{self.name}/{self.listed.revision}"

    @property
    def is_built(self) -> bool:
        return self.bag.folder.is_dir()

    @cached_property
    def folder(self) -> Path:  # type: ignore[override]
        """Its `data/`, once every file there that kpibook may parse has been checked."""
        require_whole(self.bag, Path(PUBLISHED, str(self)), _PARSED.search)
        return self.bag.folder / "data"

    @cached_property
    def document(self) -> Document:
        """Without checking the rest of the packet, since planning a run asks for it."""
        data = self._read(f"/data/{DOCUMENT}", f"data/{DOCUMENT}")
        return Document.decode(data, self.bag.folder / "data" / DOCUMENT)

    @cached_property
    def curated(self) -> Curated:
        """Likewise, since a period asks it of every report."""
        require_whole(self.bag, Path(PUBLISHED, str(self)), _CURATED.search)
        return Curated.read(self.bag.folder / "data" / CONFIG, sealed=True)

    def read_all(self) -> Files:
        """Every file of its `data/`."""
        require_whole(self.bag, Path(PUBLISHED, str(self)), lambda it: it in self.bag.checksums)
        files = self.bag.read_all()
        return {name[5:]: data for name, data in files.items() if name.startswith("data/")}

    @property
    def checksums(self) -> dict[str, str]:
        """Of each file of its bag, by its name there."""
        try:
            return self.bag.checksums
        except UserError as error:
            raise damaged_packet(Path(PUBLISHED, str(self)), [str(error)]) from None

    def find_checksum(self, name: str) -> str | None:
        """Of a file in its `data/`, if it has that file."""
        return self.checksums.get(f"data/{name}")

    def find_table(self, table: Table, prefix: str = "") -> "pd.DataFrame | None":
        """Without checking the rest of the packet."""
        if (checksum := self.find_checksum(table.file)) is None:
            return None
        name = f"{PUBLISHED}/{self}/data/{table.file}"
        return table.decode(read_checked(self._results, name, checksum), prefix=prefix)

    def read_zip(self) -> bytes:
        return self._read(".zip", "zip")

    def read_cells(self, only: Sequence[str] | None = None) -> "pd.DataFrame":
        """To build on, so without reminders. They are not kept in memory."""
        data = self._read(f"/data/{CELLS.file}", f"data/{CELLS.file}")
        return drop_reminders(CELLS.decode(data, only))

    def _read(self, tail: str, key: str) -> bytes:
        return read_checked(self._results, f"{PUBLISHED}/{self}{tail}", self.listed.sha256[key])

    def find_damage(self) -> list[str]:
        """How its bag and ZIP differ from what the manifest says of them."""
        is_whole = read_sealed(self.zip, self.listed.sha256["zip"]) is not None
        return self.bag.check() or [f"{self.zip.name} is missing or has changed"] * (not is_whole)

    def find_testimonies(self, names: Collection[str]) -> dict[Witness, Testimony]:
        """Those of these witnesses. The packet is opened and checked only if it has one."""
        if not any((self.bag.folder / "data/capture" / it).exists() for it in names):
            return {}
        return {witness: it for witness, it in self.testimonies.items() if witness.name in names}

    def list_captures(self) -> list[Capture]:
        """A dated report's, among which the archive's must be."""
        if ARCHIVE not in self.captures:
            raise UserError(f"The packet {self} has lost its capture. {MEND}")
        return list(self.captures.values())


def read_checked(results: Path, name: str, checksum: str) -> bytes:
    if (data := read_sealed(results / name, checksum)) is None:
        raise UserError(f"{name} is missing or has changed since it was sealed. {_RECOVER}")
    return data


def damaged_packet(folder: Path, problems: Sequence[str]) -> UserError:
    return UserError(f"The packet {folder} is damaged: {name_some(problems, 3)}. {_RECOVER}")


def require_whole(bag: Bag, place: Path, matters: Callable[[str], object] = bool) -> Bag:
    """`place` is what the message calls it."""
    if problems := bag.check(matters):
        raise damaged_packet(place, problems)
    return bag


def read_noted_checksum(page: Path) -> str | None:
    """Of the notebook that a job drew this page from. A page that somebody exported has none."""
    data = page.read_bytes() if page.exists() else b""
    noted = re.search(rb"SHA-256 <code>(\w+)</code></p>\s*</main>", data)
    return noted[1].decode() if noted else None


def is_as_run(notebook: Path) -> bool:
    """Whether an executed notebook and its page are still those that its job wrote."""
    return read_noted_checksum(notebook.with_suffix(".html")) == sha256_file(notebook)
