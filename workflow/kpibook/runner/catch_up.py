"""Bring what git ignores up to date with the record, after a clone or a pull.

`manifest.json` shows the record as this clone last saw it, since only kpibook writes that file.
"""

from contextlib import suppress
from pathlib import Path

from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.files import read_sealed, sha256_file
from kpibook.model.workspace import DOCUMENT, NOTE, SEALED, WORKBOOK
from kpibook.record.manifest import Manifest
from kpibook.record.manifest_notes import edit_manifest, is_settled, read_copies
from kpibook.record.packet import Packet
from kpibook.record.report import Report
from kpibook.runner.folders import find_sealed_in, ignore_capture, unpack_report
from kpibook.runner.inputs import Inputs
from kpibook.sources import SOURCES
from kpibook.sources.capture import RECORD, discard

_NOT_REBUILT = ("capture/", "baseline/")


def catch_up_with_site(settings: Settings) -> None:
    """Catch up before a command that may only read, and draw the site if anything had moved."""
    # The folder may be read-only, and a command that needs what is damaged says so itself.
    with suppress(UserError, OSError):
        if catch_up(settings) and Manifest.read(settings.workspace.published).reports:
            from kpibook.runner.site import write_site  # It needs pandas.

            write_site(Inputs.of("", settings))


def catch_up(settings: Settings) -> bool:
    """Give each report that has moved the files of its current packet, and say if any had.

    No source is read, and nothing is sealed. The manifest comes last, so a kill loses nothing.
    """
    workspace = settings.workspace
    if is_settled(workspace.published):
        return False
    with workspace.lock():
        seen = next(iter(read_copies(workspace.published)), Manifest()).periods
        manifest = Manifest.read(workspace.published)
        for name, entry in manifest.periods.items():
            if name not in seen or seen[name].now.sha256 != entry.now.sha256:
                # Whatever needs that packet tells of its damage.
                with suppress(UserError):
                    follow_packet(Inputs.of(name, settings, manifest))
        with edit_manifest(workspace.published):
            return True


def follow_packet(inputs: Inputs) -> None:
    """Put the current revision in a report's folder, in place of what an earlier packet holds."""
    if inputs.sealed is None:
        return
    inputs.sealed.packet.require_whole(bool)
    built, entry = Report(inputs.folder), inputs.manifest.periods[inputs.name]
    _drop_replaced_captures(inputs, inputs.sealed)
    if built.is_built and built.revision != entry.current:
        if (listed := entry.find(built.revision)) is None:
            return  # That build is not sealed, and is somebody's work in progress.
        _clear_build(inputs.folder, Packet(inputs.workspace, inputs.name, listed))
    # Beside a capture of the folder's own, another capture's table could pass for a placed one.
    tables = (
        source.weekly_file
        for source, capture in Report(inputs.folder).captures.items()
        if not capture.has_receipts or inputs.sealed.find_receipts(source) is None
    )
    cleared = Inputs.of(inputs.name, inputs.settings, inputs.manifest)
    unpack_report(cleared, leave_out=(*_NOT_REBUILT, *tables))


def _drop_replaced_captures(inputs: Inputs, current: Report) -> None:
    """Drop each capture that an earlier packet holds, unless the current packet's is older."""
    built, entry = Report(inputs.folder), inputs.manifest.periods[inputs.name]
    for source, own in built.kept.items():
        revision, other = find_sealed_in(own), current.kept.get(source)
        if other is None or revision in (None, entry.current) or not entry.find(revision):
            continue
        if sha256_file(own.folder / RECORD) == sha256_file(other.folder / RECORD):
            ignore_capture(own, entry.current)
        elif (own.captured_at, own.attempts) <= (other.captured_at, other.attempts):
            discard(own.folder)


def _clear_build(folder: Path, packet: Packet) -> None:
    """Delete a sealed build. A note or workbook that was saved stays, as does a placed table."""
    weekly = [source.weekly_file for source in SOURCES.values()]
    names = (name.removeprefix("data/") for name in packet.checksums if name.startswith("data/"))
    for name in sorted([*names, SEALED], key=lambda name: name == DOCUMENT):
        path = folder / name
        if name.startswith(_NOT_REBUILT) or not path.exists():
            continue
        is_as_sealed = read_sealed(path, packet.find_checksum(name) or "") is not None
        if name in (NOTE, WORKBOOK) and not is_as_sealed:
            path.replace(path.with_stem(f"{path.stem}-{packet.listed.revision}"))
        elif is_as_sealed or name not in weekly:
            path.unlink()
