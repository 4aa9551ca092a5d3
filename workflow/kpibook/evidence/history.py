"""Read sealed revisions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kpibook.captures.capture import Capture, Source
from kpibook.config.curated import Curated
from kpibook.errors import UserError
from kpibook.evidence.derive import (
    derive_cells,
    derive_delivery,
    derive_science,
    fingerprint_capture,
)
from kpibook.evidence.document import CALCULATION_VERSION, Document
from kpibook.evidence.kept import read_captures
from kpibook.evidence.manifest import MEND, Manifest, Revision
from kpibook.files import sha256
from kpibook.scoring.periods import Candidate, assemble
from kpibook.tables import CELLS
from kpibook.weeks import is_date

SCORE_COLUMNS = ["refDes", "week", "metric", "value", "reason"]


@dataclass(frozen=True)
class Sealed:
    published: Path
    name: str
    listed: Revision

    def __str__(self) -> str:
        return f"{self.name}/{self.listed.revision}"

    @property
    def folder(self) -> Path:
        return self.published / str(self) / "data"

    def cells(self, only: Sequence[str] | None = None) -> pd.DataFrame:
        path = self.folder / CELLS.file
        data = path.read_bytes() if path.is_file() else b""
        if sha256(data) != self.listed.sha256[f"data/{CELLS.file}"]:
            raise UserError(f"{path} is missing or has changed since it was sealed. {MEND}")
        return CELLS.decode(data, only)

    def captures(self) -> dict[Source, Capture]:
        return read_captures(self.published, self.name, self.listed.revision)

    def rescore(self, curated: Curated) -> pd.DataFrame:
        """A dated report's cells as today's rules and these curated files would have them."""
        captures, report = self.captures(), Document.read(self.folder)
        archive, stores = captures["archive"], captures.get("zarr")
        is_old = report.calculation_version != CALCULATION_VERSION
        tables = {name: (self.folder / name).read_bytes() for name in report.tables}
        if is_old or archive.absent:  # Only a 404 makes the bytes depend on the curated files.
            tables |= derive_delivery(archive, curated, report.options)
        if is_old and stores:
            tables |= derive_science(stores, report.options)
        return derive_cells(archive, stores, tables, curated, strict=False)

    def scores_differently(self, curated: Curated, used: Collection[tuple[str, str, str]]) -> bool:
        """Whether a rerun would change a value in any of these (week, metric, refDes or "")."""
        is_current = self.listed.calculation_version == CALCULATION_VERSION
        if (
            is_current
            and Curated.read(self.folder / "config", sealed=True).digest == curated.digest
        ):
            return False
        then, now = self.cells(SCORE_COLUMNS), self.rescore(curated)
        changed = then[then.value.fillna(-1) != now.value.fillna(-1)]
        keys = zip(changed.week, changed.metric, changed.refDes, strict=True)
        return any(key in used or (*key[:2], "") in used for key in keys)


def is_recalculation(before: Path, after: Path) -> bool:
    """Whether two reports' folders hold the same captures under different calculation versions."""
    if len({Document.read(it).calculation_version for it in (before, after)}) == 1:
        return False
    old, new = (
        list(map(fingerprint_capture, Capture.find_all(folder).values()))
        for folder in (before, after)
    )
    return bool(old) and old == new


class History:
    def __init__(self, results: Path) -> None:
        self.published = results / "published"
        self.manifest = Manifest.read(self.published)

    def get(self, name: str, revision: str | None = None) -> Sealed | None:
        entry = self.manifest.periods.get(name)
        listed = entry.find(revision) if entry else None
        return Sealed(self.published, name, listed) if listed else None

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
        return Sealed(self.published, name, found[0])

    def earlier_reports(self, name: str) -> list[Sealed]:
        """The dated reports before this one, latest first."""
        reports = reversed(self.manifest.reports.items()) if is_date(name) else ()
        return [Sealed(self.published, date, it) for date, it in reports if date < name]

    def list_accepted(self, sources: pd.DataFrame) -> list[str]:
        """The instruments whose removals were accepted in the weeks that a period takes."""
        found: set[str] = set()
        for name, used in sources.groupby("report").week:
            for capture in self.resolve(str(name)).captures().values():
                found.update(capture.dropped)
                found.update(
                    it.refdes for it in capture.list_accepted() if used.isin(it.weeks).any()
                )
        return sorted(found)

    def predecessor(self, name: str, revision: str) -> Sealed | None:
        """What a revision is compared with: the one before it, else the report before it."""
        entry = self.manifest.periods.get(name)
        before = entry and (entry.previous if entry.current == revision else entry.current)
        return self.get(name, before) if before else next(iter(self.earlier_reports(name)), None)

    def last_sent(self, name: str) -> Sealed | None:
        entry = self.manifest.periods.get(name)
        return self.get(name, entry.sent[-1]) if entry and entry.sent else None

    def assemble(
        self, weeks: Sequence[str], only: Sequence[str] | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The cells of these weeks, each from the report that speaks for it, and their sources."""
        candidates = (
            Candidate(name, it.revision, Sealed(self.published, name, it).cells(only))
            for name, it in reversed(self.manifest.touching(weeks).items())
        )
        return assemble(candidates, weeks)
