"""How much of a scan goes on at once in one process: many requests, but little decoding."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

STORES_AT_ONCE = 12
"""Enough that some decode while the others wait."""
S3_CONNECTIONS = 64
WEB_CONNECTIONS = 16
"""A plain web server is given no more than the archive is."""
ALONE_BYTES = 256 * 2**20
"""Work on chunks that need more than this runs with no other decoding beside it."""
_TIME_CHUNKS_HELD = 8
"""Each takes about 25 MB from the start of its download until it is decoded."""


class Pacer:
    def __init__(self, threads: int, connections: int) -> None:
        self._threads, self._cores = threads, threading.Semaphore(threads)
        self._turn = threading.Lock()
        self._askers = ThreadPoolExecutor(connections, "kpibook-ask")
        self.connections = threading.Semaphore(connections)
        self.time_chunks = threading.Semaphore(max(_TIME_CHUNKS_HELD, 2 * threads))

    @contextmanager
    def decoding(self, working_bytes: int = 0) -> Iterator[None]:
        wanted = self._threads if working_bytes > ALONE_BYTES else 1
        with self._turn:
            for _ in range(wanted):
                self._cores.acquire()
        try:
            yield
        finally:
            self._cores.release(wanted)

    def ask_all(self, ask: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """Side by side. `ask` must not wait for `decoding`, or call this."""
        return list(self._askers.map(ask, items))


find_pacer = cache(Pacer)
