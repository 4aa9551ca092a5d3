"""Check a packet's files, then compute its tables again and compare the bytes.

Nothing in a packet is run: only its CSV and JSON files are parsed.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from kpibook.captures.capture import TABLES
from kpibook.config.curated import Curated
from kpibook.errors import UserError, count, raise_all
from kpibook.evidence import document
from kpibook.evidence.bag import TAG_MANIFEST, check_bag, open_bag
from kpibook.evidence.derive import PUBLISHED_TABLES, Files, derive_period, replay_report
from kpibook.evidence.document import Document
from kpibook.evidence.legacy import derive_imported
from kpibook.evidence.manifest import FILE, Manifest
from kpibook.evidence.seal import EVIDENCE
from kpibook.files import list_files, read_json, sha256_file
from kpibook.tables import CELLS, SOURCES


@dataclass
class Verdict:
    name: str = ""
    revision: str = ""
    replayed: bool = False
    notes: list[str] = field(default_factory=list)


def verify_packet(packet: Path) -> Verdict:
    """Raise a UserError that names all that is wrong, or say what was checked."""
    with open_bag(packet) as bag:
        verdict = verify_bag(bag)
        published = packet.resolve().parent.parent
        if (published / FILE).is_file() and packet.resolve().parent.name == verdict.name:
            entry = Manifest.read(published).periods.get(verdict.name)
            listed = entry.find(packet.resolve().stem) if entry else None
            if listed and listed.sha256[TAG_MANIFEST] != sha256_file(bag / TAG_MANIFEST):
                raise UserError(f"{packet} is not the packet that {published / FILE} lists.")
            verdict.notes += ["It is the packet that the manifest beside it lists."] * bool(listed)
    return verdict


def verify_bag(bag: Path) -> Verdict:
    raise_all(check_bag(bag))
    notes = [f"{count(len(list_files(bag)), 'file')} are as their checksums say."]
    data = bag / "data"
    try:
        head, evidence = read_json(data / document.FILE), read_json(data / EVIDENCE)
        verdict = Verdict(str(head["name"]), str(head["revision"]), notes=notes)
        version = head["calculation_version"]
        if evidence["calculation_version"] != version or evidence["revision"] != head["revision"]:
            raise UserError(f"data/{document.FILE} and data/{EVIDENCE} name different revisions.")
        if version not in (document.CALCULATION_VERSION, document.LEGACY_CALCULATION):
            sums = {name: table["sha256"] for name, table in head["tables"].items()}
            found = {name: sha256_file(path) for name, path in list_files(data).items()}
            raise_all(
                [
                    f"data/{it} is not the table that {document.FILE} describes"
                    for it in sums
                    if found.get(it) != sums[it]
                ]
            )
            notes.append(
                f"NOT REPLAYED: it is of calculation version {version}, and this release has "
                f"{document.CALCULATION_VERSION}. To replay it, install kpibook "
                f"{evidence['kpibook_version']}."
            )
            return verdict
        report = Document.read(data)
        files, basis = replay(data, report), evidence["replay"]
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        IndexError,
        EOFError,
        zlib.error,
    ) as error:
        cause = str(error).replace(f"{bag}/", "").partition("\n")[0]
        raise UserError(f"The packet cannot be replayed: {type(error).__name__}: {cause}") from None
    raise_all([f"data/{line}" for line in compare_files(data, files)])
    verdict.replayed = True
    notes.append(f"{count(len(files), 'file')} were computed again, {basis}, and are the same.")
    notes += [f"{mark}." for mark in report.marks]
    return verdict


def replay(folder: Path, report: Document) -> Files:
    if report.origin == "reports":
        cells, sources = CELLS.read(folder), SOURCES.read(folder)
        return derive_period(report.name, report.weeks, cells, sources, report.synthetic)
    curated = Curated.read(folder / "config").check()
    if report.origin != "imported":
        return replay_report(folder, report.name, curated, report.options)
    names = [name for name in [*TABLES.values(), *PUBLISHED_TABLES] if name in report.tables]
    return derive_imported(
        folder, report.name, {n: (folder / n).read_bytes() for n in names}, curated
    )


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
