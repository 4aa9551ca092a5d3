"""Real servers on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

from kpibook.extras.demo.archive import FOOTER, HEADER, Handler


def require(found, what):
    """Skip where something is not to be had, but never in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")
    return found


def program(*names):
    found = (shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in names)
    return require(next(filter(None, found), None), names[0])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port=None, **options):
    process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        if port:
            wait_for(lambda: is_listening(port) or process.poll() is not None)
            assert process.poll() is None
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def web_root():
    """Not under pytest's own folder, which a server's workers may not read."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        home.chmod(0o755)
        (home / "www/files").mkdir(parents=True)
        yield home


@contextmanager
def apache(options="NameWidth=*", frame=(HEADER, FOOTER)):
    """Gives the folder that it serves, and its URL. By default it is set up as OOI's is.

    `frame` is the site's own header and footer. With None, the pages are Apache's stock ones.
    """
    binary, port = program("apache2"), free_port()
    with web_root() as home:
        modules = ("mpm_event", "authz_core", "dir", "mime", "autoindex")
        lines = [
            f"LoadModule {module}_module /usr/lib/apache2/modules/mod_{module}.so"
            for module in modules
        ]
        lines += ["User nobody", "Group nogroup"] if os.geteuid() == 0 else []
        lines += [
            f"Listen 127.0.0.1:{port}",
            "ServerName localhost",
            f"PidFile {home}/pid",
            f"ErrorLog {home}/errors",
            f"DocumentRoot {home}/www",
            "TypesConfig /dev/null",
            "AddType text/html .html",
            "DefaultIcon /icons/unknown.gif",
            "Options Indexes FollowSymLinks",
            f"IndexOptions FancyIndexing {options} {'SuppressHTMLPreamble' if frame else ''}",
        ]
        for directive, text in zip(("HeaderName", "ReadmeName"), frame or (), strict=False):
            (home / f"www/{directive}.html").write_text(text)
            lines.append(f"{directive} /{directive}.html")
        (home / "httpd.conf").write_text("\n".join([*lines, ""]))
        with running([binary, "-d", home, "-f", home / "httpd.conf", "-DFOREGROUND"], port):
            yield home / "www/files", f"http://127.0.0.1:{port}/files/"


@contextmanager
def nginx():
    binary, port = program("nginx"), free_port()
    with web_root() as home:
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = " ".join(f"{kind}_temp_path {home}/{kind};" for kind in kinds)
        server = f"listen 127.0.0.1:{port}; root {home}/www; autoindex on;"
        (home / "nginx.conf").write_text(
            f"daemon off; pid {home}/pid; events {{}} "
            f"http {{ access_log off; {scratch} server {{ {server} }} }}"
        )
        with running([binary, "-e", home / "errors", "-c", home / "nginx.conf"], port):
            yield home / "www/files", f"http://127.0.0.1:{port}/files/"


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def in_front_of(endpoint, change):
    """A proxy. `change(path, status)` gives the status to send in place of the server's."""

    class Proxy(Handler):
        def do_GET(self):
            asked = {"Range": self.headers["Range"]} if "Range" in self.headers else {}
            real = client.request(self.command, endpoint + self.path, headers=asked)
            if (status := change(self.path, real.status_code)) != real.status_code:
                return self.reply(status)
            kept = ("Content-Length", "Content-Range", "Etag", "Last-Modified")
            headers = {name: real.headers[name] for name in kept if name in real.headers}
            return self.reply(status, real.content, **headers)

        do_HEAD = do_GET  # noqa: N815

    with httpx.Client() as client, serving(Proxy) as url:
        yield url


def upload(s3, folder, bucket, prefix, acl="public-read"):
    s3.create_bucket(Bucket=bucket)
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        key = f"{prefix}/{path.relative_to(folder)}"
        s3.put_object(Bucket=bucket, Key=key, Body=path.read_bytes(), ACL=acl)


def real_frame(rca):
    """The header and footer of the real archive's pages."""
    page = (rca / "archive/day.html").read_text()
    return page.partition("<pre>")[0], page.partition("</pre>\n")[2]


def write_sparse(archive, root):
    for folder, children in archive.folders.items():
        place = root / folder.strip("/")
        place.mkdir(parents=True, exist_ok=True)
        for name, size in children.items():
            if size is not None:
                with (place / name).open("wb") as file:
                    file.truncate(size)
