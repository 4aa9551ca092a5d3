"""The forks that draw the site, when one of them or their parent is killed."""

import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux draws in forks.")

# A process of its own, since one with the test runner's threads does not fork.
PROGRAM = """
import os, signal, sys
from pathlib import Path
from kpibook.runner.site_files import write_in_forks

parent = os.getpid()

def draw(name):
    if name == "b" and os.getpid() != parent:
        os.kill(parent if sys.argv[1] == "parent" else os.getpid(), signal.SIGKILL)
    yield name, name.encode()

write_in_forks(Path(), [draw(name) for name in "abc"], False)
"""


def kill(victim, folder):
    """This returns only once every process has closed its output."""
    line = [sys.executable, "-c", PROGRAM, victim]
    return subprocess.run(line, cwd=folder, capture_output=True, timeout=60, check=False)


def test_the_pages_of_a_killed_fork_are_still_drawn(tmp_path):
    ended = kill("fork", tmp_path)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert [(tmp_path / name).read_text() for name in "abc"] == ["a", "b", "c"]


def test_no_fork_outlives_a_killed_run(tmp_path):
    assert kill("parent", tmp_path).returncode == -signal.SIGKILL
