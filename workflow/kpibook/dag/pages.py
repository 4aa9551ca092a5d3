"""The pages that a job leaves, each with the marks that its report must carry."""

from typing import Any

from kpibook.captures.capture import SOURCES
from kpibook.dag.stamps import CAPTURES, DERIVING
from kpibook.evidence.document import SYNTHETIC, Document
from kpibook.files import write_atomic
from kpibook.stages.stage import Stage
from kpibook.views.notebook import mark_page, render_index, render_notebook


def write_pages(step: str, stage: Stage, notebook: Any, succeeded: bool) -> None:
    pages = stage.output / "notebooks"
    has_cells = step in DERIVING and (stage.output / "report.json").exists()
    report = Document.read(stage.output) if has_cells else None
    captures = [capture for source in SOURCES if (capture := stage.capture(source))]
    synthetic = stage.settings.synthetic or any(capture.synthetic for capture in captures)
    marks = report.marks if report else [SYNTHETIC] if synthetic else []
    if stage.is_what_if:
        marks.append("What-if: this is not the report")
    write_atomic(pages / f"{step}.html", render_notebook(notebook, f"{step}, {stage.name}", marks))
    if report and step == "compute_kpi":
        for page in (pages / f"{it}.html" for it in ("crawl_baseline", *CAPTURES)):
            if page.exists():
                mark_page(page, marks)
    if report and step == "report" and succeeded:
        write_atomic(stage.folder / "index.html", render_index(notebook, report.title, marks))
