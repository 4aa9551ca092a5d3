"""Score a date with stand-ins for curated files. That is outside the audit trail: no job runs."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kpibook.audit.changes import compare, describe_changes
from kpibook.captures.inputs import Inputs
from kpibook.derive import derive_tables, encode_report, join_cells, score_report
from kpibook.files import write_all
from kpibook.folder import ReportFolder
from kpibook.model.curated import BASELINE_FILE, Curated
from kpibook.model.tables import CHANGES

WHAT_IF = "what-if"
COMPARISON_TEXT = "comparison.txt"


def write_what_if(inputs: Inputs, instead: Mapping[str, Path]) -> tuple[ReportFolder, str]:
    """Write only to the date's `what-if/`. Gives that folder, and how the figures would move."""
    adopted, trial = inputs.curated, replace(inputs)
    trial.curated = Curated.read(inputs.workspace.config, instead)
    trial.insist_scorable()
    captures, options = trial.captures, inputs.options
    tables = derive_tables(captures, trial.curated.check(), options)
    after = join_cells(captures, tables, trial.curated)
    files = encode_report(inputs.name, captures, tables, after, trial.curated, options)
    text, changes = "config/ cannot be scored, so there is no comparison.", CHANGES.frame()
    if BASELINE_FILE in adopted.data and not adopted.problems:
        before = score_report(captures, adopted, options)
        text, changes = describe_changes(before, after), compare(before, after)
    files |= {CHANGES.file: CHANGES.encode(changes), COMPARISON_TEXT: f"{text}\n".encode()}
    write_all(inputs.folder / WHAT_IF, files | trial.curated.copies)
    return ReportFolder(inputs.folder / WHAT_IF), text
