"""Check a packet's files, then compute its tables again and compare the bytes.

Nothing in a packet is run: only its CSV and JSON files are parsed.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from kpibook.derive import PUBLISHED_TABLES, encode_period, replay_report
from kpibook.errors import UserError, count, raise_all
from kpibook.files import list_files, read_json, sha256_file
from kpibook.folder import ReportFolder
from kpibook.model import document
from kpibook.model.manifest import FILE, Manifest
from kpibook.model.tables import PERIOD_SOURCES, Files
from kpibook.model.workspace import PUBLISHED
from kpibook.packets.bag import TAG_MANIFEST, check_bag, open_bag
from kpibook.packets.legacy import as_format_1, derive_imported
from kpibook.packets.seal import EVIDENCE
from kpibook.sources import SOURCES

_MALFORMED = (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, zlib.error)
"""What parsing a file may raise when it is not as kpibook wrote it."""


@dataclass
class Verdict:
    name: str
    revision: str
    replayed: bool
    notes: list[str]


def verify_packet(packet: Path) -> Verdict:
    """Raise a UserError that names all that is wrong, or say what was checked."""
    with open_bag(packet) as bag:
        verdict, checksum = verify_bag(bag), sha256_file(bag / TAG_MANIFEST)
    place = (bag if packet.is_dir() else packet).resolve()
    published = place.parent.parent
    is_in_place = place.parent.name == verdict.name and published.name == PUBLISHED
    entry = Manifest.read(published).periods.get(verdict.name) if is_in_place else None
    if entry and (listed := entry.find(place.stem)):
        if listed.sha256[TAG_MANIFEST] != checksum:
            raise UserError(f"{packet} is not the packet that {published / FILE} lists.")
        verdict.notes.append("It is the packet that the manifest beside it lists.")
    return verdict


def verify_bag(bag: Path) -> Verdict:
    raise_all(check_bag(bag))
    try:
        verdict = _verify_data(bag / "data")
    except _MALFORMED as error:
        cause = str(error).replace(f"{bag}/", "").partition("\n")[0]
        raise UserError(f"The packet cannot be replayed: {type(error).__name__}: {cause}") from None
    verdict.notes.insert(0, f"{count(len(list_files(bag)), 'file')} are as their checksums say.")
    return verdict


def _verify_data(data: Path) -> Verdict:
    head, evidence = read_json(data / document.FILE), read_json(data / EVIDENCE)
    version = head["calculation_version"]
    if evidence["calculation_version"] != version or evidence["revision"] != head["revision"]:
        raise UserError(f"data/{document.FILE} and data/{EVIDENCE} name different revisions.")
    if version in (document.CALCULATION_VERSION, document.LEGACY_CALCULATION):
        sealed = ReportFolder(data)
        report, files = sealed.document, replay(sealed)
        raise_all([f"data/{line}" for line in compare_files(data, files)])
        note = f"{len(files)} files were computed again, {evidence['replay']}, and are the same."
        return Verdict(report.name, report.revision, True, [note, *report.marks])

    found = {name: sha256_file(path) for name, path in list_files(data).items()}
    changed = [name for name, table in head["tables"].items() if found.get(name) != table["sha256"]]
    raise_all([f"data/{name} is not the table that {document.FILE} describes" for name in changed])
    note = (
        f"NOT REPLAYED: it is of calculation version {version}, and this release has "
        f"{document.CALCULATION_VERSION}. To replay it, install kpibook "
        f"{evidence['kpibook_version']}."
    )
    return Verdict(str(head["name"]), str(head["revision"]), False, [note])


def replay(sealed: ReportFolder) -> Files:
    folder, report = sealed.folder, sealed.document
    if report.origin == "reports":
        sources = PERIOD_SOURCES.read(folder)
        return encode_period(
            report.name,
            report.weeks,
            sealed.cells,
            sources,
            report.synthetic,
            report.removals_accepted,
        )
    curated = sealed.curated.check()
    if report.origin != "imported":
        return replay_report(report.name, sealed.captures, curated, report.options)
    names = [*(it.weekly_file for it in SOURCES.values()), *PUBLISHED_TABLES]
    published = {name: (folder / name).read_bytes() for name in names if name in report.tables}
    files = derive_imported(report.name, sealed.captures, published, curated)
    return files if report.schema_version > 1 else as_format_1(files)


def compare_files(folder: Path, replayed: Files) -> Iterator[str]:
    """The first line at which each file differs from its replay."""
    for name, data in replayed.items():
        if not (folder / name).is_file():
            yield f"{name} is missing"
        elif (found := (folder / name).read_bytes()) != data:
            pairs = enumerate(zip_longest(found.splitlines(True), data.splitlines(True)), 1)
            number, lines = next((n, pair) for n, pair in pairs if pair[0] != pair[1])
            has, gives = ((line or b"").decode("utf-8", "replace").strip()[:140] for line in lines)
            yield f"{name}:{number} has {has!r}, but the replay gives {gives!r}"
