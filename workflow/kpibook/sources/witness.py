"""What the rest of kpibook knows of a witness: a record that explains, and changes no score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module

from kpibook.config.settings import Settings
from kpibook.model.tables import Table
from kpibook.sources.faults import Remedy, SourceError
from kpibook.weeks import Window

STAGE = "ask_witnesses"
"""The rule and the notebook that ask them all."""


@dataclass(frozen=True)
class Question:
    instruments: Sequence[str]
    window: Window
    settings: Settings


@dataclass(frozen=True)
class Answer:
    rows: Sequence[Sequence[object]] = ()
    """Of the witness's table."""
    summary: str = ""
    """What it holds, in a few words."""
    reply: bytes | None = None
    """As it came, if it may be kept."""
    fault: SourceError | None = None
    """Why some of it, or all, is lacking."""


@dataclass(frozen=True, eq=False)
class Witness:
    name: str
    """Of its folder here, of its folder in `capture/`, and in `may_read`."""
    title: str
    table: Table
    settings: tuple[str, ...]
    """Those that shape its answer. The first says where it is."""
    locate: Callable[[Settings], str | None]
    """None if it is turned off."""
    knows_only_now: bool = False
    keys: tuple[str, ...] = ()
    """If a blank in its table means "not known", the columns that name a row. An earlier answer's
    figure then stands where a later one has none."""

    def __str__(self) -> str:
        return self.name

    def ask(self, question: Question) -> Answer:
        """Calls `ask` in its folder's `reader.py`. Whatever goes wrong is a part of the answer."""
        reader = import_module(f"kpibook.sources.{self.name}.reader")
        try:
            answer: Answer = reader.ask(self.locate(question.settings), question)
        except SourceError as error:
            return Answer(fault=error)
        except Exception as error:  # Its absence must stop nothing.
            cause = f"its answer is not laid out as expected ({type(error).__name__})"
            return Answer(fault=SourceError(cause, Remedy.SEND_REPLY))
        return answer
