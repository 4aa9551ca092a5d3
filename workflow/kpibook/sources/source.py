"""What the rest of kpibook knows of a source."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from kpibook.config.curated import Curated
from kpibook.config.settings import Options
from kpibook.config.weekly import Key
from kpibook.model.metrics import METRICS
from kpibook.model.tables import Frames, Table

if TYPE_CHECKING:
    import pandas as pd

    from kpibook.sources.capture import Capture, Reading


class Method(Protocol):
    """The functions in a source's `receipts.py`."""

    def read(self, reading: Reading) -> Frames:
        """The receipts, with what they lack noted in the capture."""

    def weigh(self, capture: Capture, ignore: Sequence[str]) -> dict[Key, int]:
        """How much a capture holds of each instrument and week."""

    def itemise(self, capture: Capture) -> pd.Series[int]:
        """The same for each smallest thing that a later capture could lack."""

    def derive(self, capture: Capture, curated: Curated, options: Options) -> Frames:
        """Its derived tables."""


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    """Of its folder here, of its folder in `capture/`, and in `may_read`."""
    title: str
    stage: str
    """The rule and the notebook that read it."""
    command: str
    located_by: tuple[str, ...]
    """The settings that say where it is."""
    requests: Table
    """The receipt with a row for each thing that was asked for."""
    outcome_columns: tuple[str, ...]
    """Those of its columns that go into a revision: no time, place or cause."""
    receipts: tuple[Table, ...]
    tables: tuple[Table, ...]
    """What is derived from the receipts. The first is the weekly table, which can be placed."""
    parse_weekly: Callable[[bytes, str, date | None], Mapping[Key, object]]
    format_amount: Callable[[int], str]
    memos: tuple[Table, ...] = ()
    """What a read keeps to make the next one quicker. An older capture may lack these."""
    is_primary: bool = False
    """Whether it gives a report its instruments and weeks, so that an empty week scores 0."""

    def __str__(self) -> str:
        return self.name

    @property
    def weekly_file(self) -> str:
        return self.tables[0].file

    @property
    def metrics(self) -> list[str]:
        return [name for name, metric in METRICS.items() if metric.source == self.name]

    @property
    def method(self) -> Method:
        """Imported only now, since it needs pandas."""
        return cast(Method, import_module(f"kpibook.sources.{self.name}.receipts"))
