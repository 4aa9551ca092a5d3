"""Seal a packet. Each step only adds, so after a kill at any point the next run can finish."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import ValidationError

from kpibook.errors import UserError
from kpibook.files import read_json, sha256, sha256_file, staging, sweep_scratch, write_atomic
from kpibook.model.tables import Files
from kpibook.model.workspace import DOCUMENT
from kpibook.record.bag import TAG_MANIFEST, Bag, encode_bag, write_files
from kpibook.record.document import Document
from kpibook.record.headline import check_headline
from kpibook.record.manifest import JOURNAL, MEND, Manifest, Revision
from kpibook.record.manifest_notes import edit_manifest, list_bags
from kpibook.record.packet import EVIDENCE, README, require_whole
from kpibook.record.replay import replay_bag
from kpibook.record.report import Report
from kpibook.record.zips import OpenPacket, encode_zip, holds, open_bag

KEY_FILES = (TAG_MANIFEST, f"data/{DOCUMENT}", "data/cells.csv")


def seal(
    published: Path, files: Mapping[str, bytes], *, basis: str | None = None, current: bool = True
) -> Path:
    """Add a revision, unless it is there: the first seal stands. Gives the packet's folder."""
    report = Document.decode(files[DOCUMENT], Path(DOCUMENT))
    bag = published / report.name / report.revision
    with edit_manifest(published) as manifest:
        _recover(published, bag, manifest)
        if not bag.exists():
            info = {
                "External-Identifier": f"{report.name}/{report.revision}",
                "External-Description": "; ".join([report.title, *report.marks]),
            }
            payload = {name: data for name, data in files.items() if name != README}
            _write_bag(bag, encode_bag(payload, info, files[README]), _require_headline)
        listed = _read_back(bag, manifest)
        entry = manifest.add(report.name, listed, current=current)
        entry.basis = basis or entry.basis
    return bag


def admit(published: Path, packet: OpenPacket, *, current: bool = True) -> Path:
    """Add a verified packet from elsewhere, byte for byte. Its ZIP comes too, if it has one."""
    report = Document.read(packet.bag.folder / "data")
    bag = published / report.name / report.revision
    with edit_manifest(published) as manifest:
        _recover(published, bag, manifest)
        own = Path(f"{packet.place.resolve()}.zip") if packet.place.is_dir() else packet.place
        # The ZIP comes first. One that was made anew after a kill might have other bytes.
        archive, kept = bag.with_suffix(".zip"), Bag(bag) if bag.exists() else packet.bag
        if not archive.exists() and kept.folder.name == bag.name and holds(own, kept):
            write_atomic(archive, own.read_bytes())
        if not bag.exists():
            _write_bag(bag, packet.bag.read_all())
        manifest.add(report.name, _read_back(bag, manifest), current=current)
    return bag


def _write_bag(bag: Path, files: Files, check: Callable[[Bag], object] = Bag.read_all) -> None:
    with staging(bag) as fresh:
        write_files(fresh, files)
        check(Bag(fresh))
        fresh.rename(bag)


def _require_headline(fresh: Bag) -> None:
    """Refuse a packet whose page, note or workbook `verify` would refuse."""
    try:
        check_headline(Report(fresh.folder / "data"))
    except UserError as error:
        raise UserError(f"The report was not sealed. {str(error).replace('data/', '')}") from None


def _recover(published: Path, bag: Path, manifest: Manifest) -> None:
    """Clear a killed seal's scratch, and bring back a bag that was deleted."""
    sweep_scratch(published)
    sweep_scratch(published / JOURNAL)
    sweep_scratch(bag.parent)
    if not bag.exists() and bag.with_suffix(".zip").exists():
        with open_bag(bag.with_suffix(".zip")) as unpacked:
            _write_bag(bag, require_whole(unpacked, bag.with_suffix(".zip")).read_all())
    if bag.exists() and _find_listed(bag, manifest) is None:
        _require_sound(bag)


def list_unlisted(published: Path, manifest: Manifest) -> list[Path]:
    """The packets that no note lists: a seal was cut off, or notes have been lost."""
    return [bag for bag in list_bags(published) if _find_listed(bag, manifest) is None]


def relist(published: Path) -> list[Path]:
    """List each such packet, once it has replayed. The last of a name to be sealed is current."""
    with edit_manifest(published) as manifest:
        bags = list_unlisted(published, manifest)
        found = [(bag.parent.name, _read_back(_require_sound(bag), manifest)) for bag in bags]
        for name, listed in sorted(found, key=lambda pair: pair[1].sealed_at):
            entry = manifest.periods.get(name)
            manifest.add(name, listed, current=not entry or entry.now.sealed_at <= listed.sealed_at)
    return bags


def _require_sound(bag: Path) -> Path:
    """Replay a packet that no manifest lists. A kill may have left it, or anybody else."""
    try:
        report = replay_bag(Bag(bag)).report
        if (report.name, report.revision) != bag.parts[-2:]:
            raise UserError("It lies in another's place.")
    except UserError as error:
        raise UserError(
            f"{bag} is in no manifest, and fails. {error}\nMove it and its ZIP away."
        ) from None
    return bag


def _find_listed(bag: Path, manifest: Manifest) -> Revision | None:
    entry = manifest.periods.get(bag.parent.name)
    return entry.find(bag.name) if entry else None


def _read_back(folder: Path, manifest: Manifest) -> Revision:
    """Check a bag and its ZIP as they now lie on disk, making the ZIP if it is missing."""
    listed, archive = _find_listed(folder, manifest), folder.with_suffix(".zip")
    bag = require_whole(Bag(folder, listed.sha256[TAG_MANIFEST] if listed else None), folder)
    if not archive.exists():
        layouts = (encode_zip(bag.read_all(), folder.name, plain) for plain in (False, True))
        data = next(
            (layout for layout in layouts if not listed or sha256(layout) == listed.sha256["zip"]),
            None,
        )
        if data is None:
            raise UserError(f"{archive} is missing, and this zlib would make other bytes. {MEND}")
        write_atomic(archive, data)
    _sync(folder.parent)
    checksum = sha256_file(archive)
    if not (listed.sha256["zip"] == checksum if listed else holds(archive, bag)):
        raise UserError(f"{folder}, its ZIP and the manifest do not agree. {MEND}")
    try:
        report, evidence = Document.read(folder / "data"), read_json(folder / "data" / EVIDENCE)
        return Revision(
            **report.model_dump(exclude={"tables"}),
            sealed_at=evidence["sealed_at"],
            first_week=report.weeks[0],
            last_week=report.weeks[-1],
            reconciled="failed" not in evidence["checks"].values(),
            sha256={"zip": checksum, **{name: bag.checksums[name] for name in KEY_FILES}},
        )
    except (ValidationError, KeyError):
        raise UserError(
            f"{folder} is not a packet that this release of kpibook can list."
        ) from None


def _sync(folder: Path) -> None:
    """Make the renames durable before the manifest names them."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
