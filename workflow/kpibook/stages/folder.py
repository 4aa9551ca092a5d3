"""Make a working folder, empty or from a packet."""

from filecmp import cmp
from pathlib import Path

import yaml

from kpibook import bundled
from kpibook.captures.capture import SOURCES, TABLES, Capture
from kpibook.captures.placed import is_derived, write_derived
from kpibook.config.curated import FILES, HEADERS
from kpibook.config.settings import FILE as SETTINGS_FILE
from kpibook.config.settings import load_settings
from kpibook.errors import UserError
from kpibook.evidence.bag import open_bag
from kpibook.evidence.document import Document
from kpibook.files import list_files, read_json, staging, write_all, write_atomic
from kpibook.locks import RUN, hold_lock
from kpibook.stages.stage import CONFIG, DECOMPOSE_MARK

_PACKET_ONLY = ("evidence.json", "settings.json", "versions.json")
_RESTORED_SETTINGS = ("ignore", "path_overrides", "synthetic", "year_start_month")


def init_folder(folder: Path) -> list[str]:
    """Write each starting file that the folder lacks, and name those. Nothing is replaced."""
    files = {
        f"config/{name}": bundled.ROOT / "config" / name
        for name in (*HEADERS, "config.yaml", "README.md")
    }
    files |= {f"profiles/{name}": path for name, path in list_files(bundled.PROFILES).items()}
    files |= {
        f".github/workflows/{name}": it
        for name, it in list_files(bundled.ROOT / ".github/workflows").items()
    }
    files |= {
        "Snakefile": bundled.SCAFFOLD / "Snakefile",
        ".gitattributes": bundled.SCAFFOLD / "gitattributes",
        ".gitignore": bundled.SCAFFOLD / "gitignore",
        "envs/requirements.txt": bundled.ROOT / "envs" / "requirements.txt",
    }
    new = {name: path.read_bytes() for name, path in files.items() if not (folder / name).exists()}
    write_all(folder, new)
    return list(new)


def unpack_captures(data: Path, report: Path) -> None:
    """Give a report's folder the captures of its packet that it has lost.

    Not where somebody has withdrawn a placed table, or placed another in the capture's stead.
    """
    has_none = not any(Capture.find(report, source) for source in SOURCES)
    for source in SOURCES:
        kept, table = Capture.find(data, source), report / TABLES[source]
        if kept is None or Capture.find(report, source) or not (kept.has_receipts or has_none):
            continue
        if table.exists() and not is_derived(table) and not cmp(table, data / table.name, False):
            continue
        with staging(report / "capture" / source) as fresh:
            write_all(
                fresh, {name: it.read_bytes() for name, it in list_files(kept.folder).items()}
            )
            fresh.rename(report / "capture" / source)
        if source == "zarr" and Document.read(data).options.decompose:
            write_atomic(report / DECOMPOSE_MARK, b"")


def unpack_report(data: Path, report: Path) -> None:
    """Give a report's folder each file of its packet that it lacks."""
    unpack_captures(data, report)
    files = {
        name: path.read_bytes()
        for name, path in list_files(data).items()
        if not (name in _PACKET_ONLY or name.startswith("capture/") or (report / name).exists())
    }
    placed = [
        TABLES[it] for it in SOURCES if (c := Capture.find(report, it)) and not c.has_receipts
    ]
    write_all(report, {name: files.pop(name) for name in placed if name in files})
    if files:
        write_derived(report, files)


def restore_packet(packet: Path, folder: Path) -> Document:
    """Verify a packet, then build a working folder round it."""
    # These need pandas, which planning a DAG does without.
    from kpibook.evidence.seal import admit
    from kpibook.evidence.verify import verify_bag

    with open_bag(packet) as bag:
        verify_bag(bag)
        data, report = bag / "data", Document.read(bag / "data")
        curated = {
            name: (data / "config" / name).read_bytes()
            for name in FILES
            if (data / "config" / name).exists()
        }
        results = folder / load_settings(path=folder / SETTINGS_FILE).results_dir
        clashes = [
            folder / CONFIG / name
            for name, content in curated.items()
            if (folder / CONFIG / name).exists()
            and (folder / CONFIG / name).read_bytes() != content
        ]
        if clashes or (results / report.name).exists():
            raise UserError(
                f"{[*clashes, results / report.name][0]} is in the way, and restore replaces "
                f"nothing. Give an empty folder: kpibook restore PACKET DIR"
            )
        write_all(folder / CONFIG, curated)
        if not (folder / SETTINGS_FILE).exists():
            recorded = read_json(data / "settings.json")
            settings = {key: recorded[key] for key in _RESTORED_SETTINGS}
            settings["period" if report.origin == "reports" else "date"] = report.name
            head = f"# Restored from the packet {report.name}/{report.revision}. See README.md.\n"
            write_atomic(folder / SETTINGS_FILE, (head + yaml.safe_dump(settings)).encode())
        init_folder(folder)
        with hold_lock(results, RUN):
            admit(results / "published", bag)
            unpack_report(data, results / report.name)
    return report
