"""Run a stage's notebook, and move what it made into the report. Nothing else does that."""

import tempfile
from pathlib import Path
from typing import Any

from kpibook.config.curated import BASELINE_FILE
from kpibook.config.reminders import extract_comments
from kpibook.errors import UserError
from kpibook.files import list_files, read_all, write_all, write_atomic, write_in_place
from kpibook.model.tables import CHANGES, RESTATEMENT, Files
from kpibook.model.workspace import JOBS
from kpibook.progress import LOG
from kpibook.record.document import SYNTHETIC
from kpibook.record.report import Report
from kpibook.runner import staleness
from kpibook.runner.execute import encode_notebook, execute
from kpibook.runner.inputs import Inputs
from kpibook.runner.reading import keep_capture
from kpibook.runner.redact import make_redactor
from kpibook.runner.stage import SCRATCH_PREFIX, TICKET
from kpibook.sources import SOURCES, WITNESSES
from kpibook.sources.capture import find_captures
from kpibook.sources.faults import UNPARSED
from kpibook.sources.kept import RECORD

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
            moved = text.replace(f"{scratch}/", f"{inputs.folder}/")
            return moved.replace(str(scratch), "a scratch folder")

        data = encode_notebook(notebook, lambda text: redact(relocate(text)))
        # What a source said cannot be had again, so it is kept even if a later cell failed.
        for capture in find_captures(scratch, SOURCES | WITNESSES).values():
            keep_capture(inputs, capture, data)
        lasting = (LOG, UNPARSED) if failure else ""
        files = {name: it for name, it in read_all(scratch).items() if name.startswith(lasting)}
    inputs.folder.mkdir(parents=True, exist_ok=True)
    with (inputs.folder / LOG).open("a", encoding="utf-8") as file:
        file.write(relocate(files.pop(LOG, b"").decode()))
    write_atomic(kept, data)
    files = {name: content for name, content in files.items() if not name.startswith("capture/")}
    _deliver(inputs, files)
    _write_pages(inputs, stage, data)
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


def _write_pages(inputs: Inputs, stage: str, notebook: bytes) -> None:
    """Write a stage's page, and draw the earlier ones again with their links and marks.

    Only the finished cells can settle the marks, so a stage that reads a source gets them later.
    """
    from kpibook.views import stage_pages  # It needs pandas, which a job's start does not.

    built = Report(inputs.folder)
    with inputs.workspace.lock(f"{inputs.name}-pages"):
        if built.is_built and not any(stage in step for step in stage_pages.READING):
            revision, marks, stages = (
                built.revision,
                built.document.marks,
                stage_pages.list_up_to(stage),
            )
        else:
            is_synthetic = any(capture.synthetic for capture in built.captures.values())
            revision, stages = "", []
            marks = [SYNTHETIC] if is_synthetic or inputs.settings.synthetic else []
        files = {*list_files(inputs.folder), f"notebooks/{stage}.html"}
        notebooks = {other: staleness.read_notebook(inputs, other) for other in stages}
        for name, data in (notebooks | {stage: notebook}).items():
            # Snakemake deletes the page of a job that is starting, and that job draws it anew.
            if data and f"notebooks/{name}.html" in files:
                page = stage_pages.draw_stage_page(data, name, inputs.name, revision, marks, files)
                write_atomic(inputs.folder / f"notebooks/{name}.html", page)
