"""Run a stage's notebook, and move what it made into the report. Nothing else does that."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from kpibook.config.curated import BASELINE_FILE
from kpibook.config.reminders import extract_comments
from kpibook.errors import UserError
from kpibook.files import list_files, read_all, sha256_file, write_all, write_atomic, write_in_place
from kpibook.model.tables import CHANGES, RESTATEMENT, Files
from kpibook.progress import LOG
from kpibook.record.document import SYNTHETIC
from kpibook.record.report import ReportFolder
from kpibook.runner.execute import encode_notebook, execute
from kpibook.runner.hearing import keep_testimonies
from kpibook.runner.inputs import Inputs
from kpibook.runner.redact import make_redactor
from kpibook.runner.stage import SCRATCH_PREFIX, TICKET
from kpibook.sources import SOURCES
from kpibook.sources.faults import UNPARSED

_BASELINE = f"baseline/{BASELINE_FILE}"


def run_notebook(inputs: Inputs, template: Path, kept: Path, parameters: dict[str, Any]) -> None:
    """Leave the executed notebook at `kept` with its page, and then raise if it failed."""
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
        for capture in ReportFolder(scratch).captures.values():
            from kpibook.runner.reading import keep_capture

            keep_capture(inputs, capture, data)
        if testimonies := ReportFolder(scratch).testimonies:
            keep_testimonies(inputs, testimonies)
        lasting = (LOG, UNPARSED) if failure else ""
        files = {name: it for name, it in read_all(scratch).items() if name.startswith(lasting)}
    inputs.folder.mkdir(parents=True, exist_ok=True)
    with (inputs.folder / LOG).open("a", encoding="utf-8") as file:
        file.write(relocate(files.pop(LOG, b"").decode()))
    write_atomic(kept, data)
    _deliver(inputs, {name: it for name, it in files.items() if not name.startswith("capture/")})
    _write_pages(inputs, notebook, kept)
    if _BASELINE in files:  # This comes last, since a run that finds a baseline crawls no other.
        comments = extract_comments(inputs.curated.data.get(BASELINE_FILE, b""))
        write_in_place(inputs.workspace.config / BASELINE_FILE, files[_BASELINE] + comments)
    if failure:
        raise UserError(relocate(failure))


def _deliver(inputs: Inputs, files: Files) -> None:
    for source in SOURCES.values():
        if source.weekly_file in files:
            inputs.derived[source].note(inputs.folder, source, files[source.weekly_file])
    if CHANGES.file in files and RESTATEMENT.file not in files:
        (inputs.folder / RESTATEMENT.file).unlink(missing_ok=True)
    write_all(inputs.folder, files)


def _write_pages(inputs: Inputs, notebook: Any, kept: Path) -> None:
    """Write a stage's page, and bring the links and marks of the earlier ones up to date.

    Only the finished cells can settle the marks, so a stage that reads a source gets them later.
    """
    from kpibook.views import nav
    from kpibook.views.notebook import render_notebook

    built = ReportFolder(inputs.folder)
    is_settled = built.is_built and not any(kept.stem in step for step in nav.READING)
    is_synthetic = inputs.settings.synthetic or any(it.synthetic for it in built.captures.values())
    marks = built.document.marks if is_settled else [SYNTHETIC] * is_synthetic
    own = render_notebook(notebook, sha256_file(kept), f"{kept.stem}, {inputs.name}", marks)
    revision = built.document.revision if is_settled else ""
    with inputs.workspace.lock(f"{inputs.name}-pages"):
        write_atomic(kept.with_suffix(".html"), own)
        files = list_files(inputs.folder)
        for stage in nav.list_up_to(kept.stem) if is_settled else [kept.stem]:
            # Snakemake deletes the pages of a job that is starting, at any moment.
            with suppress(KeyError, FileNotFoundError):
                old = (path := files[f"notebooks/{stage}.html"]).read_bytes()
                page = nav.link_stage(old, stage, inputs.name, revision, files, nav.IN_RESULTS)
                if (page := nav.replace_marks(page, marks)) != old:
                    write_atomic(path, page)
