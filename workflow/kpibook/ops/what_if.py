"""Score a date or a period with other curated files, outside the audit trail: no job runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kpibook.audit.changes import compare
from kpibook.audit.comparison import describe_trial
from kpibook.captures.inputs import Inputs
from kpibook.derive import Captures, derive_tables, encode_period, encode_report, join_cells
from kpibook.files import write_all
from kpibook.folder import ReportFolder, Sealed
from kpibook.model.curated import BASELINE_FILE, Curated
from kpibook.model.document import Options
from kpibook.model.tables import CHANGES, Files, Frames
from kpibook.packets.history import History, join_reports, recall_tables, rescore
from kpibook.weeks import is_date

WHAT_IF = "what-if"
COMPARISON_TEXT = "comparison.txt"


def rescore_period(
    reports: Sequence[Sealed], weeks: Sequence[str], choose: Callable[[Sealed], Curated]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Its cells and their sources, if each report were rerun with the files chosen for it."""
    return join_reports(reports, weeks, lambda it: rescore(it, choose(it)))


def try_row(report: ReportFolder, history: History, file: str, row: str) -> str:
    """How a report's figures would move with one more row in the curated files that it used."""
    weeks = report.document.weeks
    if is_date(report.document.name):
        trials = (report.curated, report.curated.with_row(file, row))
        captures, options, sealed = (
            report.captures,
            report.document.options,
            history.get(report.document.name),
        )
        before, after = (
            join_cells(captures, _derive(captures, options, sealed, it), it) for it in trials
        )
        return describe_trial(report, before, after)
    reports = [history.resolve("/".join(it)) for it in report.list_cited()]
    tried = {it: it.curated.with_row(file, row) for it in reports}
    tried[reports[-1]].check(report.cells.refDes.unique(), weeks)
    before, _ = rescore_period(reports, weeks, lambda it: it.curated)
    return describe_trial(report, before, rescore_period(reports, weeks, tried.__getitem__)[0])


def _derive(
    captures: Captures, options: Options, sealed: Sealed | None, curated: Curated
) -> Frames:
    """Counting the receipts would be most of a what-if, and the date's packet has that done."""
    if sealed and sealed.is_built and sealed.document.options == options:
        now, then = (
            [it.model_dump() for it in side.values()] for side in (captures, sealed.captures)
        )
        if now == then:
            return recall_tables(sealed, curated)
    return derive_tables(captures, curated, options)


def score_with(inputs: Inputs, curated: Curated) -> pd.DataFrame:
    """The cells of a date or a period, with these curated files."""
    if is_date(inputs.name):
        return join_cells(
            inputs.captures,
            _derive(inputs.captures, inputs.options, inputs.packet, curated),
            curated,
        )
    return rescore_period(inputs.list_reports(), inputs.period_weeks, lambda _: curated)[0]


def write_what_if(inputs: Inputs, instead: Mapping[str, Path]) -> tuple[ReportFolder, str]:
    """Write only to the report's `what-if/`. Gives that folder, and how the figures would move."""
    adopted, trial = inputs.curated, replace(inputs)
    trial.curated = Curated.read(inputs.workspace.config, instead)
    files, after = _try_date(trial) if is_date(inputs.name) else _try_period(trial)
    text, changes = "config/ cannot be scored, so there is no comparison.", CHANGES.frame()
    if BASELINE_FILE in adopted.data and not adopted.problems:
        before = score_with(trial, adopted)
        built = ReportFolder(inputs.folder)
        shown = built if built.is_built and built.document.origin == "imported" else None
        text, changes = describe_trial(shown, before, after), compare(before, after)
    files |= {CHANGES.file: CHANGES.encode(changes), COMPARISON_TEXT: f"{text}\n".encode()}
    write_all(inputs.folder / WHAT_IF, files | trial.curated.copies)
    return ReportFolder(inputs.folder / WHAT_IF), text


def _try_date(trial: Inputs) -> tuple[Files, pd.DataFrame]:
    trial.insist_scorable()
    captures, curated, options = trial.captures, trial.curated.check(), trial.options
    tables = _derive(captures, options, trial.packet, curated)
    cells = join_cells(captures, tables, curated)
    return encode_report(trial.name, captures, tables, cells, curated, options), cells


def _try_period(trial: Inputs) -> tuple[Files, pd.DataFrame]:
    weeks = trial.period_weeks
    cells, sources = rescore_period(trial.list_reports(), weeks, lambda _: trial.curated)
    trial.curated.check(cells.refDes.unique(), weeks)
    captures = History(trial.workspace).list_captures(sources)
    return encode_period(trial.name, weeks, cells, sources, captures, None, ()), cells
