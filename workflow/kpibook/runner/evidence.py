"""What must hold before a report is sealed, and the seal that insists on it."""

from pathlib import Path

from kpibook.audit.checks import MEANINGS, TOTAL
from kpibook.audit.restatement import find_restated
from kpibook.config.settings import read_day
from kpibook.errors import UserError, name_some, raise_all
from kpibook.files import read_json, sha256
from kpibook.model.tables import CHECKS
from kpibook.model.workspace import JOBS, NOTE, PAGE, WORKBOOK
from kpibook.record.derive import Captures, encode_period, replay_report
from kpibook.record.history import History
from kpibook.record.replay import compare_files
from kpibook.record.report import Report
from kpibook.record.seal import seal
from kpibook.runner.compute import assemble_period
from kpibook.runner.inputs import Inputs
from kpibook.runner.packing import gather_packet
from kpibook.runner.stage import Stage
from kpibook.runner.staleness import JobRecord, list_stages, read_notebook
from kpibook.sources.gaps import Gap, describe_gaps, list_gaps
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


def require_complete(built: Report, allow_incomplete: bool) -> None:
    """A period is let through: each report in it was sealed as incomplete on purpose."""
    name = built.document.name
    if not built.is_period and not (allow_incomplete or built.document.complete):
        opening, gaps = f"{name} is incomplete, so it was not sealed.", explain_unobserved(built)
        raise UserError(describe_gaps(opening, gaps, "Run it again", "seal it marked so"))


def explain_unobserved(built: Report, captures: Captures | None = None) -> list[Gap]:
    gaps = []
    for source, capture in (captures or built.captures).items():
        names = set(built.document.coverage[source.name].unobserved_instruments)
        struck = names & {refdes for refdes, _ in capture.unread()}
        gaps += list_gaps(capture, struck) if struck else []
        if rest := sorted(names - struck):
            cause, command = "the scan was for other weeks or instruments", source.command
            if source.is_primary:
                cause, command = "their baseline is unknown", "crawl_baseline"
            advice = f"A rerun will not mend this. Run {command} first."
            gaps.append(Gap(f"{source}, {cause}: {name_some(rest, 12)}", advice))
    return gaps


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
    require_complete(built, inputs.settings.allow_incomplete)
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
