"""What a check finds, and how to run many of them against the clock."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing import TimeoutError as NoAnswer
from multiprocessing.pool import ThreadPool
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass
class Section:
    """What was found of the config, or of one source."""

    title: str
    summary: str = ""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Each of these would stop a run, or leave its report incomplete."""
    fetches: str = ""
    """What a full run would ask of this source."""

    def describe(self) -> str:
        lines = [f"{self.title}: {self.summary}", *(f"  {note}" for note in self.notes)]
        lines += ["  PROBLEM: " + problem.replace("\n", "\n  ") for problem in self.problems]
        return "\n".join(lines)


class Errands(Generic[T]):
    """Starts the tasks at once. Its threads are daemons, so one that hangs holds nothing up."""

    def __init__(self, tasks: Mapping[str, Callable[[], T]], seconds: float, threads: int) -> None:
        self._deadline, self._pool = time.monotonic() + seconds, ThreadPool(threads)
        self._pending = {name: self._pool.apply_async(task) for name, task in tasks.items()}

    def collect(self) -> dict[str, T | None]:
        """None for a task that had no answer in time."""
        found: dict[str, T | None] = dict.fromkeys(self._pending)
        with self._pool:
            for name, result in self._pending.items():
                try:
                    found[name] = result.get(max(self._deadline - time.monotonic(), 0))
                except NoAnswer:
                    continue
        return found
