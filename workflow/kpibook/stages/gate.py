"""The `evidence` stage: the three things that must hold before a report is sealed."""

from pathlib import Path

import pandas as pd

from kpibook.audit.reconcile import MEANINGS, TOTAL
from kpibook.captures.capture import SOURCES, Capture
from kpibook.captures.gaps import Gap, describe_gaps, list_gaps
from kpibook.errors import UserError, name_some, raise_all
from kpibook.evidence.document import Document
from kpibook.evidence.verify import compare_files, replay
from kpibook.files import sha256
from kpibook.stages.stage import Stage
from kpibook.tables import CELLS, CHECKS

_OTHER_CAUSES = {
    "archive": ("their baseline is unknown", "crawl_baseline"),
    "zarr": ("the scan was for other weeks or instruments", "crawl_science"),
}


def insist_reconciled(stage: Stage) -> None:
    checks = CHECKS.read(stage.folder)
    failed = checks[(checks.status == "failed") & (checks.refDes != TOTAL)]
    if len(failed):
        lines = [
            f"{MEANINGS[str(name)]}: {name_some(list(group.refDes))}"
            for name, group in failed.groupby("check")
        ]
        raise UserError(
            "\n  ".join([f"{stage.name} does not reconcile, so it was not sealed.", *lines])
            + "\nIf a table was edited by hand, delete it and run again. See checks.csv."
        )


def insist_complete(stage: Stage) -> None:
    """A period is let through: each report in it was sealed as incomplete on purpose."""
    if stage.is_period or stage.settings.allow_incomplete or Document.read(stage.output).complete:
        return
    opening, gaps = f"{stage.name} is incomplete, so it was not sealed.", explain_unobserved(stage)
    raise UserError(describe_gaps(opening, gaps, "Run it again", "seal it marked so"))


def explain_unobserved(stage: Stage) -> list[Gap]:
    cells = CELLS.read(stage.output)
    blind = cells[cells.reason == "unobserved"]
    gaps = []
    for source in SOURCES:
        names = set(blind.refDes[(blind.metric == "science") == (source == "zarr")])
        capture = Capture.find(stage.folder, source)
        struck = names & {refdes for refdes, _ in capture.unread()} if capture else set()
        gaps += list_gaps(capture, struck) if capture and struck else []
        if rest := sorted(names - struck):
            cause, command = _OTHER_CAUSES[source]
            advice = f"A rerun will not mend this. Run {command} first."
            gaps.append(Gap(f"{source}, {cause}: {name_some(rest, 12)}", advice))
    return gaps


def insist_replays(folder: Path) -> pd.DataFrame:
    """Compute every table again from the captures alone, and give each one's checksum."""
    files = replay(folder, Document.read(folder))
    raise_all(
        [
            f"{folder}/{line}. Delete that file, and run again."
            for line in compare_files(folder, files)
        ]
    )
    rows = [(name, len(data), sha256(data)[:32]) for name, data in files.items()]
    return pd.DataFrame(rows, columns=["file", "bytes", "sha256 begins"])
