"""A capture on disk: `results/<date>/capture/<source>/`, replaced whole or not at all."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from kpibook.config.curated import Curated
from kpibook.config.weekly import Key
from kpibook.errors import UserError
from kpibook.files import encode_json, staging, sweep_scratch, write_all
from kpibook.weeks import Window, timestamp

Source = Literal["archive", "zarr"]

SOURCES: tuple[Source, ...] = ("archive", "zarr")
TABLES: dict[Source, str] = {"archive": "weekly_delivery.csv", "zarr": "weekly_science.csv"}
RECORD = "capture.json"
CATALOG = "catalog.csv"


class Capture(BaseModel):
    format: Literal[1] = 1
    source: Source
    kind: Literal["receipts", "placed", "imported"]
    """`placed` and `imported` captures hold a weekly table and no receipts."""
    window: Window | None
    captured_at: str = Field(default_factory=timestamp)
    """Of the first attempt, so no receipt is older."""
    catalog_captured_at: str | None = None
    read_with: dict[str, Any] = {}
    """The settings that said where to read, as far as they may be disclosed."""
    attempts: int = 1
    synthetic: bool = False
    instruments: list[str]
    gaps: dict[str, list[str]] = {}
    """The weeks that could not be observed, by refDes."""
    absent: list[str] = []
    """Instruments whose archive folder is 404."""
    folder: Path = Field(default=Path(), exclude=True)

    @classmethod
    def read(cls, folder: Path) -> "Capture | None":
        if not folder.is_dir():
            return None
        try:
            capture = cls.model_validate_json((folder / RECORD).read_bytes())
        except (OSError, ValidationError):
            raise UserError(
                f"{folder / RECORD} is missing, damaged, or from a newer kpibook. Restore it from "
                "git, or move that folder away to have it restored from its packet or read anew."
            ) from None
        return capture.model_copy(update={"folder": folder})

    @classmethod
    def find(cls, report: Path, source: Source) -> "Capture | None":
        """The capture in force. After a kill between the two renames of `commit`, the old one."""
        folder = report / "capture" / source
        return cls.read(folder) or cls.read(folder.with_suffix(".outgoing"))

    @property
    def weeks(self) -> tuple[str, ...]:
        return self.window.weeks if self.window else ()

    @property
    def has_receipts(self) -> bool:
        return self.kind == "receipts"

    def unread(self) -> set[Key]:
        """Each instrument and week that the source did not answer for."""
        gaps = {**self.gaps, **dict.fromkeys(self.absent, self.weeks)}
        return {(refdes, week) for refdes, weeks in gaps.items() for week in weeks}

    def unobserved(self, curated: Curated) -> set[Key]:
        """Those of them that a score rests on."""
        metrics = ("technical", "retention") if self.source == "archive" else ("science",)
        return {
            (refdes, week)
            for refdes, week in self.unread()
            if any(map((terms := curated.terms(refdes, week)).needs, metrics))
            and not (refdes in self.absent and terms.expects_nothing)
        }

    def commit(self, report: Path, files: Mapping[str, bytes], suffix: str = "") -> "Capture":
        """Write this capture in full, then swap it in."""
        folder = report / "capture" / f"{self.source}{suffix}"
        outgoing = folder.with_suffix(".outgoing")
        old = None if suffix else self.find(report, self.source)
        with staging(folder) as fresh:
            write_all(fresh, {**files, RECORD: encode_json(self.model_dump(mode="json"))})
            if suffix:
                shutil.rmtree(folder, ignore_errors=True)
            elif folder.exists():
                shutil.rmtree(outgoing, ignore_errors=True)
                folder.rename(outgoing)
            fresh.rename(folder)
        if old and self._loses(old):
            stamp = timestamp().replace(":", "")
            outgoing.rename(folder.with_suffix(f".superseded-{stamp}-{fresh.suffixes[-2][1:]}"))
        elif old:
            shutil.rmtree(outgoing)
        return self.model_copy(update={"folder": folder})

    def _loses(self, old: "Capture") -> bool:
        """Whether the old capture holds anything that this one is no better copy of."""
        unseen = any(week in old.weeks for _, week in self.unread() - old.unread())
        return unseen or not (old.has_receipts and self.has_receipts)


def tidy(report: Path) -> None:
    """Remove what a killed commit had only staged. The caller holds the results lock."""
    sweep_scratch(report / "capture")
