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
"""It holds the path of the warm process's socket."""
KERNEL = "kernel"


def main() -> None:
    with socket.socket(socket.AF_UNIX) as line:
        # A job on a cluster's node has the variable, but no such socket.
        if line.connect_ex(os.environ.get(VARIABLE, os.devnull)) == 0:
            _stand_for_fork(line)
    run_here()


def run_here() -> None:
    from kpibook.runner.startup import spare_collections

    spare_collections()
    if sys.argv[1] == KERNEL:
        from ipykernel.kernelapp import launch_new_instance

        launch_new_instance(sys.argv[2:])
    else:
        from kpibook.runner import jobs

        jobs.main()


def _stand_for_fork(line: socket.socket) -> None:
    def pass_on(number: int, _: object) -> None:
        with suppress(OSError):
            line.send(bytes([number]))

    request = json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\n"
    socket.send_fds(line, [b"."], [0, 1, 2])
    line.sendall(request)
    if not line.recv(1):  # The warm process has ended without forking.
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, pass_on)
    parent = os.getppid()
    while not select.select([line], [], [], 1)[0]:
        if sys.argv[1] == KERNEL and os.getppid() != parent:  # Its job was killed.
            sys.exit(1)
    status = int(line.recv(16) or -signal.SIGKILL)
    if status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)
