"""The one exception that users see."""

import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import final

INTERRUPTED = 130
_CONTROL = re.compile(r"[\0-\10\13-\37\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@final
class UserError(Exception):
    """A fault that the user can mend. It is shown as its message, never as a traceback."""

    def _render_traceback_(self) -> list[str]:
        """IPython's hook: a failed notebook shows the message alone."""
        return str(self).splitlines()


def damaged_file(path: Path) -> UserError:
    """The error for a file that kpibook wrote, and that is no longer as it was written."""
    if any((folder / "bagit.txt").exists() for folder in path.parents):
        mend = " or another copy of the packet, or run `kpibook recover`"
    elif path.parent.parent.name == "capture":
        mend = f", or move {path.parent} away to have it restored from its packet or read anew"
    else:
        mend = ", or delete it and run again" if path.exists() else ", or run Snakemake for it"
    state = "cut short or damaged" if path.exists() else "missing"
    return UserError(f"{path} is {state}. Restore it from git{mend}.")


def describe_exit(status: int) -> str:
    """How a process ended, as the rest of a sentence. A shell gives signal N as 128 + N."""
    number = -status if status < 0 else status - 128
    if number == signal.SIGKILL:
        return "was killed, by somebody or for want of memory"
    if number in signal.valid_signals():
        return f"was stopped by a signal ({signal.strsignal(number)})"
    return f"ended with status {status}"


def raise_all(problems: Sequence[str]) -> None:
    """Report every problem at once, so that mending a file takes one round."""
    unique = list(dict.fromkeys(problems))
    if len(unique) == 1:
        raise UserError(unique[0])
    if unique:
        lines = unique[:40] + ([f"... and {len(unique) - 40} more"] if unique[40:] else [])
        raise UserError("\n  ".join([f"{len(unique)} problems:", *lines]))


def name_some(names: Sequence[str], most: int = 6) -> str:
    """List names in a sentence without flooding it."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Spell out what would move a terminal's cursor or reorder its text. Line ends stay."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the process with one message. A full disk is the user's to mend too."""
    try:
        yield
    except UserError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        print("Interrupted. Run it again to go on.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except OSError as error:
        place = error.filename or "A file could not be written"
        message = f"{place}: {error.strerror or error}. Remedy that, and run again."
        print(printable(message), file=sys.stderr)
        sys.exit(1)
