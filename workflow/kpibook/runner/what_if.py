"""Score a date or a period with other curated files, outside the audit trail: no job runs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from textwrap import indent

import pandas as pd

from kpibook.audit.changes import compare
from kpibook.audit.comparison import describe_trial
from kpibook.config.curated import BASELINE_FILE, Curated
from kpibook.config.rows import HEADERS, read_rules
from kpibook.errors import UserError
from kpibook.files import write_all
from kpibook.model.tables import CHANGES, Files, Frames
from kpibook.record.derive import (
    adjust_tables,
    derive_tables,
    encode_period,
    encode_report,
    head_report,
    join_cells,
)
from kpibook.record.history import History, join_reports
from kpibook.record.report import Report
from kpibook.record.rescoring import rescore, rescore_joined
from kpibook.runner.inputs import Inputs
from kpibook.runner.reruns import describe_reruns
from kpibook.sources import ARCHIVE

WHAT_IF = "what-if"
COMPARISON_TEXT = "comparison.txt"

Scorer = Callable[[Curated], pd.DataFrame]
"""A function that gives the cells of a date or a period under some curated files."""


def open_scorer(inputs: Inputs) -> Scorer:
    if inputs.is_period:
        return lambda curated: _rescore_period(inputs, curated)[0]
    return partial(
        _score_date, inputs, derive_tables(inputs.captures, inputs.curated, inputs.options)
    )


def _score_date(inputs: Inputs, tables: Frames, curated: Curated) -> pd.DataFrame:
    return join_cells(inputs.captures, adjust_tables(inputs.captures, tables, curated), curated)


def _rescore_period(inputs: Inputs, curated: Curated) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A period's cells and their sources, if each of its reports were rerun with these files."""
    reports = inputs.list_reports()
    return join_reports(reports, inputs.period_weeks, lambda report: rescore(report, curated))


def try_row(report: Report, history: History, file: str, row: str) -> str:
    """How a report's figures would move with one more row in the curated files that it used."""
    weeks, parts = report.document.weeks, history.open_cited(report) or [report]
    rules, sheet = read_rules(file, f"{HEADERS[file]}\n{row}".encode(), "what-if", False)
    if not (rules or sheet.problems):
        raise UserError(f"The row is empty. Give it these columns: {HEADERS[file]}")
    tried = {part: part.curated.with_row(file, row) for part in parts}
    tried[parts[-1]].check([*report.instruments, *parts[-1].captures[ARCHIVE].named], weeks)

    def score(choose: Callable[[Report], Curated]) -> pd.DataFrame:
        if not report.is_period:
            return rescore(report, choose(report))
        return rescore_joined(report.cells, weeks, {part: choose(part) for part in parts})

    before, after = score(lambda part: part.curated), score(tried.__getitem__)
    shown = [f"With this row in {file}:", f"  {HEADERS[file]}", indent(row.strip(), "  "), ""]
    shown += [describe_trial(report, before, after), ""]
    now, path = Curated.read(history.workspace.config), history.workspace.config / file
    if now.problems:
        return "\n".join([*shown, "Mend config/ before you adopt it:", *now.problems])
    for rule, typed in zip(rules, sheet.rows, strict=True):
        # The user's file may have another separator, or other columns.
        line, lacking = now.format_row(
            file, {key: text for key, text in typed.cells.items() if text}
        )
        key = file, rule.pattern, rule.start
        ties = [old.line for old in now.rules if (old.file, old.pattern, old.start) == key]
        how = f"put this in place of line {ties[0]} of" if ties else "add this line to"
        columns = f", once it has the columns {', '.join(lacking)} before note" if lacking else ""
        shown += [f"To adopt it, {how} {path}{columns}:", f"  {line}"]
    shown.append(describe_reruns(history, report.name, after, now, now.with_row(file, row)))
    if not (report.is_period or now.agrees_with(report.curated, weeks)):
        shown.append("config/ has changed since this was built, so a rerun may give other figures.")
    return "\n".join(shown)


def write_what_if(inputs: Inputs, instead: Mapping[str, Path]) -> tuple[Report, str]:
    """Write only to the report's `what-if/`. Gives that folder, and how the figures would move."""
    adopted, trial = inputs.curated, replace(inputs)
    trial.curated = Curated.read(inputs.workspace.config, instead)
    files, after, score = _try_period(trial) if inputs.is_period else _try_date(trial)
    text, changes = "config/ cannot be scored, so there is no comparison.", CHANGES.frame()
    if BASELINE_FILE in adopted.data and not adopted.problems:
        before, built = score(adopted), Report(inputs.folder)
        shown = built if built.is_built and built.document.origin == "imported" else None
        text, changes = describe_trial(shown, before, after), compare(before, after)
        if len(changes):
            reruns = describe_reruns(
                History(inputs.workspace), inputs.name, after, adopted, trial.curated
            )
            text += f"\nTo adopt it, put each trial file in its place in config/.\n{reruns}"
    files |= {CHANGES.file: CHANGES.encode(changes), COMPARISON_TEXT: f"{text}\n".encode()}
    write_all(inputs.folder / WHAT_IF, files | trial.curated.copies)
    return Report(inputs.folder / WHAT_IF), text


def _try_date(trial: Inputs) -> tuple[Files, pd.DataFrame, Scorer]:
    trial.require_scorable()
    captures, curated = trial.captures, trial.curated.check()
    tables = derive_tables(captures, curated, trial.options)
    cells, head = (
        join_cells(captures, tables, curated),
        head_report(trial.name, captures, curated, trial.options, {}),
    )
    return encode_report(head, captures, tables, cells), cells, partial(_score_date, trial, tables)


def _try_period(trial: Inputs) -> tuple[Files, pd.DataFrame, Scorer]:
    cells, sources = _rescore_period(trial, trial.curated)
    captures = History(trial.workspace).list_captures(sources)
    named = {refdes for kept in captures.values() for capture in kept for refdes in capture.named}
    trial.curated.check(named, trial.period_weeks)
    files = encode_period(trial.name, trial.period_weeks, cells, sources, captures, None, ())
    return files, cells, open_scorer(trial)
