"""A report that the earlier tool published: its files as they are, and cells to match."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kpibook.captures.capture import TABLES, Capture
from kpibook.config.curated import Curated
from kpibook.config.sheet import Row, Sheet, parse_sheet
from kpibook.config.values import parse_number, parse_size
from kpibook.config.weekly import index_rows
from kpibook.errors import UserError, raise_all
from kpibook.evidence.derive import Files, derive_cells, tabulate
from kpibook.evidence.document import FILE, Document, describe_tables
from kpibook.files import sha256
from kpibook.tables import CELLS, KPI, SUMMARY, encode_csv, human_size, records

_EXPECTED = {"technical": "c1_expected_human", "retention": "c3_expected_human"}


def derive_imported(
    folder: Path, name: str, published: Mapping[str, bytes], curated: Curated
) -> Files:
    """`published` holds the weekly tables, `kpi.csv` and the pivots. Their bytes are kept."""
    archive, stores = Capture.find(folder, "archive"), Capture.find(folder, "zarr")
    if archive is None or TABLES["archive"] not in published:
        raise UserError(f"{name} has no {TABLES['archive']}.")
    source = f"{name}/{KPI.file}"
    sheet = parse_sheet(published[KPI.file], source, KPI.columns[:7], KPI.columns[7:])
    rows = index_rows(sheet)
    raise_all(sheet.problems)
    scored = records(derive_cells(archive, stores, published, curated, strict=False))
    if rows.keys() != {(cell.refDes, cell.week) for cell in scored}:
        raise UserError(
            f"{source} and {TABLES['archive']} do not hold the same instruments and weeks. "
            "Restore the pair from one run, or move that report out of reports/."
        )
    cells = CELLS.frame(_as_published(cell, rows[cell.refDes, cell.week], sheet) for cell in scored)
    raise_all(sheet.problems)
    return tabulate(
        cells,
        dict(published),
        name=name,
        weeks=archive.weeks,
        inputs={file: sha256(data) for file, data in published.items()},
        origin="imported",
        kinds=("imported", "imported" if stores else "none"),
        synthetic=archive.synthetic,
    )


def as_format_1(files: Files) -> Files:
    """An import has the same revision in every release, so one in format 1 must still replay."""
    summary = SUMMARY.decode(files[SUMMARY.file]).loc[:, :"cells_unobserved"]
    older = {SUMMARY.file: encode_csv(summary)}
    report = Document.model_validate_json(files[FILE])
    report.schema_version = 1
    report.tables |= describe_tables(older, [SUMMARY.file])
    return files | older | {FILE: report.encode()}


def _as_published(cell: Any, row: Row, sheet: Sheet) -> Any:
    """Where today's rules do not give the published value, its reason is inferred."""
    value = sheet.parse(row, f"pct_{cell.metric}", lambda text: float(parse_number(text)))
    column = _EXPECTED.get(cell.metric)
    if column and row[column] != human_size(cell.expected_bytes or 0):
        expected, delivered = sheet.parse(row, column, parse_size), cell.delivered_bytes
        computed = (
            round(100 * delivered / expected, 1) if expected and delivered is not None else None
        )
        cell = cell._replace(
            expected_bytes=expected, computed=computed, status_row="", baseline_row=""
        )
    if value == cell.value:
        return cell
    if value is None:
        is_failed = cell.metric == "technical" and cell.expected_bytes == 0
        return cell._replace(value=None, reason="failed" if is_failed else "not_recorded")
    # The published denominator is rounded, so a measured value may be a little off ours.
    if cell.computed is not None and abs(value - cell.computed) <= 0.1 + 0.005 * value:
        return cell._replace(value=value, computed=value, reason="measured")
    return cell._replace(value=value, reason="fixed")
