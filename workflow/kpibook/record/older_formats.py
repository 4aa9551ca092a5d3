"""A report that the earlier tool published: its files as they are, and cells to match."""

from collections.abc import Mapping
from typing import Any

from kpibook.config.curated import Curated
from kpibook.config.settings import Options
from kpibook.config.sheet import Row, Sheet, parse_sheet
from kpibook.config.values import parse_number, parse_size
from kpibook.config.weekly import index_rows
from kpibook.errors import UserError, raise_all
from kpibook.files import sha256
from kpibook.model.tables import CELLS, KPI, SUMMARY, Files, encode_csv, human_size, records
from kpibook.model.workspace import DOCUMENT
from kpibook.record.derive import Captures, Heading, derive_tables, join_cells, tabulate
from kpibook.record.document import LEGACY_CALCULATION, Document, describe_tables
from kpibook.sources import ARCHIVE

_EXPECTED = {"technical": "c1_expected_human", "retention": "c3_expected_human"}


def derive_imported(
    name: str, captures: Captures, published: Mapping[str, bytes], curated: Curated
) -> Files:
    """`published` holds the weekly tables, `kpi.csv` and the pivots. Their bytes are kept."""
    if ARCHIVE not in captures or ARCHIVE.weekly_file not in published:
        raise UserError(f"{name} has no {ARCHIVE.weekly_file}.")
    for it, capture in captures.items():
        if capture.read_weekly() != published.get(it.weekly_file):
            raise UserError(f"{name}/{it.weekly_file} is not the table that its capture holds.")
    source = f"{name}/{KPI.file}"
    sheet = parse_sheet(published[KPI.file], source, KPI.columns[:7], KPI.columns[7:])
    rows = index_rows(sheet)
    raise_all(sheet.problems)
    tables = derive_tables(captures, curated, Options())
    scored = records(join_cells(captures, tables, curated, strict=False))
    if rows.keys() != {(cell.refDes, cell.week) for cell in scored}:
        raise UserError(
            f"{source} and {ARCHIVE.weekly_file} do not hold the same instruments and weeks. "
            "Restore the pair from one run, or move that report out of reports/."
        )
    cells = CELLS.frame(_as_published(cell, rows[cell.refDes, cell.week], sheet) for cell in scored)
    raise_all(sheet.problems)
    head = Heading(
        name=name,
        weeks=captures[ARCHIVE].weeks,
        inputs={file: sha256(data) for file, data in published.items()},
        origin="imported",
        kinds=dict.fromkeys(captures, "imported"),
        synthetic=captures[ARCHIVE].synthetic,
        version=LEGACY_CALCULATION,
    )
    return tabulate(cells, dict(published), head)


def as_format_1(files: Files) -> Files:
    """The same replayed files, without what format 2 added to them."""
    summary = SUMMARY.decode(files[SUMMARY.file]).loc[:, :"cells_unobserved"]
    older = {SUMMARY.file: encode_csv(summary)}
    report = Document.model_validate_json(files[DOCUMENT])
    tables = report.tables | describe_tables(older, [SUMMARY.file])
    report = report.model_copy(update={"schema_version": 1, "tables": tables})
    return files | older | {DOCUMENT: report.encode()}


def as_disclosure_1(files: Files) -> Files:
    report = Document.model_validate_json(files[DOCUMENT])
    return files | {DOCUMENT: report.model_copy(update={"disclosure_version": 1}).encode()}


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
