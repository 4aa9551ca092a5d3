"""Read sealed revisions."""

from collections.abc import Collection, Sequence

import pandas as pd

from kpibook.derive import join_cells
from kpibook.errors import UserError
from kpibook.folder import ReportFolder, Sealed
from kpibook.model.curated import Curated
from kpibook.model.document import CALCULATION_VERSION
from kpibook.model.tables import Frames
from kpibook.model.workspace import Workspace
from kpibook.scoring.periods import Candidate, assemble
from kpibook.sources.capture import Capture
from kpibook.weeks import is_date

SCORE_COLUMNS = ["refDes", "week", "metric", "value", "reason"]


def rescore(sealed: Sealed, curated: Curated) -> pd.DataFrame:
    """A dated report's cells as today's rules and these curated files would have them."""
    tables: Frames = {}
    for capture in sealed.list_captures():
        is_old = sealed.listed.calculation_version != CALCULATION_VERSION
        # Only a 404 makes a derived table depend on the curated files.
        if is_old or capture.absent or not capture.has_receipts:
            tables |= capture.source.method.derive(capture, curated, sealed.document.options)
        else:
            tables |= {table: table.read(sealed.folder) for table in capture.source.tables}
    return join_cells(sealed.captures, tables, curated, strict=False)


def scores_differently(
    sealed: Sealed, curated: Curated, used: Collection[tuple[str, str, str]]
) -> bool:
    """Whether a rerun would change a value in any of these (week, metric, refDes or "")."""
    is_current = sealed.listed.calculation_version == CALCULATION_VERSION
    if is_current and sealed.curated.digest == curated.digest:
        return False
    then, now = sealed.read_cells(SCORE_COLUMNS), rescore(sealed, curated)
    changed = then[then.value.fillna(-1) != now.value.fillna(-1)]
    keys = zip(changed.week, changed.metric, changed.refDes, strict=True)
    return any(key in used or (*key[:2], "") in used for key in keys)


def is_recalculation(before: ReportFolder, after: ReportFolder) -> bool:
    """Whether two reports hold the same captures under different calculation versions."""
    if before.document.calculation_version == after.document.calculation_version:
        return False
    old, new = ([it.fingerprint() for it in side.captures.values()] for side in (before, after))
    return bool(old) and old == new


class History:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.manifest = workspace, workspace.read_manifest()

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

    def last_sent(self, name: str) -> Sealed | None:
        entry = self.manifest.periods.get(name)
        return self.get(name, entry.sent[-1]) if entry and entry.sent else None

    def assemble(
        self, weeks: Sequence[str], only: Sequence[str] | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The cells of these weeks, each from the report that speaks for it, and their sources."""
        candidates = (
            Candidate(name, it.revision, Sealed(self.workspace, name, it).read_cells(only))
            for name, it in reversed(self.manifest.touching(weeks).items())
        )
        return assemble(candidates, weeks)
