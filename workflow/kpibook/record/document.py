"""`report.json`: what a revision is, with its tables. It holds no time, so it replays exactly."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any, Final, Literal

from pydantic import BaseModel, Field, StrictInt

from kpibook import older_formats
from kpibook.config.rows import Cause
from kpibook.config.settings import Options
from kpibook.errors import count, damaged_file
from kpibook.files import sha256
from kpibook.model.metrics import METRICS
from kpibook.model.workspace import DOCUMENT
from kpibook.record.sent import Sent
from kpibook.weeks import is_date

CALCULATION_VERSION = 4
"""Raise it whenever the same inputs would give other bytes in any replayed file."""
FORMAT: Final = 3
"""The version of the packet format."""
DISCLOSURE_VERSION: Final = 2
"""The version of the rules for what a packet leaves out. See `runner.redact`."""
LEGACY_CALCULATION = 0
"""Numbers that the earlier tool published."""
NAME_PATTERN = r"^(\d{4}-\d\d(-\d\d)?|fy-\d{4}(-q[1-4])?|all)$"
REVISION_PATTERN = r"^[0-9a-f]{16}$"

Origin = Literal["receipts", "weekly_tables", "imported", "reports"]


class Mark(str):
    """A warning that every page and picture of a revision must carry.

    `verify` looks for the label, so only the words after it are free to change.
    """

    __slots__ = ("label",)
    label: str

    def __new__(cls, label: str, words: str) -> "Mark":
        mark = super().__new__(cls, f"{label}: {words}")
        mark.label = label
        return mark


INCOMPLETE, PARTIAL = "Incomplete", "Partial"
SYNTHETIC = Mark("Synthetic data", "no figure here describes a real instrument")


class Coverage(BaseModel):
    kind: str
    """`receipts`, `placed`, `imported`, `reports` or `none`."""
    cells: int
    reasons: dict[str, int]
    unobserved_instruments: list[str]


class Figures(BaseModel):
    reported: float | None
    unrounded: float | None
    weeks: int


class Document(BaseModel, frozen=True):
    schema_version: Literal[1, 2, 3] = FORMAT
    calculation_version: StrictInt = CALCULATION_VERSION
    disclosure_version: Literal[1, 2] = DISCLOSURE_VERSION
    name: str = Field(pattern=NAME_PATTERN)
    revision: str = Field(pattern=REVISION_PATTERN)
    origin: Origin
    synthetic: bool
    complete: bool
    """No cell is unobserved."""
    partial: bool
    """A period with weeks missing."""
    bounds: dict[Literal["start", "end"], str]
    """UTC. The start is included and the end is not."""
    weeks: list[str] = Field(min_length=1)
    options: Options
    coverage: dict[str, Coverage]
    removals_accepted: list[str] = []
    """Instruments that lost data or left the catalog, which the user has said is real."""
    restates: Sent | None = None
    """For a period, what the funder had been sent when it was built."""
    causes: list[Cause] = []
    """The rows of `causes.csv` that touch its weeks."""
    witnesses: dict[str, str] = {}
    """The checksum of each witness's answer, if that says anything of the report."""
    headline: dict[str, Figures]
    """The figures of each metric. The keys say which metrics the report has."""
    tables: dict[str, dict[str, Any]]

    @classmethod
    def read(cls, folder: Path) -> "Document":
        return cls.decode((folder / DOCUMENT).read_bytes(), folder / DOCUMENT)

    @classmethod
    def decode(cls, data: bytes, path: Path) -> "Document":
        try:
            return _parse(data)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise damaged_file(path) from None

    def encode(self) -> bytes:
        """The JSON, indented for reading, except that each table takes one line."""
        empty = {key: True for key in ("restates", "causes", "witnesses") if not getattr(self, key)}
        absent = empty | older_formats.list_absent_keys(self.schema_version)
        values = self.model_dump(mode="json", exclude=absent)
        tables = ",\n".join(
            f"    {json.dumps(name)}: {json.dumps(table, separators=(',', ':'))}"
            for name, table in values.pop("tables").items()
        )
        head = json.dumps(values, indent=2).removesuffix("\n}")
        return f'{head},\n  "tables": {{\n{tables}\n  }}\n}}\n'.encode()

    @property
    def title(self) -> str:
        return name_title(self.name)

    @property
    def figures(self) -> str:
        """The headline, as the commands print it."""
        return ", ".join(
            f"{METRICS[metric].title} "
            + ("not scored" if figures.reported is None else f"{figures.reported:.1f}%")
            for metric, figures in self.headline.items()
        )

    @property
    def marks(self) -> list[Mark]:
        blind = {name for part in self.coverage.values() for name in part.unobserved_instruments}
        gone, is_imported = self.removals_accepted, self.origin == "imported"
        unseen = f"{count(len(blind), 'instrument')} could not be measured in some weeks"
        lost = f"{count(len(gone), 'instrument')} lost data or left since an earlier report"
        marks = {
            SYNTHETIC: self.synthetic,
            Mark(INCOMPLETE, f"{unseen}, so the figures may read too high"): blind,
            Mark("Removals accepted", lost): gone,
            Mark(PARTIAL, "weeks of this period are missing"): self.partial,
            Mark("Imported as published", "the earlier tool made these figures"): is_imported,
        }
        return [mark for mark, holds in marks.items() if holds]


def name_title(name: str) -> str:
    """A name as people write it: `fy-2026-q3` is "FY2026 Q3", and `2026-07` is "July 2026"."""
    if is_date(name):
        return f"Report of {name}"
    if name.startswith("fy-"):
        return name.replace("fy-", "FY").replace("-q", " Q")
    return "The whole record" if name == "all" else f"{date.fromisoformat(name + '-01'):%B %Y}"


@lru_cache(maxsize=2)
def _parse(data: bytes) -> Document:
    """Planning a run asks for the same one many times, and that of a long period is large."""
    return Document.model_validate(older_formats.upgrade_document(json.loads(data)))


def describe_tables(
    files: Mapping[str, bytes], in_full: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Each table's checksum, and for those `in_full` its columns and rows as text."""
    tables: dict[str, dict[str, Any]] = {}
    for name, data in sorted(files.items()):
        tables[name] = {"sha256": sha256(data)}
        if name in in_full:
            columns, *rows = csv.reader(
                io.StringIO(data.decode("utf-8-sig", "replace"), newline="")
            )
            tables[name] |= {"columns": columns, "rows": rows}
    return tables
