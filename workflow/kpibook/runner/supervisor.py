"""Pass a relay's signals on to the fork that does its work, and tell the relay how that fork ended.

The fork's parent becomes this small program, so that it does not hold the libraries while it waits.
"""

import os
import signal
import sys
import threading
from contextlib import suppress


def _pass_signals(line: int, pid: int) -> None:
    """A relay that has gone was killed, and so its fork is."""
    with suppress(OSError):
        while number := os.read(line, 1):
            os.kill(pid, number[0])
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    line, pid = map(int, sys.argv[1:])
    threading.Thread(target=_pass_signals, args=(line, pid), daemon=True).start()
    with suppress(OSError):
        os.write(line, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
