"""The captures that sealed revisions keep."""

from collections.abc import Sequence
from pathlib import Path

from kpibook.captures.capture import Capture, Source
from kpibook.captures.earlier import Earlier
from kpibook.errors import UserError
from kpibook.evidence.manifest import MEND, Manifest
from kpibook.weeks import is_date


def read_captures(published: Path, name: str, revision: str) -> dict[Source, Capture]:
    """A dated report's, among which the archive's must be."""
    found = Capture.find_all(published / name / revision / "data")
    if "archive" not in found:
        raise UserError(f"The packet {name}/{revision} has lost its capture. {MEND}")
    return found


def list_sealed_captures(published: Path, weeks: Sequence[str]) -> list[Earlier]:
    """Those of each revision that holds any of these weeks, or else of the latest report.

    A revision that is no longer current counts too: its successor may have had a gap there.
    """
    manifest = Manifest.read(published)
    revisions = [
        (name, it)
        for name, it in manifest.every_revision()
        if is_date(name) and it.first_week <= weeks[-1] and weeks[0] <= it.last_week
    ] or list(manifest.reports.items())[-1:]
    return [
        Earlier(name, capture)
        for name, it in reversed(revisions)
        for capture in read_captures(published, name, it.revision).values()
    ]
