"""Run many requests against the clock."""

import time
from collections.abc import Callable, Mapping
from multiprocessing import TimeoutError as NoAnswer
from multiprocessing.pool import ThreadPool
from typing import Generic, TypeVar

T = TypeVar("T")


class DeadlinePool(Generic[T]):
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
