"""What must hold before a report is sealed, and the seal that insists on it."""

from pathlib import Path

from kpibook.audit.checks import MEANINGS, TOTAL
from kpibook.audit.restatement import find_restated
from kpibook.config.settings import read_day
from kpibook.errors import UserError, name_some, raise_all
from kpibook.files import read_json, sha256
from kpibook.model.tables import CHECKS
from kpibook.model.workspace import JOBS, NOTE, PAGE, WORKBOOK
from kpibook.record.derive import encode_period, replay_report
from kpibook.record.history import History
from kpibook.record.replay import compare_files
from kpibook.record.report import Report
from kpibook.record.seal import seal
from kpibook.runner.compute import assemble_period
from kpibook.runner.inputs import Inputs
from kpibook.runner.outcome import advise_on_down, describe_down, describe_kept_receipts
from kpibook.runner.packing import gather_packet
from kpibook.runner.stage import Stage
from kpibook.runner.staleness import JobRecord, list_stages, read_notebook
from kpibook.sources import ARCHIVE
from kpibook.sources.gaps import describe_gaps, list_gaps
from kpibook.weeks import is_date

REPLAYED = f"{JOBS}/replayed.json"
"""The checksum of each file as the `evidence` stage has just computed it again."""


def require_reconciled(built: Report) -> None:
    checks = CHECKS.read(built.folder)
    failed = checks[(checks.status == "failed") & (checks.refDes != TOTAL)]
    if len(failed):
        lines = [
            f"{MEANINGS[str(name)]}: {name_some(list(group.refDes))}"
            for name, group in failed.groupby("check")
        ]
        raise UserError(
            "\n  ".join(
                [f"{built.document.name} does not reconcile, so it was not sealed.", *lines]
            )
            + "\nIf a table was edited by hand, delete it and run again. See checks.csv."
        )


def require_archive(inputs: Inputs) -> None:
    """Gaps are sealed, and marked so. But with the archive down there is no report to speak of."""
    if down := describe_down(inputs, ARCHIVE):
        capture = inputs.captures[ARCHIVE]
        gaps = list_gaps(capture, {refdes for refdes, _ in capture.unobserved(inputs.curated)})
        closing = [*describe_kept_receipts(inputs, ARCHIVE), advise_on_down(inputs.name)]
        raise UserError(describe_gaps(f"{down} Nothing was sealed.", gaps, "\n".join(closing)))


def require_replays(stage: Stage) -> dict[str, str]:
    """Compute each table again from the inputs as they stand now. Gives their checksums."""
    if is_date(stage.name):
        files = replay_report(
            stage.name, stage.captures, stage.curated, stage.options, stage.witnesses
        )
        files |= stage.curated.copies
    else:
        cells, sources = assemble_period(stage, history := History(stage.workspace))
        captures = history.list_captures(sources)
        sent = find_restated(history, stage.name, cells, sources)
        files = encode_period(
            stage.name, stage.period_weeks, cells, sources, captures, sent, stage.curated.causes
        )
    lines = compare_files(stage.folder, files)
    raise_all([f"{stage.folder}/{line}. Delete that file, and run again." for line in lines])
    return {name: sha256(data) for name, data in sorted(files.items())}


def seal_report(inputs: Inputs) -> Path:
    """Seal only the bytes that were just replayed. Gives the packet's folder."""
    built = Report(inputs.folder)
    require_reconciled(built)
    require_archive(inputs)
    named = (
        {"date": read_day(inputs.name), "period": None}
        if is_date(inputs.name)
        else {"period": inputs.name}
    )
    saved = {PAGE, NOTE, WORKBOOK} & {
        *JobRecord.read(built.folder, "report").list_changed(built.folder)
    }
    if saved and not inputs.workspace.packet(built.name, built.revision).exists():
        raise UserError(
            f"The report was not sealed. {min(saved)} has been saved since it was drawn.\n"
            "Move that file out of the report's folder, and run again."
        )
    notebooks = {
        stage: data for stage in list_stages(inputs) if (data := read_notebook(inputs, stage))
    }
    files = gather_packet(built, inputs.settings.model_copy(update=named), notebooks)
    replayed = read_json(inputs.folder / REPLAYED)
    if changed := [
        name for name, checksum in replayed.items() if sha256(files.get(name, b"")) != checksum
    ]:
        raise UserError(f"{inputs.folder / changed[0]} changed after it was replayed. Run again.")
    return seal(inputs.workspace.published, files, basis=inputs.basis)
