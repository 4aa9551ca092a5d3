"""Real servers on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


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
def apache(options="FancyIndexing"):
    """Gives the folder that it serves, and its URL."""
    binary, port = program("apache2"), free_port()
    # Not under pytest's own folder, which Apache's workers may not read.
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        home.chmod(0o755)
        (home / "www/files").mkdir(parents=True)
        modules = ("mpm_event", "authz_core", "dir", "autoindex")
        lines = [f"LoadModule {it}_module /usr/lib/apache2/modules/mod_{it}.so" for it in modules]
        lines += ["User nobody", "Group nogroup"] if os.geteuid() == 0 else []
        lines += [
            f"Listen 127.0.0.1:{port}",
            "ServerName localhost",
            f"PidFile {home}/pid",
            f"ErrorLog {home}/errors",
            f"DocumentRoot {home}/www",
            "Options Indexes FollowSymLinks",
            f"IndexOptions {options}",
        ]
        (home / "httpd.conf").write_text("\n".join([*lines, ""]))
        with running([binary, "-d", home, "-f", home / "httpd.conf", "-DFOREGROUND"], port):
            yield home / "www/files", f"http://127.0.0.1:{port}/files/"
