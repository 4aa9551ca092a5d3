"""`pipeline.log`, and progress lines for long steps."""

import logging
import sys
import threading
import time
from pathlib import Path

LOG = "pipeline.log"

log = logging.getLogger("kpibook")
log.addHandler(logging.NullHandler())


def log_to(folder: Path) -> None:
    """Append the package's log to a folder's log file, with times in UTC."""
    for old in list(log.handlers):
        log.removeHandler(old)
        old.close()
    folder.mkdir(parents=True, exist_ok=True)
    formatter = logging.Formatter("{asctime} | {levelname:8} | {message}", "%Y-%m-%d %H:%M:%S", "{")
    formatter.converter = time.gmtime
    handler = logging.FileHandler(folder / LOG, encoding="utf-8")
    handler.setFormatter(formatter)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False


class Progress:
    """A counter that prints whole lines, which read alike in a terminal, CI and a notebook."""

    def __init__(self, noun: str, total: int) -> None:
        self.noun, self.total, self.done = noun, total, 0
        self._started = self._shown = time.monotonic()
        self._lock = threading.Lock()

    def advance(self, done: int = 1, found: int = 0) -> None:
        with self._lock:
            self.done += done
            self.total += found
            now = time.monotonic()
            if now - self._shown >= 3:
                self._shown = now
                line = f"{self.done:,} of {self.total:,} {self.noun} ({now - self._started:.0f} s)"
                print(line, file=sys.stderr, flush=True)
