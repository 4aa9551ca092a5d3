"""Where the zarr stores are, and how to ask there: anonymously, and with patience."""

import base64
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from obstore.exceptions import BaseError, GenericError, NotSupportedError, PermissionDeniedError
from obstore.store import HTTPStore, LocalStore, S3Store
from tenacity import RetryCallState, wait_random_exponential

from kpibook.config.locations import local_path
from kpibook.config.settings import Settings
from kpibook.sources import REMOTE
from kpibook.sources.faults import Remedy, SourceError
from kpibook.sources.http import BUSY, is_passing, retry

T = TypeVar("T")
U = TypeVar("U")

MISSING = "the store does not exist"
MISSING_OR_DENIED = f"access was denied (HTTP 403), or {MISSING}"
UNREACHABLE = "the server could not be reached"
PATIENCE_SECONDS = 30.0
"""How long a server may go on answering that it is too busy."""

S3_CONNECTIONS = 128
WEB_CONNECTIONS = 16
"""A plain web server is given no more than the archive is."""
ALONE_BYTES = 256 * 2**20
"""Work on chunks that need more than this runs with no other decoding beside it."""
_connecting = threading.Lock()


class StoreError(SourceError):
    """Why a store could not be read."""


class Denied(StoreError):
    """HTTP 403. Where listing is not allowed, S3 gives it for a key that does not exist too."""


class Busy(StoreError):
    """HTTP 503 or 429, as S3's SlowDown."""


class NoRanges(StoreError):
    """A plain web server may serve only whole files."""


class NoLength(StoreError):
    """A reply that has no Content-Length, which obstore refuses."""


def missing_chunk(key: str) -> StoreError:
    return StoreError(f"chunk {key} is missing", Remedy.TELL_KEEPERS)


class Pacer:
    """How much goes on at once in one process: many requests, but little decoding."""

    def __init__(self, threads: int, connections: int) -> None:
        self._threads, self._cores = threads, threading.Semaphore(threads)
        self._turn = threading.Lock()
        self._askers = ThreadPoolExecutor(connections, "kpibook-ask")
        self.connections = threading.Semaphore(connections)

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
        """Ask side by side. `ask` must not wait for `decoding`, or call this."""
        return list(self._askers.map(ask, items))


_find_pacer = cache(Pacer)


@dataclass(frozen=True)
class Origin:
    """Where the stores are. It is small, and travels to dask's workers."""

    url: str
    endpoint: str | None = None
    region: str = "us-west-2"
    timeout: float = 15
    threads: int = 2
    """How many threads may decode at once."""

    @classmethod
    def of(cls, settings: Settings, threads: int = 2) -> "Origin":
        url = settings.zarr_url
        if not url.startswith(REMOTE):
            url = str(local_path(url).resolve())
        return cls(url, settings.s3_endpoint, settings.s3_region, settings.timeout_seconds, threads)

    @property
    def is_web(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def is_local(self) -> bool:
        return not self.url.startswith(REMOTE)

    @property
    def pacer(self) -> Pacer:
        connections = S3_CONNECTIONS if self.url.startswith("s3://") else WEB_CONNECTIONS
        with _connecting:
            return _find_pacer(self.threads, connections)

    def ask(self, request: Callable[[Any], T]) -> T:
        """Call `request` with obstore's client. It raises FileNotFoundError or a StoreError."""
        with _connecting:
            connection = _connect(self)
        with self.pacer.connections:
            return connection.ask(request)


@dataclass
class _Connection:
    client: Any
    last_answer: float = 0.0
    gave_up: float = -1.0

    def _is_hopeless(self, state: RetryCallState) -> bool:
        """Once one request has waited in vain, the rest wait only if any was answered since."""
        now = time.monotonic()
        if now - state.start_time > PATIENCE_SECONDS:
            self.gave_up = now
        return self.gave_up > max(self.last_answer, now - PATIENCE_SECONDS)

    def ask(self, request: Callable[[Any], T]) -> T:
        def attempt() -> T:
            try:
                return request(self.client)
            except FileNotFoundError:
                raise
            except (BaseError, OSError) as error:
                raise _explain(error) from None

        try:
            answer = attempt()  # To set up the retries would double the cost of a request.
        except Busy:
            wait = wait_random_exponential(multiplier=0.5, max=3)
            answer = retry(attempt, lambda error: isinstance(error, Busy), wait, self._is_hopeless)
        self.last_answer = time.monotonic()
        return answer


@cache
def _connect(origin: Origin) -> _Connection:
    parts = urlsplit(origin.url)
    patience = timedelta(seconds=origin.timeout)
    client: Any = {"allow_http": True, "connect_timeout": patience, "read_timeout": patience}
    client["timeout"] = 40 * patience  # A whole chunk, on a slow line.
    retries = {"max_retries": 2, "retry_timeout": 2 * patience}
    options: Any = {"client_options": client, "retry_config": retries}
    if parts.scheme == "s3":
        options |= {"prefix": parts.path.strip("/") or None, "region": origin.region}
        options |= {"endpoint": origin.endpoint.rstrip("/")} if origin.endpoint else {}
        with _without_aws_variables():
            return _Connection(S3Store(parts.netloc, skip_signature=True, **options))
    if origin.is_web:
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            client["default_headers"] = {"Authorization": b"Basic " + base64.b64encode(login)}
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        return _Connection(HTTPStore(url, **options))
    if not local_path(origin.url).is_dir():
        raise StoreError("the folder that `zarr_url` names does not exist", Remedy.CHECK_STORE)
    return _Connection(LocalStore(origin.url))


@contextmanager
def _without_aws_variables() -> Iterator[None]:
    """obstore reads them as it builds a client, has no switch for that, and lets some beat ours."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("AWS_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _explain(error: Exception) -> StoreError:
    """obstore has few kinds of exception, so its text has to tell the causes apart."""
    text = str(error)
    status = int(match[1]) if (match := re.search(r"status code: (\d{3})", text)) else None
    if isinstance(error, PermissionDeniedError):
        return Denied("access was denied (HTTP 403)", Remedy.CHECK_STORE)
    if "error sending request" in text:
        return StoreError(UNREACHABLE)
    if "without LOCATION" in text:  # How S3 turns away a request that went to another region.
        cause = "the bucket is not in the region that `s3_region` names"
        return StoreError(cause, Remedy.CHECK_STORE)
    if status in BUSY:
        return Busy(f"HTTP {status}: the server stayed too busy to answer")
    if status == 416 or (not status and "Requested range was invalid" in text):
        return StoreError("a chunk is corrupt: it is empty or cut short", Remedy.TELL_KEEPERS)
    if status:
        mend = Remedy.RERUN if is_passing(status) else Remedy.CHECK_STORE
        return StoreError(f"HTTP {status}", mend)
    if "content-length header missing" in text.lower():
        return NoLength("the server does not say how long its files are", Remedy.CHECK_STORE)
    about_range = "range request" in text.lower() or "content-range" in text.lower()
    if isinstance(error, GenericError | NotSupportedError) and about_range:
        return NoRanges("the server does not serve part of a file", Remedy.CHECK_STORE)
    return StoreError("a read failed part-way")
