"""Run many requests against the clock."""

import time
from collections.abc import Callable, Mapping
from multiprocessing.pool import ThreadPool
from typing import Generic, TypeVar

T = TypeVar("T")


class DeadlinePool(Generic[T]):
    """Starts the tasks at once. Its threads are daemons, so one that hangs holds nothing up."""

    def __init__(self, tasks: Mapping[str, Callable[[], T]], seconds: float, threads: int) -> None:
        self._deadline, self._pool = time.monotonic() + seconds, ThreadPool(threads)
        self._pending = {name: self._pool.apply_async(task) for name, task in tasks.items()}

    def collect(self) -> dict[str, T | None]:
        """Each task's result, or None if it had none in time."""
        with self._pool:
            for job in self._pending.values():
                job.wait(max(self._deadline - time.monotonic(), 0))
            return {name: job.get() if job.ready() else None for name, job in self._pending.items()}
