"""Rebuild a lost or damaged `results/` from what is left of it and the archive copies."""

import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kpibook.config.settings import Settings
from kpibook.errors import UserError, count, name_some, raise_all
from kpibook.extras.backup.targets import Target, list_facts, list_packets, open_copies
from kpibook.files import read_sealed
from kpibook.model.workspace import Workspace
from kpibook.record.manifest import FILE, Entry, Manifest
from kpibook.record.manifest_notes import (
    edit_manifest,
    has_journal,
    list_bags,
    list_damaged_notes,
    read_copies,
    start_journal,
)
from kpibook.record.packet import Packet
from kpibook.record.replay import replay_bag
from kpibook.record.report import Report
from kpibook.record.seal import admit, list_unlisted, relist
from kpibook.record.zips import open_packet
from kpibook.runner.catch_up import catch_up, follow_packet
from kpibook.runner.folders import unpack_report
from kpibook.runner.inputs import Inputs
from kpibook.weeks import timestamp

_PACKET = re.compile(r"([-\w]+/[0-9a-f]{16})\.zip")
_NO_COPY = "`archives` in config.yaml names no copy to recover from"


def find_record_faults(workspace: Workspace, manifest: Manifest) -> dict[str, str]:
    """By subject, what a merge or a loss has left wrong in `published/`, and what to do."""
    faults = {
        f"packet {key}": str(packet.describe_damage(problems))
        for key, packet in list_packets(workspace, manifest).items()
        if packet.listed.also_sealed_as and (problems := packet.find_damage())
    }
    if bags := list_unlisted(workspace.published, manifest):
        names = name_some([f"{bag.parent.name}/{bag.name}" for bag in bags], 3)
        faults["record"] = (
            f"The record does not list {names}, so it may also have lost what was sent. Restore "
            f"{workspace.published} from git. If a seal was only cut off, run `kpibook recover`."
        )
    return faults


def recover(settings: Settings, only: int | None) -> Iterator[str]:
    """Mend what `results/` can mend by itself, and fetch the rest from any archive copies."""
    workspace = settings.workspace
    with workspace.lock():
        yield from _open_record(settings)
        if not settings.archives:
            yield from _relist(workspace)
        if not ((held := list_packets(workspace)) or settings.archives):
            raise UserError(f"{workspace.results} lists no packet, and {_NO_COPY}.")
        damaged = [key for key, packet in held.items() if packet.find_damage()]
        for key in damaged:
            yield from _mend_in_place(held[key], workspace)
        if settings.archives:
            yield from _recover_from_copies(settings, only)
            yield from _relist(workspace)
        held = list_packets(workspace)  # A packet remembers which files it saw, so open it anew.
        lost = "is still damaged, and no sound copy of it was found. Restore it from git."
        raise_all([f"{key} {lost}" for key in damaged if held[key].find_damage()])
        for name in {held[key].name for key in damaged}:
            with suppress(UserError):  # The folder's own faults are for its next run to tell.
                follow_packet(Inputs.of(name, settings))


def _open_record(settings: Settings) -> Iterator[str]:
    """Set aside whatever keeps the record from being read, and catch up with what is left."""
    workspace, published = settings.workspace, settings.workspace.published
    has_copy = bool(read_copies(published))
    damaged = list_damaged_notes(published)
    if not (has_copy or has_journal(published)) and (published / FILE).exists():
        damaged.append(published / FILE)
    if damaged and not (has_copy or settings.archives):
        raise UserError(
            f"{damaged[0]} cannot be read, and {_NO_COPY}. Restore it from git, since it may "
            "record what was sent. Only if that fails, move it away and run this again."
        )
    for path in damaged:
        yield f"{path} could not be read, and is kept as {_set_aside(workspace.results, path)}"
    if not has_copy and list_bags(published):
        start_journal(published)
    catch_up(settings)


def _relist(workspace: Workspace) -> Iterator[str]:
    if bags := relist(workspace.published):
        yield (
            f"Listed {count(len(bags), 'packet')} that the record lacked. A packet does not show "
            "whether it was sent, so repeat any `kpibook sent` that the front door no longer shows."
        )


def _mend_in_place(packet: Packet, workspace: Workspace) -> Iterator[str]:
    """A packet's folder and its ZIP hold the same files, so either gives back the other."""
    if read_sealed(packet.zip, packet.listed.sha256["zip"]) is not None:
        sound, damaged = packet.zip, packet.bag.folder
    elif not packet.bag.check():
        sound, damaged = packet.bag.folder, packet.zip
    else:
        return
    if place := _set_aside(workspace.results, damaged):
        yield f"{packet}: what was damaged is kept as {place}"
    # A ZIP that another zlib made cannot be made again here. An archive copy may have it.
    with suppress(UserError):
        with open_packet(sound) as opened:
            admit(workspace.published, opened, current=False)
        yield f"{packet}: recovered from {sound}"


def _set_aside(results: Path, path: Path) -> Path | None:
    if not path.exists():
        return None
    place = results / "damaged" / timestamp().replace(":", "") / path.relative_to(results)
    place.parent.mkdir(parents=True, exist_ok=True)
    return path.rename(place)


def _recover_from_copies(settings: Settings, only: int | None) -> Iterator[str]:
    """Fetch each revision that `results/` lacks or has damaged, from a copy that has it whole."""
    copies, manifests, keys = list[Target](), list[Manifest](), set[str]()
    for number, copy in enumerate(open_copies(settings), 1):
        try:
            if only in (None, number):
                keys |= {match[1] for name in copy.sizes() if (match := _PACKET.fullmatch(name))}
                manifests += filter(None, [copy.read_manifest(FILE)])
                copies.append(copy)
        except UserError as error:
            yield str(error)
    if not keys:
        raise UserError(
            "No archive copy with a packet could be read. Check `archives` in config.yaml."
        )
    if not manifests:
        yield "No copy has a sound manifest, so each latest seal is current and none is sent."
    manifests.sort(key=lambda manifest: len(list_facts(manifest)))
    workspace, lost = settings.workspace, []
    listed = ChainMap(*(list_packets(workspace, manifest) for manifest in manifests[::-1]))
    held = list_packets(workspace)
    for key in dict.fromkeys([*sorted(keys), *listed]):
        if key not in held or held[key].find_damage():
            try:
                label = _fetch_from_any(copies, key, listed.get(key) or held.get(key), workspace)
                yield f"{key}: recovered from {label}"
            except UserError as error:
                lost.append(str(error))
    with edit_manifest(workspace.published) as manifest:
        _merge_manifest(manifest, manifests[-1] if manifests else Manifest(), workspace)
    for name in manifest.periods:
        if not Report(workspace.report(name)).is_built:
            unpack_report(Inputs.of(name, settings, manifest))
    raise_all(lost)


def _fetch_from_any(
    copies: list[Target], key: str, packet: Packet | None, workspace: Workspace
) -> str:
    """Admit a packet from the first copy that has it whole, and give that copy's label."""
    causes, listed = [], packet.listed if packet else None
    for copy in copies:
        try:
            with copy.fetch_packet(key, listed) as path, open_packet(path) as opened:
                if packet is None:  # There is no checksum to go by.
                    replay_bag(opened.bag)
                elif packet.find_damage():
                    _set_aside(workspace.results, packet.bag.folder)
                    _set_aside(workspace.results, packet.zip)
                admit(workspace.published, opened, current=False)
            return copy.label
        except UserError as error:
            causes.append(str(error))
    raise UserError(" ".join([*causes, "Try the other copy, or a bucket's earlier version."]))


def _merge_manifest(manifest: Manifest, copied: Manifest, workspace: Workspace) -> None:
    """Take from a copy's manifest what is current and what was sent, keeping newer work here."""
    for name, entry in manifest.periods.items():
        entry.revisions.sort(key=lambda listed: listed.sealed_at)
        if name in copied.periods:
            _merge_entry(entry, copied.periods[name])
        elif not workspace.report(name).exists():
            manifest.add(name, entry.revisions[-1])
    sendings = {sending.id: sending for sending in copied.sendings}
    for sending in manifest.sendings:  # A withdrawal on either side stands.
        if sending.withdrawn_at or sending.id not in sendings:
            sendings[sending.id] = sending
    held = {None, *(listed.revision for _, listed in manifest.every_revision())}
    manifest.sendings = [sending for sending in sendings.values() if sending.revision in held]


def _merge_entry(entry: Entry, copied: Entry) -> None:
    order = {listed.revision: number for number, listed in enumerate(copied.revisions)}
    entry.revisions.sort(key=lambda listed: order.get(listed.revision, len(order)))
    if copied.find(entry.current) and entry.find(copied.current):
        entry.current, entry.basis = copied.current, copied.basis
        entry.previous = copied.previous if entry.find(copied.previous) else None
