"""Rebuild a lost or damaged `results/` from what is left of it and the archive copies."""

import re
import tempfile
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kpibook.config.settings import Settings
from kpibook.errors import UserError, raise_all
from kpibook.extras.backup.copies import fetch_packet, label_copies, list_revisions, open_revision
from kpibook.extras.backup.targets import Target, list_facts, open_target
from kpibook.files import read_sealed
from kpibook.model.workspace import Workspace
from kpibook.record.manifest import FILE, Entry, Manifest, Revision, edit_manifest
from kpibook.record.packet import Packet
from kpibook.record.replay import replay_bag
from kpibook.record.report import Report
from kpibook.record.seal import admit
from kpibook.record.zips import open_packet
from kpibook.runner.folders import unpack_report
from kpibook.runner.inputs import Inputs
from kpibook.weeks import timestamp

_PACKET = re.compile(r"([-\w]+/[0-9a-f]{16})\.zip")
_NO_COPY = "`archives` in config.yaml names no copy to recover from"


def recover(settings: Settings, only: int | None) -> Iterator[str]:
    """Mend what `results/` can mend by itself, and fetch the rest from any archive copies."""
    workspace = settings.workspace
    with workspace.lock():
        try:
            held = list_revisions(Manifest.read(workspace.published))
        except UserError as error:
            if not settings.archives:
                raise UserError(
                    f"{workspace.published / FILE} cannot be read, and {_NO_COPY}. Restore it from "
                    "git. Failing that, delete it and rerun the latest date, which forgets what "
                    "was sent."
                ) from error
            held = {}
        if not (held or settings.archives):
            raise UserError(f"{workspace.results} lists no packet, and {_NO_COPY}.")
        revisions = (open_revision(workspace, key, listed) for key, listed in held.items())
        damaged = [sealed for sealed in revisions if sealed.find_damage()]
        for sealed in damaged:
            yield from _mend_in_place(sealed, workspace)
        if settings.archives:
            yield from _recover_from_copies(settings, only)
        raise_all(
            [
                f"{key} is still damaged, and no sound copy of it was found. Restore it from git."
                for key in map(str, damaged)
                if open_revision(workspace, key, held[key]).find_damage()
            ]
        )


def _mend_in_place(sealed: Packet, workspace: Workspace) -> Iterator[str]:
    """A packet's folder and its ZIP hold the same files, so either gives back the other."""
    if read_sealed(sealed.zip, sealed.listed.sha256["zip"]) is not None:
        sound, damaged = sealed.zip, sealed.bag.folder
    elif not sealed.bag.check():
        sound, damaged = sealed.bag.folder, sealed.zip
    else:
        return
    if place := _set_aside(workspace.results, damaged):
        yield f"{sealed}: what was damaged is kept as {place}"
    # A ZIP that another zlib made cannot be made again here. An archive copy may have it.
    with suppress(UserError):
        with open_packet(sound) as packet:
            admit(workspace.published, packet, current=False)
        yield f"{sealed}: recovered from {sound}"


def _recover_from_copies(settings: Settings, only: int | None) -> Iterator[str]:
    """Fetch each revision that `results/` lacks or has damaged, from a copy that has it whole."""
    copies, manifests, keys = list[Target](), list[Manifest](), set[str]()
    for number, (label, place) in enumerate(label_copies(settings).items(), 1):
        try:
            if only in (None, number):
                copy = open_target(label, place)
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
    manifests.sort(key=lambda it: len(list_facts(it)))
    listed = {key: it for manifest in manifests for key, it in list_revisions(manifest).items()}
    wanted = dict.fromkeys(sorted(keys)) | listed
    lost = yield from _fetch_all(copies, wanted, settings.workspace)
    _restore_state(settings, manifests[-1] if manifests else Manifest())
    raise_all(lost)


def _set_aside(results: Path, path: Path) -> Path | None:
    if not path.exists():
        return None
    place = results / "damaged" / timestamp().replace(":", "") / path.relative_to(results)
    place.parent.mkdir(parents=True, exist_ok=True)
    return path.rename(place)


def _fetch_all(
    copies: list[Target], wanted: Mapping[str, Revision | None], workspace: Workspace
) -> Generator[str, None, list[str]]:
    results, published, lost = workspace.results, workspace.published, []
    try:
        held = list_revisions(Manifest.read(published))
    except UserError:
        _set_aside(results, published / FILE)
        held = {}
    for key, listed in wanted.items():
        if key not in held or open_revision(workspace, key, held[key]).find_damage():
            try:
                label = _fetch_from_any(copies, key, listed or held.get(key), workspace)
                yield f"{key}: recovered from {label}"
            except UserError as error:
                lost.append(str(error))
    return lost


def _fetch_from_any(
    copies: list[Target], key: str, listed: Revision | None, workspace: Workspace
) -> str:
    causes, place = [], workspace.published / key
    for copy in copies:
        try:
            with (
                tempfile.TemporaryDirectory() as scratch,
                open_packet(fetch_packet(copy, key, listed, Path(scratch))) as packet,
            ):
                if listed is None:  # There is no checksum to go by.
                    replay_bag(packet.bag)
                elif open_revision(workspace, key, listed).find_damage():
                    _set_aside(workspace.results, place)
                    _set_aside(workspace.results, place.with_suffix(".zip"))
                admit(workspace.published, packet, current=False)
            return copy.label
        except UserError as error:
            causes.append(str(error))
    raise UserError(" ".join([*causes, "Try the other copy, or a bucket's earlier version."]))


def _restore_state(settings: Settings, kept: Manifest) -> None:
    workspace = settings.workspace
    with edit_manifest(workspace.published) as manifest:
        for name, entry in manifest.periods.items():
            entry.revisions.sort(key=lambda it: it.sealed_at)
            if name in kept.periods:
                _take_state(entry, kept.periods[name])
            elif not workspace.report(name).exists():
                manifest.add(name, entry.revisions[-1])
        _take_sendings(manifest, kept)
    for name in manifest.periods:
        if not Report(workspace.report(name)).is_built:
            unpack_report(Inputs.of(name, settings))


def _take_state(entry: Entry, kept: Entry) -> None:
    """Which revision is current, unless newer work has been sealed here."""
    order = [it.revision for it in kept.revisions]
    entry.revisions.sort(key=lambda it: [*order, it.revision].index(it.revision))
    if kept.find(entry.current) and entry.find(kept.current):
        entry.current, entry.basis = kept.current, kept.basis
        entry.previous = kept.previous if kept.previous and entry.find(kept.previous) else None


def _take_sendings(manifest: Manifest, kept: Manifest) -> None:
    """The copy's records, then those made here since. A withdrawal on either side stands."""
    merged = {it.id: it for it in kept.sendings}
    for own in manifest.sendings:
        if own.withdrawn_at or own.id not in merged:
            merged[own.id] = own
    held = {None, *(it.revision for _, it in manifest.every_revision())}
    manifest.sendings = [it for it in merged.values() if it.revision in held]
