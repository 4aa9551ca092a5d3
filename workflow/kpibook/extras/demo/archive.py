"""A synthetic raw archive: as sparse files for Apache, or served from memory as Apache would."""

import html
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

HEADER = """<HTML>
<HEAD>
<SCRIPT>function about() { alert('These data are synthetic.'); }</SCRIPT>
<link rel="stylesheet" href="/archive.css"
</HEAD>
<BODY>
<CENTER><IMG SRC="/banner.png"><BR><A HREF="javascript:about();">About</A><BR></CENTER>
"""
"""Like OOI's, it has no title or heading, tags in capitals, one left open, and a script's link."""
FOOTER = """<SMALL>A synthetic archive. No file here holds data.</SMALL>
</BODY>
</HTML>
"""


def apache_size(size: int) -> str:
    """A size as mod_autoindex lists it, by the integer arithmetic of `apr_strfsize`."""
    if size < 973:
        return str(size)
    for unit in "KMGT":
        size, rest = divmod(size, 1024)
        if size >= 973:
            continue
        if size < 9 or (size == 9 and rest < 973):
            whole, tenths = divmod(size * 10 + (rest * 5 + 256) // 512, 10)
            return f"{whole}.{tenths}{unit}"
        return f"{size + (rest >= 512)}{unit}"
    raise ValueError("too large to list")


def file_path(code: str, when: datetime) -> str:
    """Where an instrument of this class files what it recorded at a time, as OOI lays it out."""
    if code.startswith("HYDBB"):
        return f"{when:%Y/%m/%d}/OO-HYS{code[-2:]}--YDH-{when:%Y-%m-%dT%H:%M:%S}.000000Z.mseed"
    if code.startswith("CAMDS"):
        return f"{when:%Y/%m/%d}/{code}_192.0.2.7_{when:%Y%m%dT%H%M%S}_UTC.jpg"
    if code.startswith("CAMHD"):
        return f"{when:%Y/%m/%d}/{code}-{when:%Y%m%dT%H%M%S}.mp4"
    return f"{when:%Y/%m}/{code}_192.0.2.5_2101_{when:%Y%m%dT%H%M}_UTC.dat"


class Archive:
    def __init__(self) -> None:
        self.folders: dict[str, dict[str, int | None]] = defaultdict(dict, {"/": {}})
        """By path: each child's size, or None for a folder."""

    def add(self, path: str, size: int | None) -> None:
        folder, _, name = f"/{path.strip('/')}".rpartition("/")
        if folder and f"{folder}/" not in self.folders:
            self.add(folder, None)
        self.folders[f"{folder}/"][name if size is not None else f"{name}/"] = size
        if size is None:
            self.folders.setdefault(f"{folder}/{name}/", {})

    def add_day(self, home: str, code: str, day: date, sizes: list[int]) -> None:
        """Files spread evenly over a day, below the instrument's folder."""
        midnight = datetime(day.year, day.month, day.day)
        for number, size in enumerate(sizes):
            when = midnight + timedelta(seconds=number * 86400 // len(sizes))
            self.add(f"{home}/{file_path(code, when)}", size)

    def page(self, folder: str) -> bytes | None:
        if folder not in self.folders:
            return None
        children = sorted(self.folders[folder].items())
        width = max((len(name) for name, _ in children), default=0)
        titles = {"N": "Name", "M": "Last modified", "S": "Size", "D": "Description"}
        heading = " ".join(f'<a href="?C={key};O=A">{title}</a>' for key, title in titles.items())
        parent = html.escape(quote(folder.rstrip("/").rpartition("/")[0]))
        lines = [
            f'<pre><img src="/icons/blank.gif" alt="Icon "> {heading}<hr>'
            f'<img src="/icons/back.gif" alt="[PARENTDIR]"> <a href="{parent}/">'
            "Parent Directory</a>    -   "
        ]
        for name, size in children:
            href = html.escape(("./" if ":" in name else "") + quote(name, safe="/:"))
            link = f'<a href="{href}">{html.escape(name)}</a>{" " * (width - len(name))}'
            icon, listed = ("[DIR]", "-") if size is None else ("[   ]", apache_size(size))
            lines.append(
                f'<img src="/icons/a.gif" alt="{icon}"> {link} 2026-08-03 00:30  {listed:>4}  '
            )
        return "\n".join([HEADER + lines[0], *lines[1:], "<hr></pre>", FOOTER]).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    archive: Archive
    delay = 0.0

    def do_GET(self) -> None:
        time.sleep(self.delay)
        page = self.archive.page(unquote(urlsplit(self.path).path))
        self.reply(404 if page is None else 200, page or b"")

    def reply(self, status: int, body: bytes = b"", **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serve(archive: Archive, handler: type[Handler] = Handler, port: int = 0) -> Iterator[str]:
    """Serve an archive on loopback, and give its URL."""
    with _Server(("127.0.0.1", port), type("Bound", (handler,), {"archive": archive})) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
