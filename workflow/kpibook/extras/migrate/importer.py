"""Take over the earlier tool's `config/` and `reports/`."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from pathlib import Path

import pandas as pd

from kpibook.audit.relabelled_weeks import find_own_monday, read_observed
from kpibook.config.curated import BASELINE_FILE, Curated
from kpibook.config.settings import Options, Settings
from kpibook.config.sheet import parse_sheet, read_bytes
from kpibook.config.weekly import index_rows
from kpibook.errors import UserError, count, raise_all
from kpibook.extras.migrate.old_config import ORIGINALS, OldConfig
from kpibook.files import sha256_file, sweep_scratch, write_all, write_atomic
from kpibook.model.instruments import short_code
from kpibook.model.metrics import FIRST_METRICS, METRICS, heatmap_file
from kpibook.model.tables import Files, encode_csv, records
from kpibook.model.workspace import SEALED, TEAM_NOTE
from kpibook.progress import LOG
from kpibook.record.bag import is_litter
from kpibook.record.derive import PUBLISHED_TABLES, derive_tables, join_cells, replay_report
from kpibook.record.history import History
from kpibook.record.imported import derive_imported
from kpibook.record.packet import README
from kpibook.record.report import Report
from kpibook.record.seal import seal
from kpibook.runner.folders import init_folder, unpack_report
from kpibook.runner.inputs import Inputs, describe_table
from kpibook.runner.packing import gather_packet
from kpibook.runner.reconcile import Reconciliation
from kpibook.runner.redact import redact_log
from kpibook.sources import ARCHIVE, SOURCES
from kpibook.sources.capture import discard
from kpibook.views.files import draw_files
from kpibook.views.page import draw_sections
from kpibook.weeks import WEEK, describe_runs, is_date

_NOTE = Path(TEAM_NOTE).name
_WEEKLY = [source.weekly_file for source in SOURCES.values()]
_LOGS = LOG, "crawl_science.log"
_TAKEN = {*_WEEKLY, *PUBLISHED_TABLES, *map(heatmap_file, FIRST_METRICS), *_LOGS, _NOTE}
"""What the earlier tool writes for a report, and the team's note. A packet is public, so no other
file goes in."""


def import_checkout(
    source: Path, settings: Settings, own_monday: Collection[str], until: date = date.max
) -> Iterator[str]:
    """Check all of it, then take it over, saying a line for each thing done."""
    if not (source / "reports").is_dir() or not (source / "config" / BASELINE_FILE).is_file():
        raise UserError(
            f"{source} has no reports/ and config/{BASELINE_FILE}. Give the old tool's folder."
        )
    if source.samefile(".") or (source / ORIGINALS).exists():
        raise UserError(
            f"{source.resolve()} is, or would become, a working folder of kpibook's, whose dates "
            "must not be moved twice. Run this in a new folder, and give the old tool's own."
        )
    old = Curated.read(source / "config").check()
    reports = {
        it.name: _read_report(it, settings)
        for it in sorted((source / "reports").iterdir())
        if is_date(it.name) and it.name <= str(until)
    }
    mislabelled = _find_mislabelled(own_monday, reports)
    with tempfile.TemporaryDirectory() as place, settings.workspace.lock():
        scratch = Path(place)
        config = OldConfig(old, History(settings.workspace), scratch / "config")
        builds, corrections = {}, {}
        for name, published in reports.items():
            builds[name] = _build(scratch / name, published, config.rewritten, settings)
            if relabel := mislabelled.get(name):
                folder = scratch / "corrected" / name
                corrections[name] = _build(folder, published, config.in_force, settings, relabel)
        reruns = {name: _compare_rerun(it, config.in_force) for name, it in builds.items()}
        yield from config.take()
        init_folder(Path())
        for name, built in builds.items():
            unsealed = [corrections[name]] if name in corrections else []
            differences = reruns[name]
            if _is_sealed(built, History(settings.workspace)):
                _finish_folder(name, settings)
                yield f"{name}: already sealed as published"
            else:
                _seal(built, reports[name], settings, unsealed)
                yield f"{name}: sealed as published, revision {built.document.revision}"
                yield from differences or [
                    "  With config/, its weekly tables give every cell that it published."
                ]
            for corrected in unsealed:
                yield from _seal_correction(corrected, reports[name], settings, mislabelled[name])
            if _NOTE in reports[name]:
                yield from _keep_note(settings.workspace.report(name), reports[name][_NOTE])
            yield from _name_left_out(source / "reports" / name, History(settings.workspace))


def _seal_correction(
    built: Report, published: Files, settings: Settings, evidence: dict[str, str]
) -> Iterator[str]:
    name = built.document.name
    if _is_sealed(built, History(settings.workspace)):
        yield f"{name}: already sealed with its weeks relabelled"
        return
    yield from (f"  {it} labels each week by its own Monday: {evidence[it]}." for it in evidence)
    cells = count((_seal(built, published, settings).refDes != "").sum(), "cell")
    yield f"{name}: sealed with its weeks relabelled, revision {built.document.revision}"
    yield f"  That changes {cells}, which its changes.csv names. A rerun keeps these labels."


def _read_report(folder: Path, settings: Settings) -> Files:
    files = {it.name: read_bytes(it) for it in folder.iterdir() if it.name in _TAKEN}
    files |= {name: redact_log(files[name], settings) for name in _LOGS if name in files}
    if missing := [name for name in (ARCHIVE.weekly_file, *PUBLISHED_TABLES) if name not in files]:
        raise UserError(
            f"{folder} has no {missing[0]}. Finish that report, or move it out of reports/."
        )
    return files


def _name_left_out(folder: Path, history: History) -> Iterator[str]:
    names = sorted(it.name + "/" * it.is_dir() for it in folder.iterdir() if it.name not in _TAKEN)
    if left := [name for name in names if not is_litter(name)]:
        yield f"  Left out, since the earlier tool does not write them: {', '.join(left)}"
    for sealed in history.list_revisions(folder.name):
        if held := [name for name in left if _holds_copy(sealed, folder / name)]:
            yield f"  An earlier import sealed {', '.join(held)} in {sealed}, which stays as it is."


def _holds_copy(sealed: Report, path: Path) -> bool:
    return path.is_file() and sealed.packet.find_checksum(path.name) == sha256_file(path)


def _find_mislabelled(
    named: Collection[str], reports: dict[str, Files]
) -> dict[str, dict[str, str]]:
    """By report, each weekly table that is labelled a week early, with the evidence."""
    paths = list(map(Path, named))
    for path in paths:
        if path.name not in _WEEKLY or path.name not in reports.get(path.parent.name, ()):
            raise UserError(
                f"--own-monday {path} is not a weekly table in reports/. Write it as "
                "2026-06-29/weekly_science.csv."
            )
    found: dict[str, dict[str, str]] = {}
    for source in SOURCES.values():
        file = source.weekly_file
        tables = {
            name: read_observed(source, files[file], f"reports/{name}/{file}")
            for name, files in reports.items()
            if file in files
        }
        known = [it.parent.name for it in paths if it.name == file]
        for name, evidence in find_own_monday(file, tables, known).items():
            found.setdefault(name, {})[file] = evidence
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
    folder: Path,
    published: Files,
    curated: Curated,
    settings: Settings,
    relabel: Collection[str] | None = None,
) -> Report:
    """Lay out one revision in scratch space: as published, or with `relabel` scored afresh."""
    name = folder.name
    for source in SOURCES.values():
        if (table := source.weekly_file) in published:
            where, data = f"reports/{name}/{table}", published[table]
            data = _relabel(data, where) if table in (relabel or ()) else data
            describe_table(source, data, where, settings.synthetic).commit(folder, {table: data})
    captures = Report(folder).captures
    if relabel is not None:
        files = replay_report(name, captures, curated, Options(), {})
    else:
        tables = {it: published[it] for it in (*_WEEKLY, *PUBLISHED_TABLES) if it in published}
        files = derive_imported(name, captures, tables, curated)
    note = {TEAM_NOTE: published[_NOTE]} if _NOTE in published else {}
    write_all(folder, files | curated.copies | note)
    return Report(folder)


def _compare_rerun(built: Report, curated: Curated) -> list[str]:
    """The published cells that its weekly tables do not give with these curated files."""
    tables = derive_tables(built.captures, curated, Options())
    rerun = join_cells(built.captures, tables, curated, strict=False, metrics=built.metrics)
    moved = built.cells.assign(now=rerun.value)
    moved = moved[moved.value.fillna(-1) != moved.now.fillna(-1)]
    if moved.empty:
        return []
    lines = [f"  With config/, its weekly tables give other values in {count(len(moved), 'cell')}:"]
    groups: dict[tuple[str, str], list[str]] = {}
    for _, cells in moved.groupby(["metric", "refDes"], sort=False):
        cell, *others = records(cells)
        was, now = ("blank" if it is None else f"{it:g}" for it in (cell.value, cell.now))
        named = short_code(cell.refDes) + ("" if others else f" ({was} to {now})")
        groups.setdefault((METRICS[cell.metric].code, describe_runs(cells.week)), []).append(named)
    return lines + [
        f"    {code} in {weeks}: {', '.join(names)}"
        for (code, weeks), names in sorted(groups.items())
    ]


def _is_sealed(built: Report, history: History) -> bool:
    """A correction is made once, however the curated files have changed since."""
    report = built.document
    if report.origin == "imported":
        return history.get(report.name, report.revision) is not None
    tables = [it.fingerprint() for it in built.captures.values()]
    revisions = (
        it for it in history.list_revisions(report.name) if it.document.origin == report.origin
    )
    return any(
        [it.fingerprint() for it in sealed.captures.values()] == tables for sealed in revisions
    )


def _seal(
    built: Report, published: Files, settings: Settings, unsealed: Sequence[Report] = ()
) -> pd.DataFrame:
    """Gives its changes."""
    folder, report, history = built.folder, built.document, History(settings.workspace)
    inputs = Inputs.of(report.name, settings)
    reconciliation = Reconciliation(built, inputs, unsealed)
    write_all(folder, reconciliation.encode())
    theirs = published if report.origin == "imported" else {}
    write_all(
        folder, draw_files(built, settings.year_start_month, draw_sections(built, []), theirs)
    )
    files = gather_packet(built, settings, notebooks={}) | theirs
    # What kpibook has read, or been given, for this date since stays current, and keeps its folder.
    standing = history.get(report.name)
    takes_over = standing is None or _is_imported(standing)
    if takes_over and _holds_only_imports(inputs.folder):
        _clear_folder(inputs.folder, files.keys() - {README})
    seal(settings.workspace.published, files, current=takes_over)
    _finish_folder(report.name, settings)
    return reconciliation.changes


def _finish_folder(name: str, settings: Settings) -> None:
    """Fill an imported report's folder from its packet. A folder that was pruned stays so."""
    inputs = Inputs.of(name, settings)
    is_imported = inputs.sealed and _is_imported(inputs.sealed)
    if is_imported and inputs.folder.exists() and _holds_only_imports(inputs.folder):
        unpack_report(inputs)


def _keep_note(working: Path, note: bytes) -> Iterator[str]:
    """A folder that was pruned stays so: it gets the note back from its packet."""
    if working.exists():
        if not (working / TEAM_NOTE).exists():
            write_atomic(working / TEAM_NOTE, note)
        yield f"  The team's own note is {working / TEAM_NOTE}."


def _is_imported(report: Report) -> bool:
    return all(capture.kind == "imported" for capture in report.captures.values())


def _holds_only_imports(working: Path) -> bool:
    report = Report(working)
    placed = [it for it in SOURCES.values() if (working / it.weekly_file).exists()]
    return _is_imported(report) and all(source in report.captures for source in placed)


def _clear_folder(working: Path, names: Collection[str]) -> None:
    """Make room for a revision. What goes was made from imported tables, which their packet has.

    The captures go last, since a table with no capture would be taken for one placed by hand.
    """
    working.mkdir(parents=True, exist_ok=True)
    sweep_scratch(working / "capture")
    for name in (SEALED, *names):
        if not name.startswith("capture/"):
            (working / name).unlink(missing_ok=True)
    for source, capture in Report(working).captures.items():
        if source.weekly_file in names:
            discard(capture.folder)
