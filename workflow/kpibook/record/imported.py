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
from kpibook.model.metrics import C1, C3, FIRST_METRICS
from kpibook.model.tables import CELLS, KPI, Files, human_size, records
from kpibook.record.derive import Captures, Heading, derive_tables, join_cells, tabulate
from kpibook.record.document import LEGACY_CALCULATION
from kpibook.sources import ARCHIVE

_EXPECTED = {C1: "c1_expected_human", C3: "c3_expected_human"}


def derive_imported(
    name: str, captures: Captures, published: Mapping[str, bytes], curated: Curated, **versions: Any
) -> Files:
    """`published` holds the weekly tables, `kpi.csv` and the pivots. Their bytes are kept.

    `versions` are those of `Heading`, for replaying an older packet.
    """
    if ARCHIVE not in captures or ARCHIVE.weekly_file not in published:
        raise UserError(f"{name} has no {ARCHIVE.weekly_file}.")
    for origin, capture in captures.items():
        if capture.read_weekly() != published.get(origin.weekly_file):
            raise UserError(f"{name}/{origin.weekly_file} is not the table that its capture holds.")
    source = f"{name}/{KPI.file}"
    sheet = parse_sheet(published[KPI.file], source, KPI.columns[:7], KPI.columns[7:])
    rows = index_rows(sheet)
    raise_all(sheet.problems)
    tables = derive_tables(captures, curated, Options())
    scored = records(join_cells(captures, tables, curated, strict=False, metrics=FIRST_METRICS))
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
        metrics=FIRST_METRICS,
        version=LEGACY_CALCULATION,
        **versions,
    )
    return tabulate(cells, dict(published), head)


def _as_published(cell: Any, row: Row, sheet: Sheet) -> Any:
    """Where today's rules do not give the published value, its reason is inferred."""
    value = sheet.parse(row, f"pct_{cell.metric}", lambda text: float(parse_number(text)))
    column = _EXPECTED.get(cell.metric)
    if column and row[column] != human_size(cell.expected_bytes or 0):
        expected, delivered = sheet.parse(row, column, parse_size), cell.delivered_bytes
        computed = (
            round(100 * delivered / expected, 1) if expected and delivered is not None else None
        )
        no_rows = dict.fromkeys(["status_row", "status", "status_note", "baseline_row"], "")
        cell = cell._replace(expected_bytes=expected, computed=computed, **no_rows)
    if value == cell.value:
        return cell
    if value is None:
        is_failed = cell.metric == C1 and cell.expected_bytes == 0
        return cell._replace(value=None, reason="failed" if is_failed else "not_recorded")
    # The published denominator is rounded, so a measured value may be a little off ours.
    if cell.computed is not None and abs(value - cell.computed) <= 0.1 + 0.005 * value:
        return cell._replace(value=value, computed=value, reason="measured")
    return cell._replace(value=value, reason="fixed")
