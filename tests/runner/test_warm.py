"""The warm process, from which a run's jobs and kernels are forked, and doing without it."""

import json
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
import psutil
import pytest

from kpibook.errors import describe_exit
from kpibook.runner.relay import VARIABLE
from support.commands import environment
from support.observatory import DATE
from support.servers import wait_for

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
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
for _ in range(3000):
    time.sleep(0 if os.path.exists("go") else 0.02)
"""


@pytest.fixture(autouse=True)
def notebook(site):
    given = nbformat.v4.new_code_cell('report = ""', metadata={"tags": ["parameters"]})
    cells = [given, nbformat.v4.new_code_cell(NOTE_AND_WAIT)]
    kernel = {"kernelspec": {"name": "python3", "language": "python", "display_name": ""}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), "wait.ipynb")
    # A shell has its background commands ignore Ctrl-C, and their children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@contextmanager
def start_run(first="", **variables):
    """A process that starts the warm one, as Snakemake's does, after the code in `first`."""
    command = ["python", "-c", first + KEEP_WARM]
    with subprocess.Popen(
        command, env=environment(KPIBOOK_WARM=None, **variables), text=True, **PIPES
    ) as run:
        run.socket = run.stdout.readline().strip()
        yield run


def start_job(socket):
    """Gives the job, and the process of its kernel, which waits for a file called `go`."""
    Path("seen").unlink(missing_ok=True)
    line = ["notebook", "wait.ipynb", f"results/{DATE}/notebooks/score_qartod.ipynb"]
    job = subprocess.Popen(
        ["python", "-m", "kpibook.runner", *line, json.dumps({"report": DATE})],
        env=environment(GREETING="hello", **{VARIABLE: socket}),
        text=True,
        **PIPES,
    )
    wait_for(Path("seen").exists)
    pid, greeting = Path("seen").read_text().split()
    assert greeting == "hello"
    return job, psutil.Process(int(pid))


def assert_finishes(job):
    Path("go").touch()
    assert (job.communicate()[1].split(" (")[0], job.returncode) == (f"{DATE} score_qartod", 0)
    Path("go").unlink()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_fork_ends_with_the_job_that_stands_for_it_and_the_warm_process_with_the_run():
    with start_run() as run:
        [warm] = psutil.Process(run.pid).children()
        job, kernel = start_job(run.socket)
        assert warm in kernel.parents()
        job.send_signal(signal.SIGINT)
        assert "Interrupted" in job.communicate()[1]
        wait_for(lambda: is_gone(kernel))

        job, kernel = start_job(run.socket)
        kernel.send_signal(signal.SIGUSR2)
        assert job.communicate()[1] == (
            "The kernel of wait was stopped by a signal (User defined signal 2).\n"
        )

        job, kernel = start_job(run.socket)
        run.kill()
        job.kill()
        job.communicate()
        wait_for(lambda: is_gone(kernel) and is_gone(warm))
        assert not Path(run.socket).parent.exists()


def test_a_job_outlives_the_warm_process_and_is_done_again_if_its_fork_dies_with_it():
    with start_run() as run:
        [warm] = psutil.Process(run.pid).children()
        job, kernel = start_job(run.socket)
        forks = warm.children(recursive=True)
        warm.kill()
        wait_for(lambda: is_gone(warm))
        assert not is_gone(kernel)
        for fork in forks:
            with suppress(psutil.NoSuchProcess):
                fork.kill()
        assert_finishes(job)
        assert "speeds up a run was killed" in run.communicate()[1]
        assert not Path(run.socket).parent.exists()


def test_a_python_that_lacks_a_call_runs_the_job_all_the_same_and_names_that_call():
    Path("lacking").mkdir()
    Path("lacking/sitecustomize.py").write_text("import socket\ndel socket.socket.accept\n")
    with start_run(PYTHONPATH=str(Path("lacking").resolve())) as run:
        assert_finishes(start_job(run.socket)[0])
        [line] = run.communicate()[1].splitlines()
        assert "AttributeError: 'socket' object has no attribute 'accept'" in line
        assert run.returncode == 0


def test_a_system_with_no_sockets_for_it_has_no_warm_process():
    with start_run("import socket; socket.AF_UNIX = 9999") as run:
        assert (run.socket, psutil.Process(run.pid).children()) == ("", [])
        assert "could not start ([Errno 97]" in run.communicate()[1]
        assert run.returncode == 0


@pytest.mark.parametrize(
    ("status", "words"),
    [(-9, "was killed"), (137, "was killed"), (139, "(Segmentation fault)"), (127, "status 127")],
)
def test_only_a_kill_is_put_down_to_memory(status, words):
    assert words in describe_exit(status)
    assert ("memory" in describe_exit(status)) == (words == "was killed")
