"""Where the zarr stores are, and how to ask there: anonymously, and with patience."""

import base64
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from obstore.exceptions import BaseError, GenericError, NotSupportedError, PermissionDeniedError
from obstore.store import HTTPStore, LocalStore, S3Store
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from kpibook.config.locations import local_path
from kpibook.config.settings import Settings
from kpibook.sources.faults import Remedy, SourceError
from kpibook.sources.http import is_passing
from kpibook.sources.zarr.pacing import S3_CONNECTIONS, WEB_CONNECTIONS, Pacer, find_pacer

T = TypeVar("T")

UNREACHABLE = "the server could not be reached"
PATIENCE_SECONDS = 30.0
"""How long a server may go on answering that it is too busy."""

_CUT = "a chunk is corrupt: it is empty or cut short"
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


@dataclass(frozen=True)
class Origin:
    """Where the stores are. It is small, and travels to dask's workers."""

    url: str
    endpoint: str | None = None
    region: str = "us-west-2"
    timeout: float = 15
    threads: int = 2
    """How many may decode at once."""

    @classmethod
    def of(cls, settings: Settings, threads: int = 2) -> "Origin":
        url = settings.zarr_url
        if not url.startswith(("s3://", "http://", "https://")):
            url = str(local_path(url).resolve())
        return cls(url, settings.s3_endpoint, settings.s3_region, settings.timeout_seconds, threads)

    @property
    def is_web(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def is_local(self) -> bool:
        return not (self.is_web or self.url.startswith("s3://"))

    @property
    def pacer(self) -> Pacer:
        with _connecting:
            return find_pacer(
                self.threads, S3_CONNECTIONS if self.url.startswith("s3://") else WEB_CONNECTIONS
            )

    def ask(self, request: Callable[[Any], T]) -> T:
        """Call `request` with obstore's client. It raises FileNotFoundError or a StoreError."""
        with _connecting:
            connection = _connect(self)
        with self.pacer.connections:
            return connection.ask(request)


class _Connection:
    def __init__(self, client: Any) -> None:
        self.client, self.last_answer, self.gave_up = client, 0.0, -1.0
        self._retrying = Retrying(
            retry=retry_if_exception_type(Busy),
            stop=self._is_hopeless,
            wait=wait_random_exponential(multiplier=0.5, max=3),
            reraise=True,
        )

    def _is_hopeless(self, state: RetryCallState) -> bool:
        """Once one request has waited in vain, the rest wait only if any was answered since."""
        now = time.monotonic()
        if now - state.start_time > PATIENCE_SECONDS:
            self.gave_up = now
        return self.gave_up > max(self.last_answer, now - PATIENCE_SECONDS)

    def ask(self, request: Callable[[Any], T]) -> T:
        answer = self._retrying(_plain_causes()(request), self.client)
        self.last_answer = time.monotonic()
        return answer


@cache
def _connect(origin: Origin) -> _Connection:
    parts = urlsplit(origin.url)
    patience = timedelta(seconds=origin.timeout)
    client: Any = {"allow_http": True, "connect_timeout": patience, "read_timeout": patience}
    client["timeout"] = 40 * patience  # A whole chunk, on a slow line.
    retry: Any = {"max_retries": 2, "retry_timeout": 2 * patience}
    if parts.scheme == "s3":
        endpoint: Any = {"endpoint": origin.endpoint.rstrip("/")} if origin.endpoint else {}
        with _without_aws_variables():
            bucket = S3Store(
                parts.netloc,
                prefix=parts.path.strip("/") or None,
                region=origin.region,
                skip_signature=True,
                client_options=client,
                retry_config=retry,
                **endpoint,
            )
        return _Connection(bucket)
    if parts.scheme in ("http", "https"):
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            client["default_headers"] = {"Authorization": b"Basic " + base64.b64encode(login)}
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        return _Connection(HTTPStore(url, client_options=client, retry_config=retry))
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


@contextmanager
def _plain_causes() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except PermissionDeniedError:
        raise Denied("access was denied (HTTP 403)", Remedy.CHECK_STORE) from None
    except (BaseError, OSError) as error:
        raise _explain(error) from None


def _explain(error: Exception) -> StoreError:
    text = str(error)
    if "error sending request" in text:
        return StoreError(UNREACHABLE)
    if "without LOCATION" in text:  # How S3 turns away a request that went to another region.
        return StoreError(
            "the bucket is not in the region that `s3_region` names", Remedy.CHECK_STORE
        )
    if match := re.search(r"status code: (\d{3})", text):
        status = int(match[1])
        if status in (429, 503):
            return Busy(f"HTTP {status}: the server stayed too busy to answer")
        if status == 416:
            return StoreError(_CUT, Remedy.TELL_KEEPERS)
        return StoreError(
            f"HTTP {status}", Remedy.RERUN if is_passing(status) else Remedy.CHECK_STORE
        )
    if "Requested range was invalid" in text:
        return StoreError(_CUT, Remedy.TELL_KEEPERS)
    if "content-length header missing" in text.lower():
        return NoLength("the server does not say how long its files are", Remedy.CHECK_STORE)
    about_range = "range request" in text.lower() or "content-range" in text.lower()
    if isinstance(error, GenericError | NotSupportedError) and about_range:
        return NoRanges("the server does not serve part of a file", Remedy.CHECK_STORE)
    return StoreError("a read failed part-way")
