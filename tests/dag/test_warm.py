"""The warm process, from which a run's jobs and kernels are forked."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import psutil
import pytest

from kpibook.runner.relay import VARIABLE
from support.commands import environment
from support.observatory import DATE
from support.servers import wait_for

KEEP_WARM = f"""
import os, sys
from kpibook.runner import warm
warm.start()
print(os.environ[{VARIABLE!r}], flush=True)
sys.stdin.read()
"""
NOTE_AND_WAIT = """
import os, pathlib, time
pathlib.Path("seen.tmp").write_text(f"{os.getpid()} {os.environ['GREETING']}")
os.rename("seen.tmp", "seen")
time.sleep(seconds)
"""


@pytest.fixture
def keeper():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KEEP_WARM], env=environment(), **pipes) as it:
        it.socket = it.stdout.readline().strip()
        yield it


def start_job(socket, seconds):
    """Gives the job, and the process of its kernel."""
    Path("seen").unlink(missing_ok=True)
    given = nbformat.v4.new_code_cell('report = ""\nseconds = 0', metadata={"tags": ["parameters"]})
    cells = [given, nbformat.v4.new_code_cell(NOTE_AND_WAIT)]
    kernel = {"kernelspec": {"name": "python3", "language": "python", "display_name": ""}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), "wait.ipynb")
    line = ["notebook", "wait.ipynb", f"results/{DATE}/notebooks/score_qartod.ipynb"]
    line += [json.dumps({"report": DATE, "seconds": seconds})]
    job = subprocess.Popen(
        [sys.executable, "-m", "kpibook.runner", *line],
        env=environment(GREETING="hello", **{VARIABLE: socket}),
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_for(Path("seen").exists)
    pid, greeting = Path("seen").read_text().split()
    assert greeting == "hello"
    return job, int(pid)


def is_gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_fork_ends_with_the_job_that_stands_for_it_and_the_warm_process_with_the_run(
    site, keeper
):
    [warm] = psutil.Process(keeper.pid).children()
    job, kernel = start_job(keeper.socket, 600)
    assert psutil.Process(kernel).ppid() == warm.pid
    job.send_signal(signal.SIGINT)
    assert "Interrupted" in job.communicate()[1]
    wait_for(lambda: is_gone(kernel))

    job, kernel = start_job(keeper.socket, 600)
    psutil.Process(kernel).kill()
    assert "The kernel of wait died" in job.communicate()[1]

    job, kernel = start_job(keeper.socket, 600)
    keeper.kill()
    job.kill()
    job.communicate()
    wait_for(lambda: is_gone(kernel) and is_gone(warm.pid))
    assert not Path(keeper.socket).parent.exists()


def test_a_job_on_another_machine_runs_without_the_warm_process(site):
    job, _ = start_job("/nowhere/warm", 0)
    assert (job.communicate()[1].split(" (")[0], job.returncode) == (f"{DATE} score_qartod", 0)
