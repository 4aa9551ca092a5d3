"""One process for each run, which imports the libraries once and forks every job and kernel.

Importing takes a stage three seconds of processor time, and most stages less than one to do their
work. Each fork starts from the same state, in which no job has run.
"""

import atexit
import gc
import json
import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

from kpibook.runner import relay
from kpibook.runner.startup import KERNEL_VARIABLES, choose_socket_folder, list_warm_ups


def start() -> None:
    """It lives for as long as this process, or any job that it has forked."""
    if sys.platform != "linux" or Path(os.environ.get(relay.VARIABLE, "")).is_socket():
        return
    path = Path(tempfile.mkdtemp(prefix="kpibook", dir=choose_socket_folder()), "warm")
    with socket.socket(socket.AF_UNIX) as door:
        door.bind(str(path))
        door.listen(128)
        # In its own session it gets no Ctrl-C, which each job's relay passes on once.
        warm = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(door.fileno())],
            env=os.environ | KERNEL_VARIABLES,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[door.fileno()],
            start_new_session=True,
        )
    atexit.register(warm.communicate)
    os.environ[relay.VARIABLE] = str(path)


class _Server:
    def __init__(self, door: socket.socket) -> None:
        self.door, self.watched = door, selectors.DefaultSelector()
        self.watched.register(door, selectors.EVENT_READ, self._fork)
        self.watched.register(sys.stdin, selectors.EVENT_READ, self._lose_parent)
        self.lines: set[socket.socket] = set()
        self.has_parent = True

    def serve(self) -> None:
        """A job that comes early is forked at once, and imports the rest for itself."""
        warm_ups = list_warm_ups()
        while self.has_parent or self.lines:
            ready = self.watched.select(0 if warm_ups else None)
            for key, _ in ready[:1]:
                key.data()
            if warm_ups and not ready:
                with suppress(Exception):  # The job that needs it will say what is wrong.
                    warm_ups.pop(0)()

    def _lose_parent(self) -> None:
        self.has_parent = False
        self.watched.unregister(sys.stdin)

    def _fork(self) -> None:
        line, _ = self.door.accept()
        try:
            _, files, *_ = socket.recv_fds(line, 1, 3)
            with line.makefile("rb") as text:
                request = json.loads(text.readline())
            line.send(b".")
        except (OSError, ValueError):  # It was killed as it asked.
            line.close()
            return
        if (pid := os.fork()) == 0:
            self.watched.close()
            for it in (self.door, line, *self.lines):
                it.close()
            _become(files, *request)
        for file in files:
            os.close(file)
        self.lines.add(line)
        end = os.pidfd_open(pid)
        self.watched.register(line, selectors.EVENT_READ, lambda: self._signal(line, pid))
        self.watched.register(end, selectors.EVENT_READ, lambda: self._reap(line, pid, end))

    def _signal(self, line: socket.socket, pid: int) -> None:
        """A relay that has gone was killed, and so its fork is."""
        numbers = b""
        with suppress(OSError):
            numbers = line.recv(1)
        if not numbers:
            self.watched.unregister(line)
        os.kill(pid, numbers[0] if numbers else signal.SIGKILL)

    def _reap(self, line: socket.socket, pid: int, end: int) -> None:
        with suppress(OSError):
            line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        for it in (end, line):
            with suppress(KeyError):
                self.watched.unregister(it)
        os.close(end)
        line.close()
        self.lines.remove(line)


def _become(files: list[int], argv: list[str], folder: str, environment: dict[str, str]) -> None:
    """Take the relay's place in all that a program can see of its start, and do its work."""
    status: object = 1
    try:
        for number, file in enumerate(files):
            os.dup2(file, number)
            os.close(file)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv, tempfile.tempdir = argv, None
        gc.enable()
        relay.run_here()
        status = 0
    except SystemExit as stop:
        status = stop.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status if isinstance(status, int) else 1)


if __name__ == "__main__":
    gc.disable()  # Imports make no garbage, and collecting is a fifth of their time.
    os.register_at_fork(before=gc.freeze)
    listener = socket.socket(fileno=int(sys.argv[1]))
    try:
        _Server(listener).serve()
    finally:
        shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)
    os._exit(0)
