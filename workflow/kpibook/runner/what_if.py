"""Score a date or a period with other curated files, outside the audit trail: no job runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kpibook.audit.changes import compare
from kpibook.audit.comparison import describe_trial
from kpibook.config.curated import BASELINE_FILE, Curated
from kpibook.files import write_all
from kpibook.model.tables import CHANGES, Files
from kpibook.record.counts import Counts
from kpibook.record.derive import encode_period, encode_report, join_cells
from kpibook.record.document import CALCULATION_VERSION
from kpibook.record.history import History, join_reports, rescore
from kpibook.record.report import ReportFolder, Sealed
from kpibook.runner.inputs import Inputs
from kpibook.weeks import is_date

WHAT_IF = "what-if"
COMPARISON_TEXT = "comparison.txt"

Scorer = Callable[[Curated], pd.DataFrame]
"""From curated files to the cells of a date or a period."""


def _rescore_period(
    reports: Sequence[Sealed], weeks: Sequence[str], choose: Callable[[Sealed], Curated]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Its cells and their sources, if each report were rerun with the files chosen for it."""
    return join_reports(reports, weeks, lambda it: rescore(it, choose(it)))


def try_row(report: ReportFolder, history: History, file: str, row: str) -> str:
    """How a report's figures would move with one more row in the curated files that it used."""
    name, weeks = report.document.name, report.document.weeks
    if is_date(name):
        trials = report.curated, report.curated.with_row(file, row)
        counts = Counts(report.captures, report.document.options, history.get(name))
        return describe_trial(report, *map(counts.score, trials))
    reports = [history.resolve("/".join(it)) for it in report.list_cited()]
    tried = {it: it.curated.with_row(file, row) for it in reports}
    tried[reports[-1]].check(report.cells.refDes.unique(), weeks)
    before = report.cells
    if any(it.listed.calculation_version != CALCULATION_VERSION for it in reports):
        before, _ = _rescore_period(reports, weeks, lambda it: it.curated)
    return describe_trial(report, before, _rescore_period(reports, weeks, tried.__getitem__)[0])


def open_scorer(inputs: Inputs) -> Scorer:
    if is_date(inputs.name):
        return Counts.of(inputs).score
    reports = inputs.list_reports()
    return lambda curated: _rescore_period(reports, inputs.period_weeks, lambda _: curated)[0]


def write_what_if(inputs: Inputs, instead: Mapping[str, Path]) -> tuple[ReportFolder, str]:
    """Write only to the report's `what-if/`. Gives that folder, and how the figures would move."""
    adopted, trial = inputs.curated, replace(inputs)
    trial.curated = Curated.read(inputs.workspace.config, instead)
    files, after, score = _try_date(trial) if is_date(inputs.name) else _try_period(trial)
    text, changes = "config/ cannot be scored, so there is no comparison.", CHANGES.frame()
    if BASELINE_FILE in adopted.data and not adopted.problems:
        before, built = score(adopted), ReportFolder(inputs.folder)
        shown = built if built.is_built and built.document.origin == "imported" else None
        text, changes = describe_trial(shown, before, after), compare(before, after)
    files |= {CHANGES.file: CHANGES.encode(changes), COMPARISON_TEXT: f"{text}\n".encode()}
    write_all(inputs.folder / WHAT_IF, files | trial.curated.copies)
    return ReportFolder(inputs.folder / WHAT_IF), text


def _try_date(trial: Inputs) -> tuple[Files, pd.DataFrame, Scorer]:
    trial.require_scorable()
    counts, curated = Counts.of(trial), trial.curated.check()
    tables = counts.derive(curated)
    cells = join_cells(counts.captures, tables, curated)
    files = encode_report(trial.name, counts.captures, tables, cells, curated, counts.options)
    return files, cells, counts.score


def _try_period(trial: Inputs) -> tuple[Files, pd.DataFrame, Scorer]:
    weeks = trial.period_weeks
    cells, sources = _rescore_period(trial.list_reports(), weeks, lambda _: trial.curated)
    trial.curated.check(cells.refDes.unique(), weeks)
    captures = History(trial.workspace).list_captures(sources)
    files = encode_period(trial.name, weeks, cells, sources, captures, None, ())
    return files, cells, open_scorer(trial)
