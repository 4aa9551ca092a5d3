"""The captures that came before a new one, and the instruments that have gone since."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from kpibook.errors import UserError, count, name_some
from kpibook.model.workspace import Workspace
from kpibook.record.manifest import Manifest
from kpibook.record.packet import Packet
from kpibook.record.report import Report
from kpibook.sources import SOURCES
from kpibook.sources.capture import Capture, Earlier
from kpibook.sources.kept import list_superseded
from kpibook.weeks import Window, is_date

_ACCEPT = "add --accept-removals (accept_removals=true)"


def list_earlier(
    workspace: Workspace, name: str, own: Iterable[Capture], window: Window
) -> list[Earlier]:
    """A report's own captures and the sealed ones, latest first. In a tie its own lead.

    A revision that is no longer current counts too: its successor may have had a gap there. If
    none holds a week of the window, the latest report stands in.
    """
    found = [Earlier(name, it) for it in own]
    for source in SOURCES.values():
        folders = sorted(list_superseded(workspace.report(name), source), reverse=True)
        found += [Earlier(name, it) for it in map(Capture.read, folders) if it]
    manifest, weeks = Manifest.read(workspace.published), window.weeks
    revisions = [
        (report, it)
        for report, it in manifest.every_revision()
        if is_date(report) and it.first_week <= weeks[-1] and weeks[0] <= it.last_week
    ] or list(manifest.reports.items())[-1:]
    for report, listed in reversed(revisions):
        found += [
            Earlier(report, it)
            for it in Report.open_sealed(Packet(workspace, report, listed)).captures.values()
        ]
    # A science table without receipts has no counts, and names only instruments that had data.
    usable = [it for it in found if it.capture.has_receipts or it.capture.source.is_primary]
    return sorted(usable, key=lambda it: it.seen_at, reverse=True)


def find_dropped(
    report: str, instruments: Collection[str], earlier: Sequence[Earlier], is_accepted: bool
) -> list[str]:
    """The instruments that the catalog has lost. Unless that is accepted, it stops the run.

    It is held against the date's own capture too, since what a later report accepted may be an
    instrument that was still at work on this date.
    """
    dropped: set[str] = set()
    for it in [*earlier[:1], *[it for it in earlier if it.report == report][:1]]:
        dropped |= set(it.capture.instruments) - set(instruments)
        if dropped and not is_accepted:
            raise UserError(
                f"The catalog has lost {count(len(dropped), 'instrument')} since the report of "
                f"{it.report}: {name_some(sorted(dropped), 40)}. If that is a slip, ask the "
                f"catalog's keepers, or set `sites` to a good copy. If it is meant, {_ACCEPT}."
            )
    return sorted(dropped)


def find_unplaced(
    table: Path, instruments: Collection[str], baseline: Collection[str], is_accepted: bool
) -> list[str]:
    """The same for the instruments of the baseline that a placed delivery table lacks."""
    lacking = sorted(set(baseline) - set(instruments))
    if lacking and not is_accepted:
        raise UserError(
            f"{table} lacks {count(len(lacking), 'instrument')} of the baseline: "
            f"{name_some(lacking, 40)}. Add the rows. If they are meant to be gone, {_ACCEPT}."
        )
    return lacking
