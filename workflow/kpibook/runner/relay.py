"""Start a job or a kernel as a fork of the run's warm process, or else in this one.

With a warm process, this one only stands for the fork: it passes signals on, and ends as the fork
does. It imports nothing slow.
"""

import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress

VARIABLE = "KPIBOOK_WARM"
"""The variable with the path of the warm process's socket. An empty one turns that process off."""
KERNEL = "kernel"


def main() -> None:
    status = _run_in_fork()
    if status is None:
        run_here()
    elif status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    else:
        sys.exit(status)


def run_here() -> None:
    from kpibook.runner import startup

    variables = startup.make_plain_environment()
    os.environ.clear()
    os.environ.update(variables)
    startup.spare_collections()
    if sys.argv[1] == KERNEL:
        from ipykernel.kernelapp import launch_new_instance

        startup.import_plain_matplotlib()
        launch_new_instance(sys.argv[2:])
    else:
        from kpibook.errors import plain_errors
        from kpibook.runner import jobs

        with plain_errors():
            jobs.run(sys.argv[1:])


def _run_in_fork() -> int | None:
    """The fork's exit status, or None if the work is still to be done."""
    # A job on a cluster's node has the variable, but no such socket.
    with suppress(KeyError, OSError), socket.socket(socket.AF_UNIX) as line:
        line.connect(os.environ[VARIABLE])
        socket.send_fds(line, [b"."], [0, 1, 2])
        line.sendall(json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        if line.recv(1) == b".":
            status = _wait_for_fork(line)
            # A job can be done again from its start, but a kernel that has run cells cannot.
            return -signal.SIGKILL if status is None and sys.argv[1] == KERNEL else status
    return None


def _wait_for_fork(line: socket.socket) -> int | None:
    """The fork's exit status, or None if the process that was to tell of it has died too."""

    def pass_on(number: int, _: object) -> None:
        with suppress(OSError):
            line.send(bytes([number]))

    handlers = {
        number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)
    }
    parent = os.getppid()
    try:
        while not select.select([line], [], [], 1)[0]:
            if sys.argv[1] == KERNEL and os.getppid() != parent:  # Its job was killed.
                sys.exit(1)
        return int(line.recv(16))
    except (OSError, ValueError):
        return None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
