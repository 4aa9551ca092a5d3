"""Polite, bounded GETs from one server, and the one way in which any request is tried again."""

import gzip
import io
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar
from urllib.parse import quote

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential

from kpibook import __version__
from kpibook.config.locations import local_path
from kpibook.sources.archive.listing import Index, NotAnIndex, parse_index
from kpibook.sources.faults import Remedy, SourceError

T = TypeVar("T")

MAX_PAGE_BYTES = 32 * 2**20
MAX_RETRY_AFTER_SECONDS = 45
TRIES = 3
BACKOFF_SECONDS = 0.5
BUSY = (429, 503)
_MAX_REDIRECTS = 3
_SHORTEST_SECRET = 6


class FetchError(SourceError):
    """Why a page could not be had."""

    status: int | None = None
    pause = 0.0
    """The seconds that the reply's Retry-After asks for."""
    tries = 0

    @classmethod
    def of(cls, response: httpx.Response) -> "FetchError":
        status = response.status_code
        error = cls(f"HTTP {status}", Remedy.RERUN if is_passing(status) else Remedy.TELL_KEEPERS)
        error.status, error.pause = status, _read_retry_after(response) if status in BUSY else 0
        return error


def retry(
    request: Callable[[], T],
    is_worth_retrying: Callable[[BaseException], bool],
    backoff: Callable[[RetryCallState], float],
    is_hopeless: Callable[[RetryCallState], bool] = lambda state: state.attempt_number >= TRIES,
) -> T:
    """Between tries, wait for the longer of the back-off and any pause that was asked for."""

    def wait(state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        return max(backoff(state), error.pause if isinstance(error, FetchError) else 0)

    condition = retry_if_exception(is_worth_retrying)
    return Retrying(time.sleep, is_hopeless, wait, condition, reraise=True)(request)


def is_passing(status: int) -> bool:
    """Whether a request that failed with this status may succeed later."""
    return status >= 500 or status in (408, 429)


def join_folder(base: str, folder: str) -> httpx.URL:
    """The URL of a folder below `base`, with the login and query of that."""
    url = httpx.URL(base)
    return url.copy_with(path=quote(f"{url.path.rstrip('/')}/{folder}"))


class Server:
    """Retries with back-off, pauses every thread for `Retry-After`, and gives up on a dead server.

    A server is taken for dead when no request has had a good answer for twice the time-out.
    Later requests then fail at once, so that a run ends in bounded time.
    """

    def __init__(
        self,
        timeout: float,
        *,
        anywhere: bool = False,
        max_bytes: int = MAX_PAGE_BYTES,
        max_seconds: float | None = None,
    ) -> None:
        self.timeout, self.anywhere, self.max_bytes = timeout, anywhere, max_bytes
        self.max_seconds = max_seconds or 2 * timeout
        """How long the body of one reply may take."""
        self.answered = False
        self._last_answer = time.monotonic()
        self._resume_at = 0.0
        self._dead: str | None = None
        self._ssl = httpx.create_ssl_context()
        # A pool of one for each thread: a shared pool costs more CPU than parsing the pages.
        self._clients: dict[int, httpx.Client] = {}

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def get(self, url: httpx.URL, parse: Callable[[bytes], T]) -> tuple[T, int]:
        """A page as parsed, and the tries that it took. `parse` may raise FetchError too."""
        tries = 0

        def attempt() -> T:
            nonlocal tries
            if self._dead:
                raise FetchError(self._dead)
            while (pause := self._resume_at - time.monotonic()) > 0:
                time.sleep(pause)
            tries += 1
            try:
                page = parse(self._download(url))
            except FetchError as error:
                self._note_failure(error)
                raise
            self.answered, self._last_answer = True, time.monotonic()
            return page

        try:
            return retry(attempt, self._is_worth_retrying, wait_exponential(BACKOFF_SECONDS)), tries
        except FetchError as error:
            error.tries = tries
            raise

    def get_index(self, url: httpx.URL) -> tuple[Index, int]:
        def parse(page: bytes) -> Index:
            try:
                return parse_index(page, str(url))
            except NotAnIndex as error:
                raise FetchError(str(error), Remedy.SEND_REPLY, page) from None

        return self.get(url, parse)

    def _is_worth_retrying(self, error: BaseException) -> bool:
        return isinstance(error, FetchError) and error.mend.may_pass and not self._dead

    def _note_failure(self, error: FetchError) -> None:
        now = time.monotonic()
        if error.status == httpx.codes.NOT_FOUND:
            self.answered, self._last_answer = True, now
        elif error.pause and now + error.pause - self._last_answer > MAX_RETRY_AFTER_SECONDS:
            self._dead = f"{error}: the server asks for a pause of {error.pause:.0f} s"
            raise FetchError(self._dead) from None
        elif now - self._last_answer > 2 * self.timeout and error.mend.may_pass:
            self._dead = self._dead or f"the server stopped answering: {error}"
        self._resume_at = max(self._resume_at, now + error.pause)

    def _client(self) -> httpx.Client:
        if (thread := threading.get_ident()) not in self._clients:
            self._clients[thread] = httpx.Client(
                verify=self._ssl,
                timeout=self.timeout,
                headers={"User-Agent": f"kpibook/{__version__}", "Accept-Encoding": "gzip"},
            )
        return self._clients[thread]

    def _download(self, url: httpx.URL) -> bytes:
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                with self._client().stream("GET", url) as response:
                    if response.status_code == httpx.codes.OK:
                        return self._read_body(response)
                    if not response.has_redirect_location:
                        raise FetchError.of(response)
                    url = self._follow(url, url.join(response.headers["Location"]))
        except httpx.TimeoutException:
            raise FetchError("timed out") from None
        except httpx.ConnectError:
            raise FetchError("could not connect") from None
        except (httpx.HTTPError, httpx.InvalidURL):
            raise FetchError("the connection broke before the page ended") from None
        raise FetchError("redirected in a loop", Remedy.CHECK_FOLDER)

    def _follow(self, url: httpx.URL, target: httpx.URL) -> httpx.URL:
        if self.anywhere:
            return target
        to_https = (url.scheme, target.scheme, target.port) == ("http", "https", None)
        if target.host != url.host or not (
            to_https or (target.scheme, target.port) == (url.scheme, url.port)
        ):
            raise FetchError("redirected to another host", Remedy.CHECK_FOLDER)
        # Another folder's index, a parent's say, would pass for a folder with no data.
        if target.path.split("/")[-4:] != url.path.split("/")[-4:]:
            raise FetchError("redirected to another folder", Remedy.CHECK_FOLDER)
        return target

    def _read_body(self, response: httpx.Response) -> bytes:
        """A reply's body. It is unpacked here, since httpx would unpack it with no limit."""
        deadline = time.monotonic() + self.max_seconds

        def require_within_limits(size: int) -> None:
            if size > self.max_bytes:
                cause = f"the page is over the limit of {self.max_bytes >> 20} MiB"
                raise FetchError(cause, Remedy.TELL_KEEPERS)
            if time.monotonic() > deadline:
                raise FetchError("timed out")

        require_within_limits(int(response.headers.get("Content-Length", 0)))
        received = io.BytesIO()
        for part in response.iter_raw():
            received.write(part)
            require_within_limits(received.tell())
        body = received.getvalue()
        for _ in range(response.headers.get("Content-Encoding", "").lower().count("gzip")):
            try:
                body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(self.max_bytes + 1)
            except (gzip.BadGzipFile, zlib.error, EOFError):
                raise FetchError("the page's gzip is cut short or damaged") from None
            require_within_limits(len(body))
        return body


def fetch_url(url: str, timeout: float) -> bytes:
    """One file, from wherever its server redirects to."""
    try:
        with closing(Server(timeout, anywhere=True)) as server:
            return server.get(httpx.URL(url), bytes)[0]
    except httpx.InvalidURL:
        raise FetchError("it is not a URL") from None


def fetch_location(location: str, timeout: float, **query: str) -> bytes:
    """A URL with this query added to its own, or else a file. One that is missing is a 404."""
    if location.startswith(("http://", "https://")):
        url = httpx.URL(location)
        reply = fetch_url(str(url.copy_merge_params(query)), timeout)
        given = [value for key, value in url.params.multi_items() if key not in query]
        # The reply is kept, and a page of errors may repeat the request.
        for secret in (text for text in (url.password, *given) if len(text) >= _SHORTEST_SECRET):
            for spelling in (secret, quote(secret, safe="")):
                reply = reply.replace(spelling.encode(), b"(hidden)")
        return reply
    if not (path := local_path(location)).is_file():
        missing = FetchError("it is no file, and no URL that starts with http")
        missing.status = httpx.codes.NOT_FOUND
        raise missing
    if path.stat().st_size > MAX_PAGE_BYTES:
        raise FetchError(f"it is over the limit of {MAX_PAGE_BYTES >> 20} MiB", Remedy.TELL_KEEPERS)
    return path.read_bytes()


def _read_retry_after(response: httpx.Response) -> float:
    """The pause that a reply asks for, given in seconds or as a date."""
    text = response.headers.get("Retry-After", "").strip()
    try:
        if text.isdecimal():
            return float(text)
        return max(0.0, (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError):
        return 0.0
