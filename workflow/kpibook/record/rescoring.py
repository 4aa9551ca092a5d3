"""Score a stored report again, by today's rules and with other curated files."""

from collections.abc import Collection

import pandas as pd

from kpibook.config.curated import Curated
from kpibook.model.tables import Frames
from kpibook.record.derive import adjust_tables, derive_tables, join_cells
from kpibook.record.document import CALCULATION_VERSION
from kpibook.record.history import SCORE_COLUMNS
from kpibook.record.report import Report


def rescore(report: Report, curated: Curated) -> pd.DataFrame:
    """A dated report's cells as today's rules and these curated files would have them."""
    if _is_scored_by(report, curated):
        return report.read_cells()
    tables = adjust_tables(report.captures, _recall_tables(report), curated)
    return join_cells(report.captures, tables, curated, strict=False, metrics=report.metrics)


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
