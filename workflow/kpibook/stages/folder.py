"""Start a working folder, and give a report's folder back what its packet holds."""

from filecmp import cmp
from pathlib import Path

from kpibook import bundled
from kpibook.captures.capture import SOURCES, TABLES, Capture
from kpibook.captures.placed import is_derived, write_derived
from kpibook.config.rows import HEADERS
from kpibook.evidence.document import Document
from kpibook.files import list_files, staging, write_all, write_atomic
from kpibook.stages.stage import DECOMPOSE_MARK

_PACKET_ONLY = ("evidence.json", "settings.json", "versions.json")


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
    has_none = not Capture.find_all(report)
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
    for source in SOURCES:
        capture = Capture.find(report, source)
        if capture and not capture.has_receipts and TABLES[source] in files:
            write_atomic(report / TABLES[source], files.pop(TABLES[source]))  # It is not derived.
    if files:
        write_derived(report, files)
