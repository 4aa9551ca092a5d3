"""Score a stored report again, by today's rules and with other curated files."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from kpibook.config.curated import Curated
from kpibook.model.tables import SCORE_COLUMNS, Frames
from kpibook.record.derive import adjust_tables, derive_tables, join_cells
from kpibook.record.document import CALCULATION_VERSION
from kpibook.record.history import join_reports
from kpibook.record.report import Report


def rescore(report: Report, curated: Curated) -> pd.DataFrame:
    """A dated report's cells as today's rules and these curated files would have them."""
    if _is_scored_by(report, curated):
        return report.read_cells()
    tables = adjust_tables(report.captures, _recall_tables(report), curated)
    return join_cells(report.captures, tables, curated, strict=False, metrics=report.metrics)


def rescore_joined(
    cells: pd.DataFrame, weeks: Sequence[str], reruns: Mapping[Report, Curated | None]
) -> pd.DataFrame:
    """The `cells` that some reports gave for these weeks, once those with curated files are rerun.

    Only the weeks that a rerun could change are joined again, so the rows are in no order.
    """
    due = {part: new for part, new in reruns.items() if new and not _is_scored_by(part, new)}
    moved = sorted({week for part in due for week in part.document.weeks}.intersection(weeks))
    again, _ = join_reports(
        reruns, moved, lambda part: rescore(part, due[part]) if part in due else part.read_cells()
    )
    return pd.concat([cells[~cells.week.isin(moved)], again], ignore_index=True) if due else cells


def _recall_tables(report: Report) -> Frames:
    """What a report's receipts give. A table is derived again only if that could change it."""
    document = report.document
    if (document.calculation_version, document.origin) != (CALCULATION_VERSION, "receipts"):
        return derive_tables(report.captures, report.curated, document.options)
    return {table: report.table(table) for source in report.captures for table in source.derived}


def list_rescored_weeks(
    report: Report, curated: Curated, used: Collection[tuple[str, str, str]]
) -> set[str]:
    """The weeks in which a rerun would change a value of these (week, metric, refDes or "")."""
    if _is_scored_by(report, curated):
        return set()
    then, now = report.read_cells(SCORE_COLUMNS), rescore(report, curated)
    changed = then[then.value.fillna(-1) != now.value.fillna(-1)]
    keys = zip(changed.week, changed.metric, changed.refDes, strict=True)
    return {key[0] for key in keys if key in used or (*key[:2], "") in used}


def _is_scored_by(report: Report, curated: Curated) -> bool:
    is_current = report.document.calculation_version == CALCULATION_VERSION
    return is_current and curated.agrees_with(report.curated, report.document.weeks)
