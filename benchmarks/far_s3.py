"""An S3 server that is far away: each reply is late, and all of them share one line.

It speaks only what a scan asks: GET with a range, HEAD, and a listing. moto and MinIO would take
one of the two cores from the scan.
"""

import asyncio
import json
import multiprocessing
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import formatdate
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import httpx

DELAY_SECONDS = 0.06
BYTES_A_SECOND = 100e6
_PIECE = 2**20


def _tag(stat: os.stat_result) -> str:
    return f'"{stat.st_ino:x}{stat.st_mtime_ns:x}"'


class _Server:
    def __init__(self, root: Path) -> None:
        self.root, self.line_free_at, self.open = root, 0.0, 0
        self.counts = {"requests": 0, "bytes": 0, "connections": 0}

    async def talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while request := (await reader.readuntil(b"\r\n\r\n")).decode():
                method, target, _ = request.split(" ", 2)
                if target == "/counts":
                    _send(writer, 200, json.dumps(self.counts).encode())
                    self.counts = dict.fromkeys(self.counts, 0)
                    continue
                self.open += 1
                self.counts["requests"] += 1
                self.counts["connections"] = max(self.counts["connections"], self.open)
                await asyncio.sleep(DELAY_SECONDS)
                self.open -= 1
                await self._answer(writer, method, target, request)
        writer.close()

    async def _answer(
        self, writer: asyncio.StreamWriter, method: str, target: str, request: str
    ) -> None:
        address = urlsplit(target)
        path = self.root / unquote(address.path).lstrip("/").partition("/")[2]
        if prefix := parse_qs(address.query).get("prefix"):
            await self._wait_for_line(len(listing := self._list(prefix[0])))
            return _send(writer, 200, listing)
        if not path.is_file():
            return _send(writer, 404, b"")
        stat, asked = path.stat(), re.search(r"(?i)range: bytes=(\d+)-(\d+)", request)
        start, stop = (
            (int(asked[1]), min(int(asked[2]) + 1, stat.st_size)) if asked else (0, stat.st_size)
        )
        headers = (
            f"ETag: {_tag(stat)}\r\nLast-Modified: {formatdate(stat.st_mtime, usegmt=True)}\r\n"
        )
        headers += f"Content-Range: bytes {start}-{stop - 1}/{stat.st_size}\r\n" * bool(asked)
        _send(writer, 206 if asked else 200, b"", headers, stop - start)
        with path.open("rb") as file:
            for offset in range(start, stop, _PIECE) if method == "GET" else ():
                await self._wait_for_line(size := min(_PIECE, stop - offset))
                await asyncio.get_running_loop().sendfile(writer.transport, file, offset, size)
        return None

    async def _wait_for_line(self, size: int) -> None:
        self.counts["bytes"] += size
        self.line_free_at = max(self.line_free_at, time.monotonic()) + size / BYTES_A_SECOND
        await asyncio.sleep(self.line_free_at - time.monotonic())

    def _list(self, prefix: str) -> bytes:
        files = {prefix + path.name: path.stat() for path in sorted((self.root / prefix).iterdir())}
        entries = "".join(
            f"<Contents><Key>{key}</Key><Size>{stat.st_size}</Size><ETag>{_tag(stat)}</ETag>"
            "<LastModified>2026-08-03T00:00:00.000Z</LastModified></Contents>"
            for key, stat in files.items()
        )
        return f"<ListBucketResult>{entries}</ListBucketResult>".encode()


def _send(
    writer: asyncio.StreamWriter, status: int, body: bytes, headers: str = "", size: int = 0
) -> None:
    head = f"HTTP/1.1 {status} -\r\nContent-Length: {size or len(body)}\r\n{headers}\r\n"
    writer.write(head.encode() + body)


def _serve(root: Path, listener: socket.socket) -> None:
    async def serve() -> None:
        await (await asyncio.start_server(_Server(root).talk, sock=listener)).serve_forever()

    asyncio.run(serve())


@contextmanager
def far_server(root: Path) -> Iterator[tuple[str, Callable[[], dict[str, int]]]]:
    """Its endpoint, and a call that gives its counts since the last such call."""
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(root, listener), daemon=True
        )
        process.start()
        try:
            httpx.get(f"{url}/counts", timeout=60)
            yield url, lambda: httpx.get(f"{url}/counts").json()
        finally:
            process.kill()
