"""One process for each run, which imports the libraries once and forks every job and kernel.

Importing takes a stage three seconds of processor time, and most stages less than one to do their
work. Each fork starts from the same state, in which no job has run. No run needs this process: a
fork outlives it, and a job that cannot reach it does its own importing.
"""

import atexit
import gc
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, NoReturn

from kpibook.errors import describe_exit
from kpibook.runner import relay, supervisor
from kpibook.runner.startup import choose_socket_folder, make_plain_environment, warm_up


def start() -> None:
    """Start the warm process, unless this run has one. It ends when this process does."""
    if sys.platform != "linux" or relay.VARIABLE in os.environ:
        return
    os.environ[relay.VARIABLE] = ""
    try:
        folder = tempfile.mkdtemp(prefix="kpibook", dir=choose_socket_folder())
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        errors = Path(folder, "errors").open("w+", errors="replace")  # noqa: SIM115
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"{folder}/warm")
            listener.listen(128)
            # In its own session it gets no Ctrl-C, which each job's relay passes on once.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                env=make_plain_environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
    except OSError as error:
        _tell_user(f"could not start ({error})")
        return
    atexit.register(_stop, process, errors)
    os.environ[relay.VARIABLE] = f"{folder}/warm"


def _stop(process: subprocess.Popen[bytes], errors: IO[str]) -> None:
    process.communicate()
    with errors:
        errors.seek(0)
        last_lines = errors.read().splitlines()[-1:]
    if process.returncode > 0 and last_lines:
        _tell_user(f"failed ({last_lines[0]})")
    elif process.returncode:
        _tell_user(describe_exit(process.returncode))


def _tell_user(what_happened: str) -> None:
    print(
        f"The process that speeds up a run {what_happened}. That only makes the run slower.",
        file=sys.stderr,
    )


def _serve(listener: socket.socket) -> None:
    """Fork for each relay until the run ends. A job that comes early imports the rest itself."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then clears the forks that end.
    for timeout in chain((0 for _ in warm_up()), [None]):
        while ready := select.select([listener, sys.stdin], [], [], timeout)[0]:
            if sys.stdin in ready:
                return
            with listener.accept()[0] as line:
                if os.fork() == 0:
                    listener.close()
                    _supervise(line)


def _supervise(line: socket.socket) -> NoReturn:
    """Fork again to do a relay's work, and become that fork's supervisor."""
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        _, files, *_ = socket.recv_fds(line, 1, 3)
        with line.makefile("rb") as text:
            request = json.loads(text.readline())
        for number, file in enumerate(files):
            os.dup2(file, number)
            os.close(file)
        if (pid := os.fork()) == 0:
            _work(line, *request)
        line.set_inheritable(True)
        program = [sys.executable, "-I", "-S", supervisor.__file__, str(line.fileno()), str(pid)]
        os.execv(sys.executable, program)
    finally:
        os._exit(0)


def _work(line: socket.socket, argv: list[str], folder: str, variables: dict[str, str]) -> NoReturn:
    """Take the relay's place in all that a program can see of its start, and do its work."""
    status: object = 1
    try:
        line.send(b".")  # The line stays open, so the relay sees it close only once this has ended.
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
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
    inherited = socket.socket(fileno=int(sys.argv[1]))
    _serve(inherited)
    # A run that was killed has not removed the folder.
    shutil.rmtree(Path(inherited.getsockname()).parent, ignore_errors=True)
    os._exit(0)
