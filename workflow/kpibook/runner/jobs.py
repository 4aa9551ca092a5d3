"""The command line of every job. The JSON objects together are its parameters.

    python -m kpibook.runner notebook TEMPLATE EXECUTED JSON...
    python -m kpibook.runner job LOG JSON...

A job is named by its executed notebook, or by its log.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kpibook.config.curated import BASELINE_FILE
from kpibook.config.rows import extract_comments
from kpibook.errors import UserError
from kpibook.files import encode_json, list_files, read_all, write_all, write_atomic, write_in_place
from kpibook.model.tables import CHANGES, RESTATEMENT, Files
from kpibook.model.workspace import JOBS, SEALED
from kpibook.progress import LOG, log, log_to
from kpibook.record.document import SYNTHETIC
from kpibook.record.report import Report
from kpibook.runner import staleness
from kpibook.runner.execute import encode_notebook, execute
from kpibook.runner.folders import ignore_capture
from kpibook.runner.inputs import CHECK_CATALOG, Inputs
from kpibook.runner.reading import keep_capture
from kpibook.runner.redact import make_redactor
from kpibook.runner.rosters import check_catalog
from kpibook.runner.stage import SCRATCH_PREFIX, TICKET, load_job_settings
from kpibook.runner.staleness import JobRecord, hash_basis
from kpibook.sources import SOURCES, WITNESSES
from kpibook.sources.capture import RECORD, find_captures
from kpibook.sources.faults import UNPARSED, Replies
from kpibook.weeks import timestamp


def prepare(inputs: Inputs) -> None:
    decisions = map(inputs.decide, SOURCES.values())
    fresh = next((decision for decision in decisions if decision.action == "read"), None)
    # A capture's job does this too. Here it comes before the first baseline's long crawl.
    if CHECK_CATALOG in inputs.list_chores() and fresh:
        check_catalog(inputs, fresh.window, Replies(inputs.folder))
    inputs.prepare()


def seal(inputs: Inputs) -> None:
    from kpibook.runner.evidence import seal_report

    bag, built = seal_report(inputs), Report(inputs.folder)
    for capture in built.kept.values():
        ignore_capture(capture, bag.name)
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


_BASELINE = f"baseline/{BASELINE_FILE}"


def run_notebook(inputs: Inputs, template: Path, kept: Path, parameters: dict[str, Any]) -> None:
    """Leave the executed notebook at `kept` with its page, and then raise if it failed."""
    stage, basis = kept.stem, staleness.hash_basis(inputs, kept.stem)
    with tempfile.TemporaryDirectory(prefix="kpibook") as place:
        temporary = Path(place)
        (temporary / TICKET).write_text(parameters.get("ticket", ""))
        notebook, failure = execute(template, parameters, temporary)
        scratch = next(temporary.glob(f"{SCRATCH_PREFIX}{inputs.name}-*"), temporary / "none")
        redact = make_redactor(inputs.settings)

        def relocate(text: str) -> str:
            return text.replace(str(scratch), str(inputs.folder))

        data = encode_notebook(notebook, lambda text: redact(relocate(text)))
        # What a source said cannot be had again, so it is kept even if a later cell failed.
        for capture in find_captures(scratch, SOURCES | WITNESSES).values():
            keep_capture(inputs, capture, data)
        lasting = (LOG, UNPARSED) if failure else ""
        files = {
            name: content for name, content in read_all(scratch).items() if name.startswith(lasting)
        }
    inputs.folder.mkdir(parents=True, exist_ok=True)
    with (inputs.folder / LOG).open("a", encoding="utf-8") as file:
        file.write(relocate(files.pop(LOG, b"").decode()))
    write_atomic(kept, data)
    files = {name: content for name, content in files.items() if not name.startswith("capture/")}
    _deliver(inputs, files)
    _write_pages(inputs, stage, data, redact(relocate(failure or "")))
    if _BASELINE in files:  # This comes last, since a run that finds a baseline crawls no other.
        comments = extract_comments(inputs.curated.data.get(BASELINE_FILE, b""))
        write_in_place(inputs.workspace.config / BASELINE_FILE, files[_BASELINE] + comments)
    if failure:
        raise UserError(relocate(failure))
    sources = (source for source in (SOURCES | WITNESSES).values() if source.stage == stage)
    names = [f"capture/{source}/{RECORD}" for source in sources]
    names += [f"notebooks/{stage}.ipynb", f"notebooks/{stage}.html"]
    names += [name for name in files if not name.startswith((JOBS, UNPARSED))]
    staleness.JobRecord.write(inputs.folder, stage, basis, names)


def _deliver(inputs: Inputs, files: Files) -> None:
    for source in SOURCES.values():
        if source.weekly_file in files:
            inputs.derived[source].note(inputs.folder, source, files[source.weekly_file])
    if CHANGES.file in files and RESTATEMENT.file not in files:
        (inputs.folder / RESTATEMENT.file).unlink(missing_ok=True)
    write_all(inputs.folder, files)


def _write_pages(inputs: Inputs, stage: str, notebook: bytes, failure: str) -> None:
    """Write a stage's page, and draw the earlier ones again with their links and marks.

    Only the finished cells can settle the marks, so a stage that reads a source gets them later.
    """
    from kpibook.views import stage_pages  # It needs pandas, which a job's start does not.

    built, document, stages = Report(inputs.folder), None, []
    # Any tables that lie in the folder before the cells are computed are an earlier build's.
    is_scored = stage in stage_pages.AFTER_SCORING or (stage in stage_pages.SCORING and not failure)
    with inputs.workspace.lock(f"{inputs.name}-pages"):
        if built.is_built and is_scored:
            document, marks = built.document, built.document.marks
            stages = stage_pages.list_up_to(stage)
        else:
            is_synthetic = any(capture.synthetic for capture in built.captures.values())
            marks = [SYNTHETIC] if is_synthetic or inputs.settings.synthetic else []
        files = {*list_files(inputs.folder), f"notebooks/{stage}.html"}
        notebooks = {other: staleness.read_notebook(inputs, other) for other in stages}
        for name, data in (notebooks | {stage: notebook}).items():
            # Snakemake deletes the page of a job that is starting, and that job draws it anew.
            if data and f"notebooks/{name}.html" in files:
                page = stage_pages.draw_stage_page(
                    data,
                    name,
                    inputs.name,
                    document,
                    marks,
                    files,
                    failure if name == stage else "",
                )
                write_atomic(inputs.folder / f"notebooks/{name}.html", page)
