"""Write a notebook about one instrument, and open JupyterLab on it."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kpibook.api import Report, open_history, open_report
from kpibook.bundled import NOTEBOOKS
from kpibook.config.settings import load_settings
from kpibook.errors import UserError
from kpibook.files import digest, write_atomic
from kpibook.model.instruments import name_plainly
from kpibook.model.workspace import INVESTIGATIONS, enter_working_folder
from kpibook.record.manifest import Manifest
from kpibook.runner.execute import encode_notebook, execute
from kpibook.runner.redact import make_redactor

_LAYOUTS = Path(".snakemake/jupyterlab")
"""JupyterLab's layouts go in a folder that git already ignores."""
_STAGES = INVESTIGATIONS / "stages"
_REPORT_DATE = re.compile(r'(?<="report = \\")\d{4}-\d\d-\d\d')
"""The default date in a template's parameters, as the notebook's JSON spells it."""


def _open(asked: str | None) -> tuple[Report, str | None]:
    """What was asked for, and the name by which the notebook will find the same."""
    enter_working_folder()
    is_sealed = bool(Manifest.read(load_settings().workspace.published).reports)
    if is_sealed and (asked or "all").strip().lower() == "all":
        return open_history(), None
    report = open_report(asked)
    if asked is None:
        print("Nothing is sealed yet, so there is no history. This is the latest build.")
    return report, asked or report.document.name


def write_investigation(refdes: str, asked: str | None, read_source: bool) -> Path:
    """A notebook's name says what it was run on, so one that exists is never about another."""
    report, name = _open(asked)
    refdes, document = report.instrument(refdes).refdes, report.document
    # A name follows later rebuilds, and a revision does not, so each has a notebook of its own.
    revision = document.revision if name and {"/", "@"} & {*name} else document.revision[:8]
    stem = f"{refdes}-{document.name if name else 'history'}-{revision}"
    stem += "-store" if read_source else ""
    path = INVESTIGATIONS / f"{stem}.ipynb"
    print(f"{name_plainly(refdes)}. {report}.")
    if path.exists():
        print(f"{path} exists, and is as you left it. Delete it to start afresh.")
        return path
    with tempfile.TemporaryDirectory() as temporary:
        # The user's cell of values holds `read_source`, so it is no parameter of papermill's.
        text = (NOTEBOOKS / "investigate.ipynb").read_text("utf-8")
        text = text.replace('"read_source = False', f'"read_source = {read_source}')
        (template := Path(temporary, "investigate.ipynb")).write_text(text, "utf-8")
        notebook, failure = execute(template, {"report": name, "refdes": refdes}, Path(temporary))
    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            cell.metadata.jupyter = {"source_hidden": True}
    # One that failed halfway must not be taken for the finished one next time.
    kept = path.with_stem(f"{stem}-failed") if failure else path
    write_atomic(kept, encode_notebook(notebook, make_redactor(load_settings())))
    if failure:
        raise UserError(f"{failure}\nThe notebook is {kept}.")
    print(f"Wrote {path}")
    return path


def copy_templates() -> None:
    """Give the user each stage's notebook, set to the newest sealed date. None is replaced."""
    settings = load_settings()
    day = Manifest.read(settings.workspace.published).latest_report or settings.day
    for template in NOTEBOOKS.glob("*.ipynb"):
        if template.stem != "investigate" and not (_STAGES / template.name).exists():
            text = _REPORT_DATE.sub(day, template.read_text("utf-8"))
            write_atomic(_STAGES / template.name, text.encode())
    print(f"Results are read-only in this JupyterLab. To try a stage, use its copy in {_STAGES}/.")


def open_lab(path: Path, arguments: Sequence[str]) -> None:
    """Open JupyterLab with the notebook as its only tab, and the working folder beside it.

    An address that names a file would move the file browser, so a JupyterLab workspace names it.
    """
    from jupyterlab_server.workspaces_handler import WorkspacesManager

    tab, name = f"notebook:{path.as_posix()}", digest(path.name)[:8]
    dock = {"type": "tab-area", "currentIndex": 0, "widgets": [tab]}
    layout = {
        "layout-restorer:data": {
            "main": {"dock": dock, "current": tab},
            "left": {"collapsed": False, "visible": True, "current": "filebrowser"},
        },
        tab: {"data": {"path": path.as_posix(), "factory": "Notebook"}},
    }
    saved = json.dumps({"data": layout, "metadata": {"id": name}})
    WorkspacesManager(str(_LAYOUTS)).save(name, saved)
    options = [
        f"--ServerApp.root_dir={Path.cwd()}",
        "--ServerApp.contents_manager_class=kpibook.cli.lab_files.ReadOnlyResults",
        f"--LabApp.workspaces_dir={_LAYOUTS.resolve()}",
        f"--LabApp.default_url=/lab/workspaces/{name}",
    ]
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-P", "-m", "jupyterlab", *options, *arguments])
