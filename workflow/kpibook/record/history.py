"""The history: every sealed revision, and the whole record that the current ones make together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from os.path import commonprefix
from typing import Any

import pandas as pd

from kpibook.config.curated import Curated, read_causes
from kpibook.config.rows import Cause
from kpibook.config.settings import Options
from kpibook.errors import UserError, count
from kpibook.incidents.causes import attach_causes, suggest_causes
from kpibook.incidents.finding import COLUMNS, Incident, find_incidents, tabulate_incidents
from kpibook.model import tables
from kpibook.model.metrics import C1, DELIVERY, KINDS, METRICS
from kpibook.model.workspace import Workspace
from kpibook.record.document import Coverage, Document
from kpibook.record.manifest import Manifest
from kpibook.record.packet import Packet
from kpibook.record.report import Report
from kpibook.scoring.periods import Candidate, PeriodSources, assemble
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.weeks import Period, Window, is_date, week_of

_KEY = ["refDes", "week"]


def join_reports(
    reports: Iterable[Report],
    weeks: Sequence[str],
    read: Callable[[Report], pd.DataFrame] = Report.read_cells,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cells of these weeks, each from the report that speaks for it, and their sources."""
    holding = (report for report in reports if report.packet.listed.touches(weeks))
    latest_first = sorted(holding, key=lambda report: report.name, reverse=True)
    candidates = (Candidate(report.name, report.revision, read(report)) for report in latest_first)
    return assemble(candidates, weeks)


class History(Report):
    """The history finds any sealed report, and is itself a report of every sealed week.

    Its cells are chosen as those of the period `all` are, but it is never built, so never stale.
    With `around`, it is the record as that report sees it: the report's own weeks, the weeks
    before them, and for a period those after. `columns` limits the cells that memory holds.
    """

    def __init__(
        self, workspace: Workspace, around: Report | None = None, columns: list[str] | None = None
    ) -> None:
        super().__init__(workspace.published)
        self.workspace, self.manifest = workspace, Manifest.read(workspace.published)
        self.name, self._around, self._columns = "all", around, columns
        # A packet then lists its files once. A report is not kept, as it would keep its tables.
        self._packets: dict[str, Packet] = {}

    # Finding sealed reports.

    def get(self, name: str, revision: str | None = None) -> Report | None:
        entry = self.manifest.periods.get(name)
        listed = entry.find(revision) if entry else None
        packet = listed and Packet(self.workspace, name, listed)
        return Report.open_sealed(self._packets.setdefault(str(packet), packet)) if packet else None

    def resolve(self, text: str) -> Report:
        """`NAME` for the current revision, or `NAME/REVISION`, with at least its first digits."""
        name, _, prefix = text.strip().lower().replace("@", "/").partition("/")
        if not (revisions := self.list_revisions(name)):
            hint = "`kpibook period NAME` builds a period"
            hint = "`kpibook dates` lists the reports" if is_date(name) else hint
            raise UserError(f"Nothing is sealed under the name '{name}'. {hint}.")
        prefix = prefix or self.manifest.periods[name].current
        fitting = [report for report in revisions if report.revision.startswith(prefix)]
        if len(fitting) != 1:
            known = ", ".join(report.revision for report in revisions)
            raise UserError(f"'{prefix}' does not name one revision of {name}. It has {known}.")
        return fitting[0]

    def list_revisions(self, name: str) -> list[Report]:
        """Every revision of a name, in the order of sealing."""
        entry = self.manifest.periods.get(name)
        revisions = entry.revisions if entry else []
        return [report for listed in revisions if (report := self.get(name, listed.revision))]

    def list_reports(self, weeks: Sequence[str] | None = None) -> list[Report]:
        """The current revision of each date, or of each that holds any of these weeks, in order."""
        names = self.manifest.reports if weeks is None else self.manifest.touching(weeks)
        return list(map(self.resolve, names))

    def latest(self) -> Report | None:
        return self.get(max(self.manifest.reports, default=""))

    def earlier_reports(self, name: str) -> list[Report]:
        """The dated reports before a date, latest first. A period has none."""
        reports = self.list_reports()[::-1] if is_date(name) else []
        return [report for report in reports if report.name < name]

    def open_cited(self, period: Report) -> list[Report]:
        """The reports that a period rests on, oldest first."""
        return [self.resolve("/".join(key)) for key in period.list_cited()]

    def list_captures(self, sources: pd.DataFrame) -> dict[str, list[Capture]]:
        """The captures of each report that a period takes cells from."""
        return {name: [*self.resolve(name).captures.values()] for name in sources.report.unique()}

    def assemble(
        self, weeks: Sequence[str], only: list[str] | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        return join_reports(self.list_reports(), weeks, lambda report: report.read_cells(only))

    # Following any report's cells to the dated reports that hold their days, files and flags.

    def locate(self, report: Report, cells: pd.DataFrame, metric: str) -> pd.DataFrame:
        """The keys of a metric's cells, each with the `report` and `revision` that gave it."""
        keys, origins = cells.loc[cells.metric == metric, _KEY], _list_origins(report)
        origins = origins[origins.metric == metric].drop(columns="metric")
        usual = origins[origins.refDes == ""].drop(columns="refDes")
        return pd.concat([keys.merge(origins), keys.merge(usual)]).drop_duplicates(_KEY)

    def trace(
        self, report: Report, cells: pd.DataFrame, metric: str
    ) -> Iterator[tuple[Report, pd.DataFrame]]:
        """Each dated report that gave some of these cells, with the keys of those cells."""
        for key, keys in self.locate(report, cells, metric).groupby(["report", "revision"]):
            origin = "/".join(map(str, key))
            yield report if origin == str(report) else self.resolve(origin), keys[_KEY]

    def gather(
        self,
        report: Report,
        cells: pd.DataFrame,
        metric: str,
        table: tables.Table,
        source: Source | None = None,
    ) -> pd.DataFrame:
        """The rows of a table, or of a source's receipt, that lie behind these cells."""
        # Of one instrument or node, only its own stretch of each table is parsed.
        prefix = commonprefix(list(cells.refDes.unique()))  # noqa: RUF071

        def read(origin: Report, keys: pd.DataFrame) -> pd.DataFrame:
            rows = origin.load(source, table, prefix) if source else origin.table(table, prefix)
            weeks = rows.week if "week" in rows else rows.day.map(week_of).astype(object)
            return rows[(rows.refDes + weeks).isin(keys.refDes + keys.week)]

        with ThreadPoolExecutor(2) as pool:  # Most of the time goes on checksums and unpacking.
            traced = self.trace(report, cells, metric)
            parts = [rows for rows in pool.map(lambda pair: read(*pair), traced) if len(rows)]
        return pd.concat(parts or [table.frame()], ignore_index=True)

    def tabulate_days(self, report: Report, cells: pd.DataFrame) -> pd.DataFrame:
        """Bytes delivered, as instruments by days. Unobserved, or without receipts, is NaN."""
        names, window = cells.refDes.unique(), Window.of(report.document.weeks)
        is_counted = (cells.metric == C1) & cells.delivered_bytes.notna() & cells.files.notna()
        known, days = cells[is_counted], list(map(str, window.days))
        zeros = known.assign(zero=0.0).pivot(index="refDes", columns="week", values="zero")
        zeros = zeros.reindex(index=names, columns=list(map(week_of, days))).set_axis(days, axis=1)
        daily = self.gather(report, known, C1, tables.DAILY_DELIVERY)
        sizes = daily.astype({"delivered_bytes": float}).pivot(
            index="refDes", columns="day", values="delivered_bytes"
        )
        return zeros.mask((sizes := sizes.reindex_like(zeros)).notna(), sizes).rename_axis(None)

    # The whole record.

    @cached_property
    def weeks(self) -> list[str]:
        """Every week from the first that is sealed to the last, with any that no report holds."""
        if not self.manifest.reports:
            raise UserError("No report is sealed yet. Run `kpibook run` or `kpibook import` first.")
        return Period.parse("all").weeks(self.manifest.weeks)

    @cached_property
    def _joined(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        if (report := self._around) is None:
            return self.assemble(self.weeks, self._columns)
        weeks, others = self.manifest.weeks - set(report.document.weeks), self.list_reports()
        if not report.is_period:  # It knows nothing of later dates, so a rerun says the same.
            weeks = {week for week in weeks if week < report.document.weeks[-1]}
            others = self.earlier_reports(report.name)
        cells, sources = join_reports(others, sorted(weeks), lambda part: part.read_cells(COLUMNS))
        parts = [part[COLUMNS] for part in (report.cells, cells) if len(part)]
        return pd.concat(parts, ignore_index=True), pd.concat([sources, _list_origins(report)])

    @cached_property
    def cells(self) -> pd.DataFrame:
        return self._joined[0]

    @cached_property
    def sources(self) -> pd.DataFrame:
        return self._joined[1]

    @cached_property
    def newest(self) -> Report:
        return self.list_reports(self.weeks)[-1]

    @property
    def heading(self) -> str:
        return f"The whole record, from {count(len(self.manifest.reports), 'sealed report')}"

    @cached_property
    def document(self) -> Document:
        """A stand-in, whose `revision` only tells one state of the record from another."""
        blind = list(self.cells.refDes[self.cells.reason == "unobserved"].unique())
        coverage = Coverage(kind="reports", cells=0, reasons={}, unobserved_instruments=blind)
        return Document(
            name=self.name,
            revision=self.manifest.basis(self.weeks),
            origin="reports",
            synthetic=any(listed.synthetic for listed in self.manifest.reports.values()),
            complete=not blind,
            partial=False,
            bounds={},
            weeks=self.weeks,
            options=Options(),
            coverage={"all": coverage},
            headline={},
            tables={},
        )

    @property
    def metrics(self) -> list[str]:
        return list(METRICS)

    @cached_property
    def curated(self) -> Curated:
        return self.newest.curated

    @cached_property
    def witnesses(self) -> dict[Source, Capture]:
        return self.newest.witnesses

    @cached_property
    def witness(self) -> pd.DataFrame:
        fixed = self.cells[self.cells.reason == "fixed"]
        parts = {name: self.gather(self, fixed, name, tables.WITNESS) for name in KINDS[DELIVERY]}
        return pd.concat([rows[rows.metric == name] for name, rows in parts.items()])

    @cached_property
    def review(self) -> pd.DataFrame:
        return self.derive_review({report.name: report.review for report in self.list_reports()})

    @cached_property
    def annotations(self) -> pd.DataFrame:
        """Each annotation as the latest report that has it heard it."""
        reports = self.list_reports()
        if self._around and not self._around.is_period:
            reports = self.earlier_reports(self._around.name)[::-1]
        heard = (report.table(tables.ANNOTATIONS) for report in reports)
        notes = pd.concat([tables.ANNOTATIONS.frame(), *heard])
        notes = notes.drop_duplicates("id", keep="last")
        return notes.sort_values("start", kind="stable", ignore_index=True)

    @cached_property
    def incidents(self) -> pd.DataFrame:
        return self.tabulate_incidents(self.annotations)

    @cached_property
    def causes_seen(self) -> dict[Cause, str]:
        """For each cause, the last week that had been reported when a report first had it.

        The whole record takes the causes that `config/` now holds.
        """
        report, before = self._around or self, self.latest()
        causes = report.document.causes if self._around else read_causes(self.workspace.config)
        if not report.is_period:
            before = self.get(report.name) or next(iter(self.earlier_reports(report.name)), None)
        if not (causes and before and before.is_built):
            return dict.fromkeys(causes, report.document.weeks[-1])
        seen = before.context.get("causes_seen", {})
        return {cause: seen.get(cause.key, before.document.weeks[-1]) for cause in causes}

    @cached_property
    def traced_incidents(self) -> list[Incident]:
        """The incidents that touch the weeks of `around`, or any week, each with its causes."""
        incidents = find_incidents(self.cells[COLUMNS], (self._around or self).scored_weeks)
        attach_causes(incidents, self.causes_seen, self.cells[COLUMNS])
        return incidents

    def tabulate_incidents(self, annotations: pd.DataFrame) -> pd.DataFrame:
        report, origins = self._around or self, PeriodSources(self.sources)

        @cache
        def read_days(name: str, revision: str) -> "pd.Series[int] | None":
            origin = report if f"{name}/{revision}" == str(report) else self.get(name, revision)
            if origin is None or not origin.has(tables.DAILY_DELIVERY):
                return None
            daily = origin.table(tables.DAILY_DELIVERY)
            return daily.delivered_bytes.set_axis(daily.refDes + daily.day)

        def list_daily_bytes(cell: Any) -> list[int] | None:
            origin, days = origins.find(cell), Window.of([cell.week]).days
            sizes = read_days(origin.report, origin.revision)
            return None if sizes is None else [sizes.get(f"{cell.refDes}{d}", 0) for d in days]

        table = tabulate_incidents(self.traced_incidents, report.cells, list_daily_bytes)
        return suggest_causes(table, self.traced_incidents, annotations)


def _list_origins(report: Report) -> pd.DataFrame:
    """A period's `sources.csv`, or the same for a date, which gives all of its own cells."""
    if report.is_period:
        return report.sources
    keys = ((week, metric) for week in report.document.weeks for metric in report.metrics)
    return tables.PERIOD_SOURCES.frame((*key, report.name, report.revision, "") for key in keys)
