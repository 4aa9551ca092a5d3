"""Seal a packet. Each step only adds, so after a kill at any point the next run can finish."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from kpibook.errors import UserError, name_some
from kpibook.files import read_json, sha256_file, staging, sweep_scratch
from kpibook.model import document
from kpibook.model.document import Document
from kpibook.model.manifest import FILE, MEND, Manifest, Revision, edit_manifest
from kpibook.packets.bag import TAG_MANIFEST, check_bag, open_bag, write_bag, write_zip

EVIDENCE = "evidence.json"
README = "README.txt"
KEY_FILES = (TAG_MANIFEST, f"data/{document.FILE}", "data/cells.csv")


def seal(
    published: Path, files: Mapping[str, bytes], *, basis: str | None = None, current: bool = True
) -> Path:
    """Add a revision, unless it is there: the first seal stands. Gives the packet's folder."""
    report = Document.model_validate_json(files[document.FILE])
    bag = published / report.name / report.revision
    with edit_manifest(published) as manifest:
        _recover(published, bag, manifest)
        if not bag.exists():
            with staging(bag) as fresh:
                info = {
                    "External-Identifier": f"{report.name}/{report.revision}",
                    "External-Description": "; ".join([report.title, *report.marks]),
                }
                payload = {name: data for name, data in files.items() if name != README}
                write_bag(fresh, payload, info, files[README])
                _insist_whole(fresh)
                fresh.rename(bag)
        elif report.origin != "imported" and Document.read(bag / "data").tables != report.tables:
            _insist_whole(bag)
            raise UserError(
                f"Revision {report.revision} is sealed with other tables. kpibook's code has "
                "changed the results without a new CALCULATION_VERSION: raise it, and run again."
            )
        entry = manifest.add(report.name, _read_back(bag, manifest), current=current)
        entry.basis = basis or entry.basis
    return bag


def admit(published: Path, source: Path, *, current: bool = True) -> Path:
    """Add a verified packet from elsewhere, byte for byte."""
    report = Document.read(source / "data")
    bag = published / report.name / report.revision
    with edit_manifest(published) as manifest:
        _recover(published, bag, manifest)
        if not bag.exists():
            _copy_bag(source, bag)
        manifest.add(report.name, _read_back(bag, manifest), current=current)
    return bag


def _copy_bag(source: Path, bag: Path) -> None:
    with staging(bag) as fresh:
        shutil.copytree(source, fresh, dirs_exist_ok=True, copy_function=shutil.copyfile)
        _insist_whole(fresh)
        fresh.rename(bag)


def _recover(published: Path, bag: Path, manifest: Manifest) -> None:
    """Clear a killed seal's scratch, and bring back a bag or a manifest that was deleted."""
    sweep_scratch(published)
    sweep_scratch(bag.parent)
    if not bag.exists() and bag.with_suffix(".zip").exists():
        with open_bag(bag.with_suffix(".zip")) as unpacked:
            _copy_bag(unpacked, bag)
    if not (published / FILE).exists():
        found = [it.parent for it in published.glob("*/[0-9a-f]*/bagit.txt")]
        listed = [(it.parent.name, _read_back(it, manifest)) for it in found]
        for name, revision in sorted(listed, key=lambda pair: pair[1].sealed_at):
            manifest.add(name, revision)
        # The last to be sealed may since have given way to an earlier one that recurred.
        for name, revision in listed:
            built = published.parent / name / document.FILE
            if built.exists() and read_json(built)["revision"] == revision.revision:
                manifest.add(name, revision)


def find_damage(bag: Path, listed: Revision) -> list[str]:
    """How a revision's bag and ZIP differ from what the manifest says of them."""
    files = {"zip": bag.with_suffix(".zip"), TAG_MANIFEST: bag / TAG_MANIFEST}
    return check_bag(bag) or [
        f"{path.name} is missing or has changed"
        for name, path in files.items()
        if not path.is_file() or sha256_file(path) != listed.sha256[name]
    ]


def _insist_whole(bag: Path) -> None:
    if problems := check_bag(bag):
        raise UserError(f"The packet {bag} is damaged: {name_some(problems, 3)}. {MEND}")


def _read_back(bag: Path, manifest: Manifest) -> Revision:
    """Check a bag and its ZIP as they now lie on disk, making the ZIP if it is missing."""
    _insist_whole(bag)
    archive = bag.with_suffix(".zip")
    with staging(archive) as scratch:
        write_zip(bag, scratch / archive.name, bag.name)
        checksum = sha256_file(scratch / archive.name)
        if not archive.exists():
            (scratch / archive.name).rename(archive)
    _sync(bag.parent)
    entry = manifest.periods.get(bag.parent.name)
    listed = entry.find(bag.name) if entry else None
    if sha256_file(archive) != checksum or (listed and listed.sha256["zip"] != checksum):
        raise UserError(f"{bag}, its ZIP and the manifest do not agree. {MEND}")
    try:
        report, evidence = Document.read(bag / "data"), read_json(bag / "data" / EVIDENCE)
        return Revision(
            **report.model_dump(exclude={"tables"}),
            sealed_at=evidence["sealed_at"],
            first_week=report.weeks[0],
            last_week=report.weeks[-1],
            reconciled="failed" not in evidence["checks"].values(),
            sha256={"zip": checksum, **{name: sha256_file(bag / name) for name in KEY_FILES}},
        )
    except (ValidationError, KeyError):
        raise UserError(f"{bag} is not a packet that this release of kpibook can list.") from None


def _sync(folder: Path) -> None:
    """Make the renames durable before the manifest names them."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def mark_sent(published: Path, name: str, revision: str) -> None:
    with edit_manifest(published) as manifest:
        entry = manifest.periods[name]
        entry.sent = [*(it for it in entry.sent if it != revision), revision]
