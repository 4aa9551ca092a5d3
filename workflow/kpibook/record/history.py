"""Read sealed revisions."""

from collections.abc import Callable, Collection, Iterable, Sequence

import pandas as pd

from kpibook.config.curated import Curated
from kpibook.errors import UserError
from kpibook.model.tables import Frames
from kpibook.model.workspace import Workspace
from kpibook.record.derive import adjust_tables, join_cells
from kpibook.record.document import CALCULATION_VERSION
from kpibook.record.manifest import Manifest
from kpibook.record.report import Sealed
from kpibook.scoring.periods import Candidate, assemble
from kpibook.sources.capture import Capture
from kpibook.weeks import is_date, weeks_between

SCORE_COLUMNS = ["refDes", "week", "metric", "value", "reason"]


def rescore(sealed: Sealed, curated: Curated) -> pd.DataFrame:
    """A dated report's cells as today's rules and these curated files would have them."""
    if _is_scored_by(sealed, curated):
        return sealed.read_cells()
    tables = recall_tables(sealed)
    return join_cells(
        sealed.captures, adjust_tables(sealed.captures, tables, curated), curated, strict=False
    )


def recall_tables(sealed: Sealed) -> Frames:
    """What its receipts give. A sealed table is derived again only if that could change it."""
    tables: Frames = {}
    for capture in sealed.list_captures():
        is_old = sealed.listed.calculation_version != CALCULATION_VERSION
        if is_old or not capture.has_receipts:
            tables |= capture.source.method.derive(capture, sealed.curated, sealed.document.options)
        else:
            tables |= {table: table.read(sealed.folder) for table in capture.source.tables}
    return tables


def list_rescored_weeks(
    sealed: Sealed, curated: Curated, used: Collection[tuple[str, str, str]]
) -> set[str]:
    """Where a rerun would change a value in any of these (week, metric, refDes or "")."""
    if _is_scored_by(sealed, curated):
        return set()
    then, now = sealed.read_cells(SCORE_COLUMNS), rescore(sealed, curated)
    changed = then[then.value.fillna(-1) != now.value.fillna(-1)]
    keys = zip(changed.week, changed.metric, changed.refDes, strict=True)
    return {key[0] for key in keys if key in used or (*key[:2], "") in used}


def _is_scored_by(sealed: Sealed, curated: Curated) -> bool:
    listed = sealed.listed
    return listed.calculation_version == CALCULATION_VERSION and curated.agrees_with(
        sealed.curated, weeks_between(listed.first_week, listed.last_week)
    )


def join_reports(
    reports: Iterable[Sealed],
    weeks: Sequence[str],
    read: Callable[[Sealed], pd.DataFrame] = Sealed.read_cells,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cells of these weeks, each from the report that speaks for it, and their sources."""
    latest_first = sorted(reports, key=lambda it: it.name, reverse=True)
    return assemble(
        (Candidate(it.name, it.listed.revision, read(it)) for it in latest_first), weeks
    )


class History:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.manifest = workspace, Manifest.read(workspace.published)

    def get(self, name: str, revision: str | None = None) -> Sealed | None:
        entry = self.manifest.periods.get(name)
        listed = entry.find(revision) if entry else None
        return Sealed(self.workspace, name, listed) if listed else None

    def latest(self) -> Sealed | None:
        return self.get(max(self.manifest.reports, default=""))

    def resolve(self, text: str) -> Sealed:
        """`NAME` for the current revision, or `NAME/REVISION`, with at least its first digits."""
        name, _, prefix = text.strip().lower().replace("@", "/").partition("/")
        if name not in self.manifest.periods:
            hint = (
                "`kpibook dates` lists the reports"
                if is_date(name)
                else "`kpibook period NAME` builds a period"
            )
            raise UserError(f"Nothing is sealed under the name '{name}'. {hint}.")
        entry = self.manifest.periods[name]
        found = [it for it in entry.revisions if it.revision.startswith(prefix or entry.current)]
        if len(found) != 1:
            known = ", ".join(it.revision for it in entry.revisions)
            raise UserError(f"'{prefix}' does not name one revision of {name}. It has {known}.")
        return Sealed(self.workspace, name, found[0])

    def earlier_reports(self, name: str) -> list[Sealed]:
        """The dated reports before this one, latest first."""
        reports = reversed(self.manifest.reports.items()) if is_date(name) else ()
        return [Sealed(self.workspace, date, it) for date, it in reports if date < name]

    def list_captures(self, sources: pd.DataFrame) -> dict[str, list[Capture]]:
        """Those of each report that a period takes cells from."""
        return {name: self.resolve(name).list_captures() for name in sources.report.unique()}

    def predecessor(self, name: str, revision: str) -> Sealed | None:
        found = self.manifest.find_predecessor(name, revision)
        return self.get(*found) if found else None

    def list_revisions(self, name: str) -> list[Sealed]:
        """In the order of sealing."""
        entry = self.manifest.periods.get(name)
        return [Sealed(self.workspace, name, it) for it in entry.revisions] if entry else []

    def list_reports(self, weeks: Sequence[str]) -> list[Sealed]:
        """The current revision of each report that holds any of these weeks."""
        return [Sealed(self.workspace, *it) for it in self.manifest.touching(weeks).items()]

    def assemble(
        self, weeks: Sequence[str], only: Sequence[str] | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        return join_reports(self.list_reports(weeks), weeks, lambda it: it.read_cells(only))
