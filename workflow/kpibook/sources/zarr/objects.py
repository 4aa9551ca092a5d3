"""The objects of one zarr store on S3, HTTP or disk, and the version of each that was read."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

import obstore
from obstore.store import MemoryStore
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import ObjectStore

from kpibook.sources.faults import Remedy, SourceError
from kpibook.sources.http import Server, join_folder
from kpibook.sources.zarr.origin import Denied, NoLength, NoRanges, Origin, StoreError

T = TypeVar("T")

CHANGED = "the store changed while it was being read"
MOST_JSON_MIB = 16
_PART_BYTES = 32 * 2**20
_UNTAGGED = "untagged"


def _version(meta: Any) -> str:
    # Apache marks an ETag weak only for the first second of a file's life.
    tag = (meta["e_tag"] or "").removeprefix("W/").strip('"')
    return f"{tag} {meta['size']}" if tag else f"{_UNTAGGED} {meta['size']} {meta['last_modified']}"


def read_size(version: str | None) -> int:
    return int(version.split()[1]) if version else 0


def is_tagged(version: str | None) -> bool:
    """Whether a version has an ETag, and so can vouch for an object a month later."""
    return version is not None and not version.startswith(_UNTAGGED)


@dataclass
class Objects:
    """An object that is denied reads as one that is absent, since S3 may not tell them apart."""

    origin: Origin
    store: str
    versions: dict[str, str | None] = field(default_factory=dict)
    """The version of each object that a count rests on. None for one that was absent."""
    fetched: list[int] = field(default_factory=list)
    """The size of each reply."""
    denied: set[str] = field(default_factory=set)
    probed: dict[str, str | None] = field(default_factory=dict)
    """The version of each object that was read in parts. None if it changed between them."""
    written: dict[str, datetime] = field(default_factory=dict)
    """When each object that was fetched or confirmed was last written, by the server's clock."""
    coverage_end: object = None
    """The store's attribute `time_coverage_end`."""

    def _ask(self, key: str, request: Callable[[Any, str], T]) -> T | None:
        try:
            return self.origin.ask(lambda client: request(client, f"{self.store}/{key}"))
        except Denied:
            self.denied.add(key)
        except FileNotFoundError:
            pass
        return None

    def _fetch(
        self, key: str, most_mib: float = math.inf, **options: Any
    ) -> tuple[str | None, memoryview | None]:
        def request(client: Any, path: str) -> tuple[str | None, memoryview | None]:
            reply = obstore.get(client, path, options=options or None)  # type: ignore[arg-type]
            if reply.meta["size"] > most_mib * 2**20:
                raise StoreError(f"{key} is over {most_mib} MiB", Remedy.TELL_KEEPERS)
            self.written[key] = reply.meta["last_modified"]
            return _version(reply.meta), memoryview(reply.bytes())

        version, data = self._ask(key, request) or (None, None)
        self.fetched.extend([] if data is None else [len(data)])
        return version, data

    def get(self, key: str, **options: Any) -> memoryview | None:
        """An object, or the `range` of it that obstore's options name."""
        version, data = self._fetch(key, **options)
        self.note(key, version)
        return data

    def get_json(self, key: str) -> memoryview | None:
        """The bytes of a document, which is refused unread if it is larger than any real one."""
        return self.get(key, most_mib=MOST_JSON_MIB)

    def probe(self, key: str, start: int, stop: int) -> memoryview | None:
        """Part of an object, which may end before `stop`. No count rests on its version."""
        try:
            version, part = self._fetch(key, range=(start, stop))
        except NoRanges:
            whole = self.get(key)
            version, part = self.versions[key], None if whole is None else whole[start:stop]
        self.probed[key] = version if self.probed.get(key, version) == version else None
        return part

    def open_in_parts(self, key: str) -> Callable[[int, int], memoryview | None]:
        """A reader of an object that is too large to hold. Each request reads well ahead."""
        self.note(key, self.find_version(key))
        first, held = 0, memoryview(b"")

        def fetch(start: int, stop: int) -> memoryview | None:
            nonlocal first, held
            if not first <= start < stop <= first + len(held):
                # Blocks that were compressed side by side lie a little out of order.
                first = max(start - _PART_BYTES // 4, 0)
                if (part := self.probe(key, first, max(stop, first + _PART_BYTES))) is None:
                    return None
                held = part
            return held[start - first : stop - first]

        return fetch

    def find_version(self, key: str) -> str | None:
        try:
            meta = self._ask(key, obstore.head)
        except NoLength:  # HTTP lets a reply to HEAD leave it out. This body is never read.
            meta = self._ask(key, lambda *place: obstore.get(*place).meta)
        if meta is None:
            return None
        self.written[key] = meta["last_modified"]
        return _version(meta)

    def find_versions(self, keys: Sequence[str]) -> list[str | None]:
        return self.origin.pacer.ask_all(self.find_version, keys)

    def list_versions(self, folder: str, keys: Sequence[str]) -> list[str | None]:
        """The versions of some keys in a folder: from one listing if allowed, else one by one."""
        with suppress(SourceError):
            if len(keys) > 1 and not self.origin.is_web:
                place = f"{self.store}/{folder}"
                listed = self.origin.ask(lambda client: obstore.list(client, place).collect())
                versions = {meta["path"]: _version(meta) for meta in listed}
                return [versions.get(f"{self.store}/{key}") for key in keys]
        return self.find_versions(keys)

    def list_folders(self) -> list[str]:
        try:
            if self.origin.is_web:
                return self._read_index()
            listed = self.origin.ask(lambda client: obstore.list_with_delimiter(client, self.store))
        except SourceError as error:
            cause = f"it has no consolidated metadata, and its arrays cannot be listed ({error})"
            mend = Remedy.RERUN if error.mend.may_pass else Remedy.TELL_KEEPERS
            raise StoreError(cause, mend) from None
        return [prefix.rpartition("/")[2] for prefix in listed["common_prefixes"]]

    def _read_index(self) -> list[str]:
        """Read a web index without obstore, which refuses a page that has no Content-Length."""
        url = join_folder(self.origin.url, f"{self.store}/")
        with closing(Server(self.origin.timeout)) as server:
            return [name.rstrip("/") for name in server.get_index(url)[0].folders]

    def note(self, key: str, version: str | None) -> None:
        if self.versions.setdefault(key, version) != version:
            raise StoreError(CHANGED)


class ZarrView(ObjectStore):  # type: ignore[type-arg]
    """Lets zarr read chunks through `Objects`, so that its reads are counted and versioned too."""

    def __init__(self, objects: Objects) -> None:
        super().__init__(MemoryStore(), read_only=True)
        self.objects = objects
        self._whole: dict[str, memoryview | None] = {}

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        data = await asyncio.to_thread(self._get, key, byte_range)
        return None if data is None else prototype.buffer.from_bytes(data)

    def _get(self, key: str, part: ByteRequest | None) -> memoryview | None:
        """From a server that has no ranges, a shard is fetched once and held for its parts."""
        if part is None:
            return self.objects.get(key)
        asked: object
        if isinstance(part, RangeByteRequest):
            asked, span = (part.start, part.end), slice(part.start, part.end)
        elif isinstance(part, OffsetByteRequest):
            asked, span = {"offset": part.offset}, slice(part.offset, None)
        else:
            asked, span = {"suffix": part.suffix}, slice(-part.suffix, None)
        if key not in self._whole:
            with suppress(NoRanges):
                return self.objects.get(key, range=asked)
            self._whole[key] = self.objects.get(key)
        whole = self._whole[key]
        return None if whole is None else whole[span]
