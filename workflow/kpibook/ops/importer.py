"""Take over the earlier tool's `config/` and `reports/`."""

import re
import tempfile
from collections.abc import Collection, Iterator
from datetime import date
from pathlib import Path

import pandas as pd

from kpibook.captures.inputs import Inputs
from kpibook.captures.placed import describe_table
from kpibook.derive import PUBLISHED_TABLES, replay_report
from kpibook.errors import UserError, raise_all
from kpibook.files import list_files, sha256, write_all, write_atomic
from kpibook.folder import ReportFolder, Sealed
from kpibook.model.curated import BASELINE_FILE, CURATED_FILES, Curated
from kpibook.model.document import Document, Options
from kpibook.model.metrics import METRICS, heatmap_file
from kpibook.model.settings import Settings
from kpibook.model.sheet import parse_sheet, read_bytes
from kpibook.model.tables import Files, encode_csv
from kpibook.model.weekly import index_rows
from kpibook.model.workspace import CONFIG, PAGE
from kpibook.ops.folders import init_folder, unpack_report
from kpibook.packets.history import History
from kpibook.packets.legacy import derive_imported
from kpibook.packets.packet import gather_packet
from kpibook.packets.seal import seal
from kpibook.progress import LOG
from kpibook.sources import ARCHIVE, SOURCES
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.stages.reconcile import Reconciliation
from kpibook.views.files import draw_files
from kpibook.views.page import draw_sections, join_sections
from kpibook.views.story import Story
from kpibook.weeks import WEEK, is_date

_THEIRS = {LOG, "kpi_notes.md", *map(heatmap_file, METRICS)}
"""These files of the earlier tool's stand in place of ours."""
_WEEKLY = [source.weekly_file for source in SOURCES.values()]
_PLAIN_NAME = re.compile(r"\w[-\w. ]*")


def import_checkout(
    source: Path, settings: Settings, own_monday: Collection[str], until: date = date.max
) -> Iterator[str]:
    """Check all of it, then take it over, saying a line for each thing done."""
    if not (source / "reports").is_dir() or not (source / "config" / BASELINE_FILE).is_file():
        raise UserError(
            f"{source} has no reports/ and config/{BASELINE_FILE}. Give the old tool's folder."
        )
    curated = Curated.read(source / "config").check()
    reports = {
        it.name: _read_report(it)
        for it in sorted((source / "reports").iterdir())
        if is_date(it.name) and it.name <= str(until)
    }
    mislabelled = _find_mislabelled(own_monday, reports)
    with tempfile.TemporaryDirectory() as scratch, settings.workspace.lock():
        builds = []
        for name, published in reports.items():
            builds.append(_build(Path(scratch, name), published, curated, settings, None))
            if name in mislabelled:
                corrected = Path(scratch, "corrected", name)
                builds.append(_build(corrected, published, curated, settings, mislabelled[name]))
        yield from _take_config(curated, History(settings.workspace))
        for folder in builds:
            yield _seal(folder, reports[folder.name], settings)


def _read_report(folder: Path) -> Files:
    files = {
        it.name: read_bytes(it)
        for it in folder.iterdir()
        if it.is_file() and _PLAIN_NAME.fullmatch(it.name)
    }
    if missing := [name for name in (ARCHIVE.weekly_file, *PUBLISHED_TABLES) if name not in files]:
        raise UserError(
            f"{folder} has no {missing[0]}. Finish that report, or move it out of reports/."
        )
    return files


def _find_mislabelled(names: Collection[str], reports: dict[str, Files]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for path in map(Path, names):
        if path.name not in _WEEKLY or path.name not in reports.get(path.parent.name, ()):
            raise UserError(
                f"--own-monday {path} is not a weekly table in reports/. Write it as "
                "2026-06-29/weekly_science.csv."
            )
        found.setdefault(path.parent.name, set()).add(path.name)
    return found


def _relabel(data: bytes, source: str) -> bytes:
    sheet = parse_sheet(data, source, ["refDes", "week"], None)
    rows = [
        {**row.cells, "week": date.fromisoformat(week) + WEEK}
        for (_, week), row in index_rows(sheet).items()
    ]
    raise_all(sheet.problems)
    return encode_csv(pd.DataFrame(rows, columns=sheet.columns))


def _build(
    folder: Path, published: Files, curated: Curated, settings: Settings, relabel: set[str] | None
) -> Path:
    """Lay out one revision in scratch space: as published, or corrected and scored afresh."""
    name = folder.name
    for source in SOURCES.values():
        if (table := source.weekly_file) in published:
            where, data = f"reports/{name}/{table}", published[table]
            data = _relabel(data, where) if table in (relabel or ()) else data
            describe_table(source, data, where, settings.synthetic).commit(folder, {table: data})
    captures = ReportFolder(folder).captures
    if relabel:
        files = replay_report(name, captures, curated, Options())
    else:
        tables = {it: published[it] for it in (*_WEEKLY, *PUBLISHED_TABLES) if it in published}
        files = derive_imported(name, captures, tables, curated)
    write_all(folder, files | curated.copies)
    return folder


def _take_config(curated: Curated, history: History) -> Iterator[str]:
    """A file that an earlier import took, and that has been edited here since, is left alone."""
    earlier = [
        Sealed(history.workspace, name, it).folder / CONFIG
        for name, it in history.manifest.every_revision()
        if it.origin == "imported"
    ]
    for name in CURATED_FILES:
        target, data = CONFIG / name, curated.data[name]
        old = target.read_bytes() if target.exists() else None
        was_taken = old is not None and any((it / name).read_bytes() == data for it in earlier)
        if old != data and not was_taken:
            copy = CONFIG / "replaced" / f"{target.stem}.{sha256(old or b'')[:8]}.csv"
            if old is not None:
                write_atomic(copy, old)
            write_atomic(target, data)
            yield f"{target}: taken over" + ("" if old is None else f"; the old one is {copy}")
    init_folder(Path())


def _seal(folder: Path, published: Files, settings: Settings) -> str:
    report, history = Document.read(folder), History(settings.workspace)
    kind = "as published" if report.origin == "imported" else "with its weeks relabelled"
    if history.get(report.name, report.revision):
        return f"{report.name}: already sealed {kind}"
    story, inputs = Story(folder), Inputs.of(report.name, settings)
    reconciliation = Reconciliation(story, inputs)
    changes = reconciliation.compare(reconciliation.predecessor)
    write_all(
        folder,
        reconciliation.encode(
            reconciliation.check(), changes, reconciliation.raise_alerts(changes)
        ),
    )
    write_all(folder, draw_files(story, settings.year_start_month))
    write_atomic(folder / PAGE, join_sections(story, draw_sections(story, [])))
    files = gather_packet(story, settings)
    if report.origin == "imported":
        for name, data in published.items():
            clashes = name not in _THEIRS and files.get(name, data) != data
            files[f"as-published/{name}" if clashes else name] = data

    # Work that kpibook has done on this date since stays current, and keeps its folder.
    standing = history.get(report.name)
    takes_over = standing is None or standing.listed.origin == "imported"
    bag = seal(settings.workspace.published, files, current=takes_over)
    if takes_over and all(_holds_only_imports(inputs.folder, it) for it in SOURCES.values()):
        _remove_imported(inputs.folder, bag / "data")
        unpack_report(Inputs.of(report.name, settings))
    return f"{report.name}: sealed {kind}, revision {report.revision}"


def _holds_only_imports(working: Path, source: Source) -> bool:
    capture = Capture.find(working, source)
    return capture.kind == "imported" if capture else not (working / source.weekly_file).exists()


def _remove_imported(working: Path, data: Path) -> None:
    """What is removed here came from an imported packet, which still has it."""
    for name in list_files(data):
        (working / name).unlink(missing_ok=True)
    for source in SOURCES:
        if (data / "capture" / source).is_dir() and (working / "capture" / source).is_dir():
            (working / "capture" / source).rmdir()
