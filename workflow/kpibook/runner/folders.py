"""Start a working folder, and give a report's folder back what its packet holds."""

from pathlib import Path

from kpibook import bundled
from kpibook.config.rows import HEADERS
from kpibook.files import list_files, sha256_file, write_all, write_atomic
from kpibook.model.workspace import DOCUMENT
from kpibook.record.packet import PACKET_ONLY
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.sources.capture import RECORD, Capture
from kpibook.weeks import is_date


def init_folder(folder: Path) -> list[str]:
    """Write each starting file that the folder lacks, and name those. Nothing is replaced."""
    files = {
        f"config/{name}": bundled.ROOT / "config" / name
        for name in (*HEADERS, "config.yaml", "README.md")
    }
    files |= {f"profiles/{name}": path for name, path in list_files(bundled.PROFILES).items()}
    files |= {
        f".github/workflows/{name}": path
        for name, path in list_files(bundled.ROOT / ".github/workflows").items()
    }
    files |= {
        name: bundled.SCAFFOLD / name
        for name in ("Snakefile", "Dockerfile", "prefect.yaml", "update_flow.py")
    }
    files |= {
        ".gitattributes": bundled.SCAFFOLD / "gitattributes",
        ".gitignore": bundled.SCAFFOLD / "gitignore",
        "results/.gitignore": bundled.SCAFFOLD / "gitignore-results",
        "results/README.md": bundled.ROOT / "results" / "README.md",
        "envs/requirements.txt": bundled.ROOT / "envs" / "requirements.txt",
    }
    new = {name: path.read_bytes() for name, path in files.items() if not (folder / name).exists()}
    write_all(folder, new)
    return list(new)


def unpack_report(inputs: Inputs, leave_out: tuple[str, ...] = ("capture/",)) -> None:
    """Give a report's folder each file of its current packet that it lacks.

    `report.json` comes last, so a folder that has it is whole.
    """
    from kpibook.views.html import IN_RESULTS, move_pages  # `init` does without its pandas.

    if is_date(inputs.name):
        inputs.prepare()
    if inputs.sealed is None:
        return
    built = Report(inputs.folder)
    for source, capture in built.kept.items():
        packed = inputs.sealed.packet.find_checksum(f"capture/{source}/{RECORD}")
        if packed == sha256_file(capture.folder / RECORD):
            ignore_capture(capture, inputs.sealed.revision)
    files = move_pages(inputs.sealed.packet.read_all(), IN_RESULTS)
    for name, data in sorted(files.items(), key=lambda file: file[0] == DOCUMENT):
        if not (
            name in PACKET_ONLY or name.startswith(leave_out) or (inputs.folder / name).exists()
        ):
            write_atomic(inputs.folder / name, data)


def ignore_capture(capture: Capture, revision: str) -> None:
    """Tell git that a packet holds this capture. One that replaces it comes without this file."""
    text = f"# {revision} {sha256_file(capture.folder / RECORD)}\n*\n"
    write_atomic(capture.folder / ".gitignore", text.encode())


def find_sealed_in(capture: Capture) -> str | None:
    """The revision that `ignore_capture` named, unless a pull has since brought other files."""
    path = capture.folder / ".gitignore"
    words = path.read_text().split() if path.exists() else []
    return words[1] if words[2:3] == [sha256_file(capture.folder / RECORD)] else None
