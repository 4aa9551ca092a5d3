"""The `compute_kpi` stage, for a date, a what-if or a period."""

import pandas as pd

from kpibook.audit.changes import compare, describe_changes
from kpibook.config.curated import BASELINE, Curated
from kpibook.errors import UserError, name_some
from kpibook.evidence.derive import Files, derive_period, derive_report, replay_report
from kpibook.evidence.document import Document
from kpibook.evidence.history import History
from kpibook.files import write_all
from kpibook.metrics import METRICS, REASONS
from kpibook.progress import log
from kpibook.stages.stage import CONFIG, Stage
from kpibook.tables import (
    CELLS,
    CHANGES,
    DAILY_DELIVERY,
    FILE_OUTCOMES,
    SKIPPED_FILES,
    WEEKLY_DELIVERY,
    WEEKLY_FLAGS,
    WEEKLY_SCIENCE,
)

WHAT_IF_SUMMARY = "comparison.txt"


def write_tables(stage: Stage) -> Document:
    """Write the cells, `kpi.csv`, the pivots, the summary, the drivers and `report.json`."""
    if stage.is_period:
        files = _period(stage)
    else:
        files = _what_if(stage) if stage.is_what_if else _date(stage)
        files |= {f"config/{name}": data for name, data in stage.curated.data.items()}
    write_all(stage.output, files)
    report = Document.read(stage.output)
    for source, coverage in report.coverage.items():
        if coverage.kind == "none":
            log.warning("there is no weekly_science.csv, so C2 is blank (not_recorded)")
        if names := coverage.unobserved_instruments:
            log.warning("%s: unobserved cells in %s", source, name_some(names, 200))
    said = ". ".join([f"revision {report.revision}", *report.marks])
    log.info("wrote kpi.csv, cells.csv and the pivots: %s", said)
    return report


def _date(stage: Stage) -> Files:
    archive, stores = stage.capture("archive"), stage.capture("zarr")
    if archive is None:
        raise UserError(
            f"{stage.name} has no delivery table. Run: crawl_archive --date {stage.name}"
        )
    tables = [WEEKLY_DELIVERY, WEEKLY_SCIENCE] if stores else [WEEKLY_DELIVERY]
    if archive.has_receipts:
        tables += [DAILY_DELIVERY, FILE_OUTCOMES, SKIPPED_FILES]
    if stores and stores.has_receipts:
        tables.append(WEEKLY_FLAGS)
    weekly = {table.file: (stage.folder / table.file).read_bytes() for table in tables}
    files = derive_report(stage.name, archive, stores, weekly, stage.curated, stage.options)
    return {name: data for name, data in files.items() if name not in weekly}


def _what_if(stage: Stage) -> Files:
    """Both sides come straight from the captures, so the report's own files are not touched."""
    files = replay_report(stage.folder, stage.name, stage.curated, stage.options)
    adopted = Curated.read(CONFIG)
    if BASELINE not in adopted.data or adopted.problems:
        return files | {WHAT_IF_SUMMARY: b"config/ cannot be scored, so there is no comparison.\n"}
    standing = replay_report(stage.folder, stage.name, adopted, stage.options)
    before, after = (CELLS.decode(side[CELLS.file]) for side in (standing, files))
    return files | {
        CHANGES.file: CHANGES.encode(compare(before, after)),
        WHAT_IF_SUMMARY: f"{describe_changes(before, after)}\n".encode(),
    }


def _period(stage: Stage) -> Files:
    history = History(stage.settings.results_dir)
    weeks = stage.period_weeks(history.manifest)
    cells, sources = history.assemble(weeks)
    if cells.empty:
        raise UserError(f"No sealed report has scored a week of {stage.name}.")
    reports = history.manifest.reports
    synthetic = any(reports[name].synthetic for name in sources.report.unique())
    return derive_period(
        stage.name, weeks, cells, sources, synthetic, history.list_accepted(sources)
    )


def count_reasons(cells: pd.DataFrame) -> pd.DataFrame:
    counts = cells.groupby(["reason", "metric"]).size().to_dict()
    rows = [
        (it, *(counts.get((it, metric), 0) for metric in METRICS), REASONS[it]) for it in REASONS
    ]
    frame = pd.DataFrame(rows, columns=["reason", *METRICS, "meaning"])
    return frame[frame[list(METRICS)].any(axis=1)]


def count_curated_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """Each curated row that governs a cell, with how many instruments and weeks it reaches."""
    rows = cells.melt(
        ["refDes", "week"], ["status_row", "baseline_row", "override_row"], value_name="row"
    )
    reach = (
        rows[rows.row != ""]
        .groupby("row")
        .agg(instruments=("refDes", "nunique"), weeks=("week", "nunique"))
    )
    return reach.reset_index()
