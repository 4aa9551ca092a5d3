"""The `evidence` stage: the three things that must hold before a report is sealed."""

from pathlib import Path

import pandas as pd

from kpibook.audit.reconcile import MEANINGS, TOTAL
from kpibook.captures.capture import SOURCES, Capture
from kpibook.captures.record import explain_gaps
from kpibook.errors import UserError, name_some, raise_all
from kpibook.evidence.document import Document
from kpibook.evidence.verify import compare_files, replay
from kpibook.files import sha256
from kpibook.stages.stage import Stage
from kpibook.tables import CELLS, CHECKS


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
    raise UserError(
        "\n  ".join(
            [f"{stage.name} is incomplete, so it was not sealed.", *explain_unobserved(stage)]
        )
        + "\nRun it again to fetch only what failed, or add --allow-incomplete "
        "(allow_incomplete=true) to seal it marked so."
    )


def explain_unobserved(stage: Stage) -> list[str]:
    cells = CELLS.read(stage.output)
    blind = cells[cells.reason == "unobserved"]
    lines = []
    for source in SOURCES:
        names = set(blind.refDes[(blind.metric == "science") == (source == "zarr")])
        capture = Capture.find(stage.folder, source)
        struck = names & {*capture.gaps, *capture.absent} if capture else set()
        lines += explain_gaps(capture, sorted(struck)) if capture and struck else []
        if rest := sorted(names - struck):
            cause = (
                "their baseline is unknown (run crawl_baseline)"
                if source == "archive"
                else "scanned for another window (run crawl_science)"
            )
            lines.append(f"{source}, {cause}: {name_some(rest, 12)}")
    return lines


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
