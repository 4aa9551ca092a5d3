"""The objects of one zarr store on S3, HTTP or disk, and the version of each that was read."""

import asyncio
import base64
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

import obstore
from obstore.exceptions import BaseError, GenericError, PermissionDeniedError
from obstore.store import HTTPStore, LocalStore, MemoryStore, S3Store
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import ObjectStore

from kpibook.config.settings import Settings, local_path
from kpibook.sources.listing import NotAnIndex, parse_index

CHANGED = "the store changed while it was being read"
UNREACHABLE = "the server could not be reached"


class StoreError(Exception):
    """Why a store could not be read. The text names no host or path: it goes into receipts."""


@dataclass(frozen=True)
class Origin:
    """Where the stores are. It is small, and travels to dask's workers."""

    url: str
    endpoint: str | None = None
    region: str = "us-west-2"
    timeout: float = 15

    @classmethod
    def of(cls, settings: Settings) -> "Origin":
        url = settings.zarr_url
        if not url.startswith(("s3://", "http://", "https://")):
            url = str(local_path(url).resolve())
        return cls(url, settings.s3_endpoint, settings.s3_region, settings.timeout_seconds)


@cache
def _connect(origin: Origin) -> Any:
    parts = urlsplit(origin.url)
    patience = timedelta(seconds=origin.timeout)
    client: Any = {"allow_http": True, "connect_timeout": patience, "read_timeout": patience}
    client["timeout"] = 40 * patience  # A whole chunk, on a slow line.
    retry: Any = {"max_retries": 2, "retry_timeout": 2 * patience}
    if parts.scheme == "s3":
        endpoint: Any = {"endpoint": origin.endpoint.rstrip("/")} if origin.endpoint else {}
        return S3Store(
            parts.netloc,
            prefix=parts.path.strip("/") or None,
            region=origin.region,
            skip_signature=True,
            client_options=client,
            retry_config=retry,
            **endpoint,
        )
    if parts.scheme in ("http", "https"):
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            client["default_headers"] = {"Authorization": b"Basic " + base64.b64encode(login)}
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        return HTTPStore(url, client_options=client, retry_config=retry)
    if not local_path(origin.url).is_dir():
        raise StoreError("the folder that `zarr_url` names does not exist")
    return LocalStore(origin.url)


@contextmanager
def _plain_causes() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except PermissionDeniedError:
        raise StoreError("access was denied (HTTP 403)") from None
    except (BaseError, OSError) as error:
        status = re.search(r"status code: (\d{3})", str(error))
        if "error sending request" in str(error):
            raise StoreError(UNREACHABLE) from None
        raise StoreError(f"HTTP {status[1]}" if status else "a read failed part-way") from None


def _version(meta: Any) -> str:
    # Apache marks an ETag weak only for the first second of a file's life.
    return f"{(meta['e_tag'] or '').removeprefix('W/')} {meta['size']} {meta['last_modified']}"


@dataclass
class Objects:
    origin: Origin
    store: str
    versions: dict[str, str | None] = field(default_factory=dict)
    """Of each object that was read whole. None for one that was absent."""
    fetched: list[int] = field(default_factory=list)
    """The size of each reply."""

    def get(self, key: str) -> memoryview | None:
        try:
            with _plain_causes():
                reply = obstore.get(_connect(self.origin), f"{self.store}/{key}")
                version, data = _version(reply.meta), memoryview(reply.bytes())
        except FileNotFoundError:
            self.note({key: None})
            return None
        self.note({key: version})
        self.fetched.append(len(data))
        return data

    def get_range(self, key: str, start: int, stop: int) -> memoryview | None:
        """Part of an object, which may end before `stop`."""
        try:
            with _plain_causes():
                try:
                    path = f"{self.store}/{key}"
                    part = obstore.get_range(_connect(self.origin), path, start=start, end=stop)
                except (GenericError, obstore.exceptions.NotSupportedError) as error:
                    if "range" not in str(error).lower().partition("debug source")[0]:
                        raise
                    whole = self.get(key)  # A plain web server may not serve ranges.
                    return None if whole is None else whole[start:stop]
        except FileNotFoundError:
            return None
        self.fetched.append(len(part))
        return memoryview(part)

    def list_folders(self) -> list[str]:
        with _plain_causes():
            backend = _connect(self.origin)
            if not isinstance(backend, HTTPStore):
                prefixes = obstore.list_with_delimiter(backend, self.store)["common_prefixes"]
                return [prefix.rpartition("/")[2] for prefix in prefixes]
            try:
                page = bytes(obstore.get(backend, self.store).bytes())
                return [name.rstrip("/") for name in parse_index(page, "/").folders]
            except (NotAnIndex, BaseError, FileNotFoundError):
                raise StoreError("no consolidated metadata, and no index to list") from None

    def note(self, versions: dict[str, str | None]) -> None:
        for key, version in versions.items():
            if self.versions.setdefault(key, version) != version:
                raise StoreError(CHANGED)

    def confirm(self) -> None:
        """Check that nothing that was read has changed since: a rebuild is not atomic."""
        for key in list(self.versions):
            try:
                with _plain_causes():
                    meta = obstore.head(_connect(self.origin), f"{self.store}/{key}")
                self.note({key: _version(meta)})
            except FileNotFoundError:
                self.note({key: None})


class ZarrView(ObjectStore):  # type: ignore[type-arg]
    """Lets zarr read through `Objects`, so that its reads are counted and versioned too."""

    def __init__(self, objects: Objects) -> None:
        super().__init__(MemoryStore(), read_only=True)
        self.objects = objects

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        data = await asyncio.to_thread(self.objects.get, key)
        if data is None:
            return None
        if isinstance(byte_range, RangeByteRequest):
            data = data[byte_range.start : byte_range.end]
        elif isinstance(byte_range, OffsetByteRequest):
            data = data[byte_range.offset :]
        elif isinstance(byte_range, SuffixByteRequest):
            data = data[-byte_range.suffix :]
        return prototype.buffer.from_bytes(data)

    async def list_dir(self, prefix: str) -> AsyncGenerator[str, None]:
        for name in await asyncio.to_thread(self.objects.list_folders):
            yield name
