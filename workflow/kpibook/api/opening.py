"""Find the report that a user means."""

from collections.abc import Iterator
from datetime import date
from functools import partial
from pathlib import Path

from kpibook.api.report import LiveReport
from kpibook.config.settings import load_settings, name_week, read_day
from kpibook.errors import UserError
from kpibook.model.workspace import DOCUMENT, Workspace, enter_working_folder
from kpibook.record.bag import DECLARATION, Bag
from kpibook.record.history import History
from kpibook.record.manifest import Manifest
from kpibook.record.packet import require_whole
from kpibook.record.report import Report
from kpibook.weeks import is_date


def open_report(name: str | None = None, week: str | date | None = None) -> LiveReport:
    """The latest build of a date or period, or `NAME/REVISION` as sealed.

    With no name it is the newest dated report, or the newest that holds `week`.
    """
    workspace = _enter()
    if name is not None:
        return LiveReport(partial(_find, workspace, name), workspace)
    label = None if week is None else name_week(week)
    for found in _list_dates(workspace):
        report = LiveReport(partial(_find, workspace, found), workspace)
        if label is None or label in report.document.weeks:
            return report
    holding = "is built yet" if label is None else f"holds the week labelled {label}"
    raise UserError(
        f"No report {holding}. `kpibook dates` lists the reports; `kpibook run` builds one."
    )


def open_history() -> LiveReport:
    """Every sealed week, each from the report that speaks for it. Nothing need be built."""
    workspace = _enter()
    return LiveReport(lambda: History(workspace), workspace)


def _enter() -> Workspace:
    enter_working_folder()
    return load_settings().workspace


def _find(workspace: Workspace, text: str) -> Report:
    name = str(text).strip().lower()
    name = read_day(name).isoformat() if name.isdecimal() else name
    for folder in (workspace.report(name), Path(text), Path(text) / "data"):
        if (folder / DOCUMENT).is_file():
            if (folder.parent / DECLARATION).exists():
                require_whole(Bag(folder.parent), folder.parent)
            return Report(folder)
    return History(workspace).resolve(name)


def _list_dates(workspace: Workspace) -> Iterator[str]:
    """Those that are built or sealed, newest first."""
    built = {path.parent.name for path in workspace.results.glob(f"*/{DOCUMENT}")}
    return filter(
        is_date, sorted(built | Manifest.read(workspace.published).periods.keys(), reverse=True)
    )
