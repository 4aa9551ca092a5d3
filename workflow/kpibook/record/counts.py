"""A date's bytes and flags by day and week. No edit changes them, so they are counted once."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from kpibook.config.curated import Curated
from kpibook.config.settings import Options
from kpibook.files import sha256_file
from kpibook.model.tables import Frames
from kpibook.record.derive import Captures, adjust_tables, derive_tables, join_cells
from kpibook.record.document import CALCULATION_VERSION
from kpibook.record.history import recall_tables
from kpibook.record.report import Sealed
from kpibook.runner.inputs import Inputs


@dataclass
class Counts:
    captures: Captures
    options: Options
    packet: Sealed | None
    """The date's current revision."""
    folder: Path | None = None
    """Where the capturing stages have written their tables."""
    _counted: Frames | None = None

    @classmethod
    def of(cls, inputs: Inputs) -> "Counts":
        return cls(inputs.captures, inputs.options, inputs.packet, inputs.folder)

    @cached_property
    def counted_in(self) -> Sealed | None:
        """The packet, if it has counted these very receipts, as those stages now count them."""
        sealed, receipts = self.packet, [it for it in self.captures.values() if it.has_receipts]
        if not (receipts and sealed and sealed.is_built):
            return None
        report = sealed.document
        if (report.calculation_version, report.options) != (CALCULATION_VERSION, self.options):
            return None
        now, then = (
            [it.model_dump() for it in side.values()] for side in (self.captures, sealed.captures)
        )
        names = [table.file for it in receipts for table in it.source.tables]
        written = [self.folder / it for it in names if self.folder and (self.folder / it).exists()]
        is_same = all(sha256_file(it) == sealed.find_checksum(it.name) for it in written)
        return sealed if now == then and is_same else None

    def derive(self, curated: Curated) -> Frames:
        if self._counted is None and self.counted_in:
            self._counted = recall_tables(self.counted_in)
        elif self._counted is None:
            self._counted = derive_tables(self.captures, curated, self.options)
        return adjust_tables(self.captures, self._counted, curated)

    def score(self, curated: Curated) -> pd.DataFrame:
        return join_cells(self.captures, self.derive(curated), curated)
