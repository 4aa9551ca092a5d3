"""The command line of every job. The JSON objects together are its parameters.

    python -m kpibook.runner notebook TEMPLATE EXECUTED JSON...
    python -m kpibook.runner job NOTE LOG JSON...

A job is named by its log. It writes its ticket, with what it did, to NOTE.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kpibook.errors import UserError, plain_errors
from kpibook.files import encode_json, write_atomic
from kpibook.progress import log, log_to
from kpibook.runner.inputs import CHECK_CATALOG, Inputs
from kpibook.runner.notebook import run_notebook
from kpibook.runner.redact import make_redactor
from kpibook.runner.stage import load_job_settings
from kpibook.sources import SOURCES
from kpibook.sources.faults import Replies
from kpibook.weeks import timestamp


def prepare(inputs: Inputs) -> dict[str, Any]:
    chores, decisions = inputs.list_chores(), map(inputs.decide, SOURCES.values())
    fresh = next((it for it in decisions if it.action == "read"), None)
    # A capture's job does this too. Here it comes before the first baseline's long crawl.
    if fresh and CHECK_CATALOG in chores:
        inputs.check_catalog(fresh.window, Replies(inputs.folder))
    inputs.prepare()
    return {"done": chores}


def seal(inputs: Inputs) -> dict[str, Any]:
    from kpibook.runner.evidence import seal_report

    bag = seal_report(inputs)
    return {"revision": bag.name, "packet": os.path.relpath(bag, inputs.folder)}


def front_door(inputs: Inputs) -> dict[str, Any]:
    from kpibook.runner.site import write_site

    return {"written": write_site(inputs.settings), "files": len(inputs.workspace.list_drawn())}


_JOBS: dict[str, Callable[[Inputs], dict[str, Any]]] = {
    it.__name__: it for it in (prepare, seal, front_door)
}


def run(job: str, file: Path, kept: Path, parameters: dict[str, Any]) -> None:
    started, name = time.monotonic(), parameters.get("report", "")
    inputs = Inputs.of(name, load_job_settings(parameters))
    title = f"{name} {kept.stem}".strip()
    try:
        # A job can outlive a Snakemake that was killed, so the next run's job waits for it.
        with inputs.workspace.lock(title.replace(" ", "-")):
            if job == "notebook":
                run_notebook(inputs, file, kept, parameters)
            else:
                write_atomic(kept, f"{timestamp()} {parameters['ticket']}\n".encode())
                write_atomic(
                    file, encode_json(_JOBS[kept.stem](inputs) | {"ticket": parameters["ticket"]})
                )
    except UserError as error:
        message = make_redactor(inputs.settings)(str(error))
        if name:
            log_to(inputs.folder)
            log.error("%s: %s", kept.stem, message)
        if job != "notebook":
            write_atomic(kept, f"{timestamp()} {message}\n".encode())
        raise
    if kept.stem != "prepare":
        print(f"{title} ({time.monotonic() - started:.1f} s)", file=sys.stderr)


def read_arguments(arguments: Sequence[str]) -> tuple[str, Path, Path, dict[str, Any]]:
    job, file, kept, *objects = arguments
    parameters = {key: value for text in objects for key, value in json.loads(text).items()}
    parameters.pop("content", None)  # It is there for Snakemake to compare.
    return job, Path(file), Path(kept), parameters


def main() -> None:
    with plain_errors():
        run(*read_arguments(sys.argv[1:]))
