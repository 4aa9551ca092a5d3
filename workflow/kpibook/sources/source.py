"""What the rest of kpibook knows of a source."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from importlib import import_module
from types import ModuleType
from typing import cast

from kpibook.config.settings import Settings
from kpibook.config.weekly import Key
from kpibook.model.metrics import METRICS
from kpibook.model.tables import Table
from kpibook.sources.faults import Remedy, SourceError
from kpibook.weeks import Window

WITNESS_STAGE = "ask_witnesses"


@dataclass(frozen=True)
class Question:
    """What a witness is asked about."""

    instruments: Sequence[str]
    window: Window
    settings: Settings


@dataclass(frozen=True)
class Answer:
    """What a witness says: the rows of its table, and a summary of them in a few words."""

    rows: Sequence[Sequence[object]] = ()
    summary: str = ""
    reply: bytes | None = None
    """The reply as it came, if it may be kept."""
    fault: SourceError | None = None
    """Why some or all of the answer is lacking."""
    instruments: Sequence[str] = ()
    """The instruments for which having no row means that there is nothing to say."""


@dataclass(frozen=True, eq=False)
class Source:
    """Something that kpibook captures. A witness is a source that explains, and has no score."""

    name: str
    """The name of its folder or module here, of its folder in `capture/`, and in `may_read`."""
    title: str
    located_by: tuple[str, ...]
    """The settings that say where it is, or that shape its answer. A witness's URL is first."""
    answers: Table
    """The receipt with a row for each thing that was asked for."""
    stage: str = WITNESS_STAGE
    """The rule and the notebook that read it."""

    # For a source that is scored.
    command: str = ""
    outcome_columns: tuple[str, ...] = ()
    """The columns of `answers` that go into a revision: no time, place or cause."""
    receipts: tuple[Table, ...] = ()
    memos: tuple[Table, ...] = ()
    """What a read keeps to make the next one quicker. An older capture may lack these."""
    derived: tuple[Table, ...] = ()
    """The tables that follow from the receipts. The first is the weekly one."""
    parse_weekly: Callable[[bytes, str, date | None], Mapping[Key, object]] = lambda *_: {}
    format_amount: Callable[[int], str] = str
    is_primary: bool = False
    """Whether the source gives a report its instruments and weeks, so that an empty week is 0."""

    # For a witness.
    locate: Callable[[Settings], str | None] = lambda _: None
    """Gives the witness's location, or None if it is turned off."""
    knows_only_now: bool = False
    keys: tuple[str, ...] = ()
    """The columns that name a row, if an earlier answer's figure may fill a later one's blank."""

    def __str__(self) -> str:
        return self.name

    @property
    def is_witness(self) -> bool:
        return not self.derived

    @property
    def weekly_file(self) -> str:
        return self.derived[0].file

    @property
    def metrics(self) -> list[str]:
        return [name for name, metric in METRICS.items() if metric.source == self.name]

    @property
    def method(self) -> ModuleType:
        """A scored source's `receipts.py`, which is imported only now, since it needs pandas.

        It has four functions. `read` gets the receipts, and notes in the capture what they lack.
        `weigh` says how much a capture holds of each instrument and week, and `itemise` of each
        smallest thing that a later one could lack. `derive` gives the tables that follow.
        """
        return import_module(f"kpibook.sources.{self.name}.receipts")

    def ask(self, question: Question) -> Answer:
        """Call `ask` in a witness's module. Whatever goes wrong is a part of the answer."""
        reader = import_module(f"kpibook.sources.{self.name}")
        try:
            return cast(Answer, reader.ask(self.locate(question.settings), question))
        except SourceError as error:
            return Answer(fault=error)
        except Exception as error:  # A witness's absence must stop nothing.
            cause = f"its answer is not laid out as expected ({type(error).__name__})"
            return Answer(fault=SourceError(cause, Remedy.SEND_REPLY))
