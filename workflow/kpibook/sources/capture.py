"""A capture on disk: `results/<date>/capture/<source>/`, replaced whole or not at all."""

import csv
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, Field, PlainSerializer, PlainValidator

from kpibook.config.catalog import Catalog
from kpibook.config.curated import Curated
from kpibook.config.settings import Settings
from kpibook.config.sheet import read_bytes
from kpibook.config.weekly import Key
from kpibook.errors import damaged_file
from kpibook.files import read_sealed, sha256, sha256_file
from kpibook.model.tables import Files, Frames, Table, encode_csv, encode_frames
from kpibook.sources import SOURCES, ZARR
from kpibook.sources.faults import Remedy, Replies
from kpibook.sources.kept import OUTGOING, RECORD, read_record, swap_in
from kpibook.sources.source import Source
from kpibook.weeks import Window, timestamp

if TYPE_CHECKING:
    import pandas as pd

CATALOG = "catalog.csv"
UNFINISHED = ".unfinished"
"""The suffix of a refresh that had gaps, and so did not replace the capture."""


class Loss(BaseModel):
    """Weeks for which an instrument's receipts cannot speak, though its others can."""

    refdes: str
    weeks: list[str]
    cause: str
    mend: Remedy
    accepted: bool = False


class Removal(BaseModel):
    """A week in which an instrument has lost over half of its bytes, or of its flags."""

    refdes: str
    week: str
    before: int
    after: int
    seen_in: str
    """The date of the report whose capture held `before`."""
    seen_at: str
    accepted: bool = False

    @property
    def key(self) -> Key:
        return self.refdes, self.week

    @property
    def weeks(self) -> list[str]:
        return [self.week]


def _find_source(name: object) -> Source:
    if str(name) not in SOURCES:
        raise ValueError("no such source")
    return SOURCES[str(name)]


class Capture(BaseModel):
    format: Literal[1, 2] = 2
    source: Annotated[Source, PlainValidator(_find_source), PlainSerializer(str)]
    kind: Literal["receipts", "placed", "imported"]
    """`placed` and `imported` captures hold a weekly table and no receipts."""
    window: Window | None
    captured_at: str = Field(default_factory=timestamp)
    """Of the first attempt, so no receipt is older."""
    catalog_captured_at: str | None = None
    read_with: dict[str, Any] = {}
    """The settings that said where to read, as far as they may be disclosed."""
    attempts: int = 1
    ticket: str = ""
    """Of the job that made it. See `workflow/rules/tickets.smk`."""
    synthetic: bool = False
    instruments: list[str]
    gaps: dict[str, list[str]] = {}
    """By refDes, the weeks of a listing or a store that could not be read."""
    absent: list[str] = []
    """Instruments whose archive folder is 404, or lists no year."""
    losses: list[Loss] = []
    removals: list[Removal] = []
    dropped: list[str] = []
    """Instruments that were expected here, and whose going the user has accepted."""
    sha256: dict[str, str] = {}
    """Of each file of receipts."""
    notebooks: dict[str, str] = {}
    """The checksum of each notebook that read the source."""
    folder: Path = Field(default=Path(), exclude=True)

    @classmethod
    def read(cls, folder: Path) -> "Capture | None":
        if (capture := read_record(cls, folder, [it.file for it in ZARR.memos])) is None:
            return None
        if (capture.format, capture.source, capture.kind) == (1, ZARR, "receipts"):
            capture.losses = _find_format_1_losses(capture)
        return capture

    @classmethod
    def find(cls, report: Path, source: Source) -> "Capture | None":
        """The capture in force. After a kill between the two renames of `swap_in`, the old one."""
        folder = report / "capture" / source.name
        return cls.read(folder) or cls.read(folder.with_suffix(OUTGOING))

    @classmethod
    def find_unfinished(cls, report: Path, source: Source) -> "Capture | None":
        return cls.read(report / "capture" / f"{source}{UNFINISHED}")

    @property
    def weeks(self) -> tuple[str, ...]:
        return self.window.weeks if self.window else ()

    @property
    def identity(self) -> str:
        return self.ticket or f"captured at {self.captured_at}, attempt {self.attempts}"

    def load(self, table: Table, prefix: str = "") -> "pd.DataFrame":
        """One of its receipts, which is empty if it has none."""
        return table.read(self.folder, prefix=prefix) if self.holds(table) else table.frame()

    def holds(self, table: Table) -> bool:
        return table.file in self.sha256 if table in self.source.memos else self.has_receipts

    def read_weekly(self) -> bytes:
        """The table that it holds in place of receipts."""
        return read_bytes(self.folder / self.source.weekly_file)

    def read_notebooks(self) -> Files:
        """Those that read the source, but for any that somebody has saved since."""
        names = (f"attempt-{number}.ipynb" for number in range(1, self.attempts + 1))
        checksums = self.notebooks or {
            name: sha256_file(self.folder / name) for name in names if (self.folder / name).exists()
        }
        found = {
            name: read_sealed(self.folder / Path(name).name, it) for name, it in checksums.items()
        }
        return {name: data for name, data in found.items() if data}

    def read_files(self) -> Files:
        """All that kpibook put in its folder, and nothing that anybody else did."""
        receipts = [CATALOG, *(it.file for it in (self.source.requests, *self.source.receipts))]
        receipts += [it.file for it in self.source.memos if self.holds(it)]
        names = [RECORD, *(receipts if self.has_receipts else [self.source.weekly_file])]
        return {name: (self.folder / name).read_bytes() for name in names} | self.read_notebooks()

    def encode(self, derived: Frames) -> Files:
        """The tables that were derived from it. One that was placed keeps its bytes."""
        if self.has_receipts:
            return encode_frames(derived)
        return {self.source.weekly_file: self.read_weekly()}

    def fingerprint(self, format_1: bool = False) -> list[object]:
        """What it observed, without when, where, or how many tries it took."""
        source = self.source
        if self.has_receipts:
            outcomes = encode_csv(source.requests.read(self.folder, source.outcome_columns))
            parts = [outcomes, *(table.read_text(self.folder) for table in source.receipts)]
        else:
            parts = [self.read_weekly()]
        # The weeks with two readings follow from the receipts, so they add nothing.
        unread = self.unread(with_two_readings=False)
        state_of_loss = [] if format_1 else [sorted(unread), self.accepted]
        return [source.name, self.kind, self.weeks, *state_of_loss, *map(sha256, parts)]

    def list_keys(self) -> set[Key]:
        """Each of its instruments in each of its weeks."""
        return {(refdes, week) for refdes in self.instruments for week in self.weeks}

    @property
    def has_receipts(self) -> bool:
        return self.kind == "receipts"

    @property
    def accepted(self) -> list[str]:
        """The instruments whose removals, or whose going, the user has accepted."""
        return sorted({*self.dropped, *(it.refdes for it in self.list_accepted())})

    def _list_shortfalls(self) -> list[Loss | Removal]:
        return [*self.losses, *self.removals]

    def list_accepted(self) -> list[Loss | Removal]:
        return [it for it in self._list_shortfalls() if it.accepted]

    @cached_property
    def two_readings(self) -> list[Loss]:
        """The weeks in which it is not known which digit of a store's flags is gross range."""
        if self.source is not ZARR or not self.has_receipts:
            return []
        # This spares most captures the loading of their flags. Format 1 did not record it.
        if self.format > 1 and b"stray_fails" not in ZARR.requests.read_text(self.folder):
            return []
        from kpibook.sources.zarr.receipts import list_two_readings

        return list_two_readings(self)

    def withheld(self) -> dict[str, set[str]]:
        """By refDes, the weeks that have receipts, but no figure that can be trusted."""
        weeks: dict[str, set[str]] = defaultdict(set)
        for it in (*self._list_shortfalls(), *self.two_readings):
            if not it.accepted:
                weeks[it.refdes].update(it.weeks)
        return dict(weeks)

    def list_known(self, curated: Curated) -> set[Key]:
        """The weeks that have a figure."""
        return self.list_keys() - self._list_unknown(curated)

    def _list_unknown(self, curated: Curated) -> set[Key]:
        """The figure of a missing folder is 0 if nothing is expected, and else unknown."""
        absent = ((refdes, week) for refdes in self.absent for week in self.weeks)
        return self._list_faults() | {it for it in absent if not curated.terms(*it).expects_nothing}

    def _list_faults(self, with_two_readings: bool = True) -> set[Key]:
        lost = [*self._list_shortfalls(), *(self.two_readings if with_two_readings else ())]
        weeks = [*self.gaps.items(), *((it.refdes, it.weeks) for it in lost if not it.accepted)]
        return {(refdes, week) for refdes, own in weeks for week in own}

    def unread(self, with_two_readings: bool = True) -> set[Key]:
        """Each instrument and week that the capture cannot speak for."""
        absent = {(it, week) for it in self.absent for week in self.weeks}
        return self._list_faults(with_two_readings) | absent

    def list_observed(self) -> set[Key]:
        accepted = {it.key for it in self.removals if it.accepted}  # Its folder may be 404.
        return self.list_keys() - self.unread() | accepted

    def unobserved(self, curated: Curated) -> set[Key]:
        """Those of them that a score rests on."""
        return {
            (refdes, week)
            for refdes, week in self._list_unknown(curated)
            if any(map(curated.terms(refdes, week).needs, self.source.metrics))
        }

    def commit(self, report: Path, files: Mapping[str, bytes], suffix: str = "") -> "Capture":
        """Write this capture in full, then swap it in. Any that was there is set aside."""
        folder = report / "capture" / f"{self.source}{suffix}"
        self.sha256 = {name: sha256(it) for name, it in files.items() if ".csv" in name}
        self.notebooks = {name: sha256(it) for name, it in files.items() if ".ipynb" in name}
        swap_in(folder, self, files)
        return self.model_copy(update={"folder": folder})


@dataclass(frozen=True)
class Earlier:
    """A capture that a new one is held against."""

    report: str
    capture: Capture

    @property
    def seen_at(self) -> str:
        """A table without receipts tells of the day of its report, whenever it was handed in."""
        return self.capture.captured_at if self.capture.has_receipts else self.report


@dataclass(frozen=True)
class Reading:
    """One read of one source, as its reader is given it."""

    capture: Capture
    """The new one. The reader notes in it what could not be read."""
    window: Window
    catalog: Catalog
    base: Capture | None
    """What a resumed read builds on."""
    earlier: Sequence[Earlier]
    settings: Settings
    curated: Curated
    replies: Replies
    threads: int

    def merge(self, found: Frames, keep: "Callable[[pd.DataFrame], pd.Series[bool]]") -> Frames:
        """New receipts with those to `keep` of the base, in the order of one unbroken read."""
        import pandas as pd

        merged = dict(found)
        for table in found:
            old = self.base.load(table) if self.base else table.frame()
            if len(old := old[keep(old)]):
                both = pd.concat([old, found[table]], ignore_index=True)
                merged[table] = both.sort_values(table.columns[:2], kind="stable")
        return merged


def _find_format_1_losses(capture: Capture) -> list[Loss]:
    """Format 1 counted torn stores and missing chunks, and does not say which weeks that spoilt."""
    path = capture.folder / "stores.csv"
    text = path.read_text("utf-8", "replace")
    stores = list(csv.DictReader(text.splitlines(), restval=""))
    if not text.endswith("\n") or len(stores) != len(capture.instruments):
        raise damaged_file(path)
    cause = "kpibook 0.1 found it torn or lacking chunks"
    return [
        Loss(refdes=store["refDes"], weeks=list(capture.weeks), cause=cause, mend=Remedy.RERUN)
        for store in stores
        if {"torn", "missing_chunks"} & set(store["damage"].split())
    ]
