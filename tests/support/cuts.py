"""Cut a command off, as Ctrl-C would."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch


@contextmanager
def cut_off_before(pattern):
    """Interrupt the first write of a file here that matches. Fail the test if there is none."""
    replace, here, cut = os.replace, Path.cwd(), []

    def guarded(source, target):
        path = Path(target).resolve()
        if not cut and path.is_relative_to(here) and path.match(pattern):
            cut.append(path)
            raise KeyboardInterrupt
        replace(source, target)

    with patch("os.replace", guarded):
        yield
    assert cut, pattern
