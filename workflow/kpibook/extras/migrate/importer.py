"""Take over the earlier tool's `config/` and `reports/`."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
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
from kpibook.files import sweep_scratch, write_all, write_atomic
from kpibook.model.instruments import short_code
from kpibook.model.metrics import FIRST_METRICS, METRICS, heatmap_file
from kpibook.model.tables import CHANGES, Files, encode_csv, records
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
_TABLES = *_WEEKLY, *PUBLISHED_TABLES
_TAKEN = {*_TABLES, *map(heatmap_file, FIRST_METRICS), *_LOGS, _NOTE}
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
    folders = [path for path in sorted((source / "reports").iterdir()) if is_date(path.name)]
    reports = {
        path.name: _read_report(path, settings) for path in folders if path.name <= str(until)
    }
    mislabelled = _find_mislabelled(own_monday, reports)
    with tempfile.TemporaryDirectory() as scratch, settings.workspace.lock():
        config = OldConfig(old, History(settings.workspace), Path(scratch, "config"))
        revisions, differences = {}, {}
        for name, files in reports.items():
            revisions[name] = [_lay_out(Path(scratch, name), files, config.rewritten, settings)]
            differences[name] = _compare_rerun(revisions[name][0], config.in_force)
            if early := mislabelled.get(name):
                folder = Path(scratch, "corrected", name)
                revisions[name].append(_lay_out(folder, files, config.in_force, settings, early))
        yield from config.take()
        init_folder(Path())
        for name, (report, *corrections) in revisions.items():
            if _seal(report, settings, reports[name], corrections):
                yield f"{name}: sealed as published, revision {report.revision}"
                yield from differences[name]
            else:
                yield f"{name}: already sealed as published"
            for corrected in corrections:
                yield from _seal_correction(corrected, settings, mislabelled[name])
            # A folder that was pruned stays so: it gets the note back from its packet.
            if _NOTE in reports[name] and settings.workspace.report(name).exists():
                if not (note := settings.workspace.report(name) / TEAM_NOTE).exists():
                    write_atomic(note, reports[name][_NOTE])
                yield f"  The team's own note is {note}."
            if left_out := _name_left_out(source / "reports" / name):
                yield f"  Left out, since the earlier tool does not write them: {left_out}"


def _read_report(folder: Path, settings: Settings) -> Files:
    files = {path.name: read_bytes(path) for path in folder.iterdir() if path.name in _TAKEN}
    files |= {name: redact_log(files[name], settings) for name in _LOGS if name in files}
    if missing := [name for name in (ARCHIVE.weekly_file, *PUBLISHED_TABLES) if name not in files]:
        raise UserError(
            f"{folder} has no {missing[0]}. Finish that report, or move it out of reports/."
        )
    return files


def _name_left_out(folder: Path) -> str:
    paths = (path for path in folder.iterdir() if path.name not in _TAKEN)
    names = sorted(f"{path.name}/" if path.is_dir() else path.name for path in paths)
    return ", ".join(name for name in names if not is_litter(name))


def _find_mislabelled(named: Iterable[str], reports: dict[str, Files]) -> dict[str, dict[str, str]]:
    """By report, each weekly table that is labelled a week early, with the evidence."""
    paths = list(map(Path, named))
    for path in paths:
        if path.name not in _WEEKLY or path.name not in reports.get(path.parent.name, ()):
            raise UserError(
                f"--own-monday {path} is not a weekly table in reports/. Write it as "
                "2026-06-29/weekly_science.csv."
            )
    mislabelled: dict[str, dict[str, str]] = {}
    for source in SOURCES.values():
        file = source.weekly_file
        tables = {
            name: read_observed(source, files[file], f"reports/{name}/{file}")
            for name, files in reports.items()
            if file in files
        }
        known = [path.parent.name for path in paths if path.name == file]
        for name, evidence in find_own_monday(file, tables, known).items():
            mislabelled.setdefault(name, {})[file] = evidence
    return mislabelled


def _relabel(data: bytes, source: str) -> bytes:
    sheet = parse_sheet(data, source, ["refDes", "week"], None)
    rows = [
        {**row.cells, "week": date.fromisoformat(week) + WEEK}
        for (_, week), row in index_rows(sheet).items()
    ]
    raise_all(sheet.problems)
    return encode_csv(pd.DataFrame(rows, columns=sheet.columns))


def _lay_out(
    folder: Path,
    published: Files,
    curated: Curated,
    settings: Settings,
    early: Collection[str] = (),
) -> Report:
    """Write one revision in scratch space: as published, or with its `early` tables relabelled."""
    for source in SOURCES.values():
        if (table := source.weekly_file) in published:
            where = f"reports/{folder.name}/{table}"
            data = _relabel(published[table], where) if table in early else published[table]
            describe_table(source, data, where, settings.synthetic).commit(folder, {table: data})
    if early:
        files = replay_report(folder.name, Report(folder).captures, curated, Options(), {})
    else:
        tables = {name: published[name] for name in _TABLES if name in published}
        files = derive_imported(folder.name, Report(folder).captures, tables, curated)
    note = {TEAM_NOTE: published[_NOTE]} if _NOTE in published else {}
    write_all(folder, files | curated.copies | note)
    return Report(folder)


def _compare_rerun(report: Report, curated: Curated) -> list[str]:
    """Name the published cells that the weekly tables do not give with these curated files."""
    tables = derive_tables(report.captures, curated, Options())
    rerun = join_cells(report.captures, tables, curated, strict=False, metrics=report.metrics)
    moved = report.cells.assign(now=rerun.value)
    moved = moved[moved.value.fillna(-1) != moved.now.fillna(-1)]
    if moved.empty:
        return ["  With config/, its weekly tables give every score that it published."]
    groups: dict[str, list[str]] = {}
    for _, cells in moved.groupby(["metric", "refDes"], sort=False):
        cell, *others = records(cells)
        was, now = ("blank" if value is None else f"{value:g}" for value in (cell.value, cell.now))
        named = short_code(cell.refDes) + ("" if others else f" ({was} to {now})")
        where = f"{METRICS[cell.metric].code} in {describe_runs(cells.week)}"
        groups.setdefault(where, []).append(named)
    lines = [f"  With config/, its weekly tables change {count(len(moved), 'weekly score')}:"]
    return lines + [f"    {where}: {', '.join(groups[where])}" for where in sorted(groups)]


def _seal_correction(report: Report, settings: Settings, evidence: dict[str, str]) -> Iterator[str]:
    """A correction is made once, however the curated files have changed since."""
    fingerprints = _list_fingerprints(report)
    for sealed in History(settings.workspace).list_revisions(report.name):
        if (
            sealed.document.origin == report.document.origin
            and _list_fingerprints(sealed) == fingerprints
        ):
            yield f"{report.name}: already sealed with its weeks relabelled"
            return
    for table, reason in evidence.items():
        yield f"  {table} labels each week by its own Monday: {reason}."
    _seal(report, settings, {})
    cells = count((report.table(CHANGES).refDes != "").sum(), "weekly score")
    yield f"{report.name}: sealed with its weeks relabelled, revision {report.revision}"
    yield f"  That changes {cells}, which its changes.csv names. A rerun keeps these labels."


def _list_fingerprints(report: Report) -> list[object]:
    return [capture.fingerprint() for capture in report.captures.values()]


def _seal(
    report: Report, settings: Settings, published: Files, later: Sequence[Report] = ()
) -> bool:
    """Take a revision through the notebooks' last stages, and give whether it was new.

    The `published` files keep their bytes. `later` holds any correction that is sealed next.
    """
    inputs = Inputs.of(report.name, settings)
    if is_new := History(settings.workspace).get(report.name, report.revision) is None:
        write_all(report.folder, Reconciliation(report, inputs, later).encode())
        sections = draw_sections(report, [])
        write_all(report.folder, draw_files(report, settings.year_start_month, sections, published))
        files = gather_packet(report, settings, notebooks={}) | published
        # What kpibook has since read or been given for this date stays current, with its folder.
        takes_over = inputs.sealed is None or _is_imported(inputs.sealed)
        if takes_over and _holds_only_imports(inputs.folder):
            _clear_folder(inputs.folder, files.keys() - {README})
        seal(settings.workspace.published, files, current=takes_over)
        inputs = Inputs.of(report.name, settings)
    # An import that was cut off is finished here too. A folder that was pruned stays so.
    is_imported = inputs.sealed and _is_imported(inputs.sealed)
    if is_imported and inputs.folder.exists() and _holds_only_imports(inputs.folder):
        unpack_report(inputs)
    return is_new


def _is_imported(report: Report) -> bool:
    return all(capture.kind == "imported" for capture in report.captures.values())


def _holds_only_imports(folder: Path) -> bool:
    placed = {source for source in SOURCES.values() if (folder / source.weekly_file).exists()}
    return _is_imported(report := Report(folder)) and placed <= report.captures.keys()


def _clear_folder(folder: Path, names: Collection[str]) -> None:
    """Make room for a revision. What goes was made from imported tables, which their packet has.

    The captures go last, since a table with no capture would be taken for one placed by hand.
    """
    folder.mkdir(parents=True, exist_ok=True)
    sweep_scratch(folder / "capture")
    for name in (SEALED, *names):
        if not name.startswith("capture/"):
            (folder / name).unlink(missing_ok=True)
    for source, capture in Report(folder).captures.items():
        if source.weekly_file in names:
            discard(capture.folder)
