import shutil
from pathlib import Path

import pytest

from support.observatory import DATE
from support.quick import build
from support.steps import build_july


def build_two_reports():
    build("2026-07-20")
    build(DATE, start="2026-07-20")


@pytest.fixture
def history(share):
    """The small observatory with two reports, and a July that takes a week from each."""
    share(build_two_reports, build_july)
    return {
        marker.parent.parent.name: marker.parent
        for marker in Path().glob("results/published/*/*/bagit.txt")
    }


@pytest.fixture
def loose(shared):
    """A copy of the later report's packet, away from any manifest."""
    [packet] = shared(build_two_reports).glob(f"results/published/{DATE}/*/")
    return shutil.copytree(packet, Path("loose"))
