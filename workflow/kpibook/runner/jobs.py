"""The command line of every job. The JSON objects together are its parameters.

    python -m kpibook.runner notebook TEMPLATE EXECUTED JSON...
    python -m kpibook.runner job LOG JSON...

A job is named by its executed notebook, or by its log.
"""

import json
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from kpibook.errors import UserError, plain_errors
from kpibook.files import encode_json, write_atomic
from kpibook.model.workspace import SEALED
from kpibook.progress import log, log_to
from kpibook.runner.inputs import CHECK_CATALOG, Inputs
from kpibook.runner.notebook import run_notebook
from kpibook.runner.redact import make_redactor
from kpibook.runner.stage import load_job_settings
from kpibook.runner.staleness import JobRecord, hash_basis
from kpibook.sources import SOURCES
from kpibook.sources.faults import Replies
from kpibook.weeks import timestamp


def prepare(inputs: Inputs) -> None:
    decisions = map(inputs.decide, SOURCES.values())
    fresh = next((decision for decision in decisions if decision.action == "read"), None)
    # A capture's job does this too. Here it comes before the first baseline's long crawl.
    if CHECK_CATALOG in inputs.list_chores() and fresh:
        inputs.check_catalog(fresh.window, Replies(inputs.folder))
    inputs.prepare()


def seal(inputs: Inputs) -> None:
    from kpibook.runner.evidence import seal_report

    bag = seal_report(inputs)
    note = {"revision": bag.name, "packet": os.path.relpath(bag, inputs.folder)}
    write_atomic(inputs.folder / SEALED, encode_json(note))


def front_door(inputs: Inputs) -> None:
    from kpibook.runner.site import write_site

    write_site(inputs)


def run(arguments: Sequence[str]) -> None:
    kind, *paths = (text for text in arguments if not text.startswith("{"))
    objects = (json.loads(text) for text in arguments if text.startswith("{"))
    parameters = {key: value for values in objects for key, value in values.items()}
    started, kept, name = time.monotonic(), Path(paths[-1]), parameters.get("report", "")
    inputs, job = Inputs.of(name, load_job_settings(parameters)), kept.stem
    title = f"{name} {job}".strip()
    try:
        # A job can outlive a Snakemake that was killed, so the next run's job waits for it.
        with inputs.workspace.lock(title.replace(" ", "-")):
            JobRecord.write(inputs.folder, job, basis="")
            if kind == "notebook":
                run_notebook(inputs, Path(paths[0]), kept, parameters)
            else:
                write_atomic(kept, f"{timestamp()} started\n".encode())
                {"prepare": prepare, "seal": seal, "front_door": front_door}[job](inputs)
                JobRecord.write(inputs.folder, job, hash_basis(inputs, job))
    except UserError as error:
        message = make_redactor(inputs.settings)(str(error))
        if name:
            log_to(inputs.folder)
            log.error("%s: %s", job, message)
        if kind != "notebook":
            write_atomic(kept, f"{timestamp()} {message}\n".encode())
        raise
    if job != "prepare":
        print(f"{title} ({time.monotonic() - started:.1f} s)", file=sys.stderr)


def main() -> None:
    with plain_errors():
        run(sys.argv[1:])
