import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from kpibook.synthetic.archive import serve
from support.observatory import DATE, Observatory
from support.quick import build


@pytest.fixture
def history(built_once, copy_here):
    """The small observatory with two reports, and a July that takes a week from each."""

    def make(folder):
        observatory = Observatory()
        with serve(observatory.archive, observatory.handler) as url, chdir(folder):
            observatory.write(folder, url)
            build("2026-07-20")
            build(DATE, start="2026-07-20")
            build("2026-07")

    copy_here(built_once("history", make))
    return {
        it.parent.parent.name: it.parent for it in Path().glob("results/published/*/*/bagit.txt")
    }


@pytest.fixture
def loose(history):
    """A copy of the later report's packet, away from any manifest."""
    return shutil.copytree(history[DATE], Path("loose"))
