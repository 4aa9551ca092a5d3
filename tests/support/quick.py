"""The real Snakefile, jobs and notebook cells, with no new process and no kernel.

A build takes about a second in place of twenty. Only the drawing of pictures and of the notebooks'
pages is left out. The tests that use `support.commands` leave out nothing.
"""

import io
import json
import os
import shlex
import subprocess
import threading
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from unittest.mock import patch

import botocore.session
import httpx
import nbformat
from snakemake.cli import get_argument_parser

from kpibook.cli.launch import choose_settings, launch
from kpibook.errors import UserError, plain_errors
from kpibook.files import read_json
from kpibook.record.report import Report
from kpibook.runner import jobs
from support import memo
from support.observatory import DATE

crashes = []


def install(monkeypatch):
    crashes.clear()
    memo.install(monkeypatch)
    monkeypatch.setattr("kpibook.runner.warm.start", lambda: None)
    monkeypatch.setattr("snakemake.executors.local.Executor.cached_or_run", _run_job)
    monkeypatch.setattr("kpibook.runner.jobs.execute", run_cells)
    monkeypatch.setattr("kpibook.views.show.figure", lambda *_: None)
    for plot in ("plot_instruments_by_day", "plot_weekly_means"):
        monkeypatch.setattr(f"kpibook.views.plots.{plot}", lambda *_: None)
    monkeypatch.setattr("kpibook.views.stage_pages._highlight", lambda _: "")
    for picture in ("draw_heatmap", "draw_slide"):
        monkeypatch.setattr(f"kpibook.views.files.{picture}", lambda *_: b"")
    monkeypatch.setattr("snakemake.cli.get_argument_parser", _get_parser)
    monkeypatch.setattr("httpx.create_ssl_context", _create_ssl_context)
    monkeypatch.setattr("botocore.session.create_loader", _create_loader)


# Each of these reads the same large files at every call.
_create_ssl_context = cache(httpx.create_ssl_context)
_create_loader = cache(botocore.session.create_loader)


def _get_parser(profiles=None):
    """Snakemake builds its parser twice in each run, for a tenth of a second."""
    return _build_parser(profiles and tuple(Path(profile).resolve() for profile in profiles))


@cache
def _build_parser(profiles):
    return get_argument_parser(profiles and list(profiles))


_one_at_a_time = threading.Lock()


def _run_job(executor, job, *_):
    if job.shellcmd is None:  # The target, which only names its inputs.
        return
    try:
        with _one_at_a_time, plain_errors():
            jobs.run(shlex.split(job.shellcmd)[4:])
    except SystemExit as stop:
        status = stop.code
    except Exception as error:
        crashes.append(error)
        status = 1
    else:
        return
    try:
        raise subprocess.CalledProcessError(status, job.shellcmd)
    except subprocess.CalledProcessError as error:  # As Snakemake itself wraps it.
        raise RuntimeError("The job failed.") from error


def run_cells(template, parameters, temporary):
    notebook, names = nbformat.from_dict(json.loads(template.read_bytes())), {}
    try:
        with patch("tempfile.tempdir", str(temporary)), redirect_stdout(io.StringIO()):
            for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
                exec("".join(cell.source), names)
                if "parameters" in cell.metadata.get("tags", ()):
                    assert parameters.keys() <= names.keys()
                    names |= parameters
    except UserError as error:
        return notebook, str(error)
    return notebook, None


def make(name, *files, force=(), **settings):
    """Ask Snakemake for these files of a report. What it prints on failing is raised."""
    config, chosen = choose_settings(**settings)
    folder = chosen.workspace.report(name)
    try:
        with redirect_stderr(printed := io.StringIO()):
            launch(config, [folder / file for file in files], force=force)
    except SystemExit:
        if crashes:
            raise crashes.pop() from None
        lines = [line for line in printed.getvalue().splitlines() if not line.endswith(" s)")]
        raise UserError("\n".join(lines)) from None
    return Report(folder)


def score(name=DATE, **settings):
    return make(name, "kpi.csv", **settings)


def build(name=DATE, **settings):
    """Gives the packet's folder."""
    make(name, "sealed.json", **settings)
    return find_packet(name)


def find_packet(name):
    folder = Path("results", name)
    return Path(os.path.normpath(folder / read_json(folder / "sealed.json")["packet"]))
