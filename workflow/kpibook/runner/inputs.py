"""What a report is a function of: what was captured for it, and what was curated."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from kpibook.config.catalog import Catalog
from kpibook.config.curated import BASELINE_FILE, Curated
from kpibook.config.settings import Options, Settings
from kpibook.config.sheet import read_bytes
from kpibook.errors import UserError, raise_all
from kpibook.files import sha256, staging, sweep_scratch, write_all, write_atomic
from kpibook.model.workspace import Workspace
from kpibook.record.manifest import Manifest
from kpibook.record.packet import Packet
from kpibook.record.report import Report
from kpibook.runner import earlier
from kpibook.runner.placed import Derived, describe_table
from kpibook.sources import ARCHIVE, SOURCES, WITNESSES, ZARR, policy
from kpibook.sources.capture import Capture, Earlier
from kpibook.sources.faults import Replies
from kpibook.sources.source import Source
from kpibook.weeks import Period, Window, is_date

CHECK_CATALOG = "check config/ against the catalog"


@dataclass
class Inputs:
    """Only `prepare` writes. Until it has run, the rest answers as if it had."""

    name: str
    """A date or a period."""
    settings: Settings
    workspace: Workspace

    @classmethod
    def of(cls, name: str, settings: Settings) -> "Inputs":
        return cls(name, settings, settings.workspace)

    @cached_property
    def folder(self) -> Path:
        return self.workspace.report(self.name)

    @cached_property
    def curated(self) -> Curated:
        return Curated.read(self.workspace.config)

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.read(self.workspace.published)

    @cached_property
    def sealed(self) -> Report | None:
        """The current revision."""
        entry = self.manifest.periods.get(self.name)
        return Report.open_sealed(Packet(self.workspace, self.name, entry.now)) if entry else None

    @property
    def is_period(self) -> bool:
        return not is_date(self.name)

    @property
    def period_weeks(self) -> list[str]:
        return Period.parse(self.name, self.settings.year_start_month).weeks(self.manifest.weeks)

    @property
    def basis(self) -> str | None:
        """For a period, a hash of the revisions that it would be built from."""
        if is_date(self.name):
            return None
        return self.manifest.basis(self.period_weeks, self.name, self.curated.causes)

    @cached_property
    def derived(self) -> dict[Source, Derived]:
        return {it: Derived.recall(self.folder, it, self.sealed) for it in SOURCES.values()}

    @cached_property
    def options(self) -> Options:
        given = self.settings.decompose
        decompose = self.derived[ZARR].decompose if given is None else given
        return Options(ignore=self.settings.ignore, decompose=decompose)

    @cached_property
    def captures(self) -> dict[Source, Capture]:
        """Its own, or one that it has lost and its packet keeps, or a newly placed table."""
        own = Report(self.folder).captures
        found = {it: self._find_capture(it, own) for it in SOURCES.values() if is_date(self.name)}
        return {source: capture for source, capture in found.items() if capture}

    @cached_property
    def witnesses(self) -> dict[Source, Capture]:
        """What each witness said: in the date's own folder, or else in its packet."""
        said, sealed = Report(self.folder).witnesses, self.sealed
        packed = sealed.packet.bag.folder.glob("data/capture/*") if sealed else ()
        # A packet that is damaged must not stop a run that needs nothing from it.
        is_lacking = {path.name for path in packed} & (WITNESSES.keys() - set(map(str, said)))
        return sealed.witnesses | said if sealed and is_lacking else said

    @property
    def kept(self) -> dict[Source, Capture]:
        return self.witnesses | self.captures

    def _find_capture(self, source: Source, own: dict[Source, Capture]) -> Capture | None:
        table, capture = self.folder / source.weekly_file, own.get(source)
        ours, data = self.derived[source].sha256, read_bytes(table) if table.exists() else None
        placed = None if data is None or sha256(data) in ours else data
        # A bag that was deleted comes back at the seal, if the folder has captures to get there.
        packet = self.sealed if self.sealed and (self.sealed.is_built or not own) else None
        if capture is None and packet and (kept := packet.captures.get(source)):
            # Its sources have moved on since. But a table may be placed over it, or withdrawn.
            capture = (
                kept if (placed is None if kept.has_receipts else ARCHIVE not in own) else None
            )
        if placed is not None and capture and capture.has_receipts and ours:
            raise UserError(
                f"{table} was changed by hand, but this date has receipts. Delete the file to "
                f"derive it again, or move {capture.folder} away to use the file as it is."
            )
        if placed is None or (
            capture and (capture.has_receipts or capture.read_weekly() == placed)
        ):
            return capture
        return self._place(source, placed, capture)

    def _place(self, source: Source, data: bytes, before: Capture | None) -> Capture:
        table, day = self.folder / source.weekly_file, date.fromisoformat(self.name)
        placed = describe_table(source, data, str(table), self.settings.synthetic, day)
        if source.is_primary:
            # Those that were accepted for the table before this one stay accepted.
            known = set(before.dropped if before else ()) - set(placed.instruments)
            expected, accept = set(self.curated.baseline) - known, self.settings.accept_removals
            lacking = earlier.find_unplaced(table, placed.instruments, expected, accept)
            placed.dropped = sorted({*known, *lacking})
        placed.folder = self.folder
        return placed

    def require_scorable(self) -> None:
        """Raise unless there is a delivery capture and a baseline, or a run may fetch them."""
        if ARCHIVE not in self.captures and not self.decide(ARCHIVE).reads:
            latest = self.manifest.latest_report
            raise UserError(
                f"{self.folder / ARCHIVE.weekly_file} does not exist. Run: {ARCHIVE.command} "
                f"--date {self.name}" + (f". The latest sealed date is {latest}." if latest else "")
            )
        if BASELINE_FILE not in self.curated.data and not self.needs_baseline:
            raise UserError(
                f"{self.curated.sources[BASELINE_FILE]} does not exist. Run: crawl_baseline"
            )

    def require_receipts(self, source: Source, runs_jobs: bool) -> None:
        """Raise unless a source's tables may be a rule's outputs, which Snakemake can delete."""
        if not runs_jobs and (kept := self.captures.get(source)) and kept.folder == self.folder:
            raise UserError(
                f"{self.folder / source.weekly_file} is its only copy. Run the date first."
            )
        if not self.decide(source).gives_receipts:
            advice = f"To read the source, run: kpibook run --date {self.name} --refresh"
            if any(it.kind == "imported" for it in self.captures.values()):
                advice = policy.KEEP_IMPORTED
            raise UserError(f"{self.name} has no {source} receipts to derive tables from. {advice}")

    def list_reports(self, may_be_none: bool = False) -> list[Report]:
        """The reports that a period is made of."""
        self.curated.check()
        if not may_be_none:
            self.manifest.require_touched(self.name, self.period_weeks)
        listed = self.manifest.touching(self.period_weeks).items()
        return [Report.open_sealed(Packet(self.workspace, *pair)) for pair in listed]

    def decide(self, source: Source) -> policy.Decision:
        """Whether a run reads a source or asks a witness, and why."""
        if self.is_period:
            raise UserError(f"{self.name} is a period, and its notebook is compute_period.")
        if not source.is_witness:
            report = self.workspace.report(self.name)
            return policy.decide(report, source, self.captures, self.settings, self.curated)
        decisions = {scored: self.decide(scored) for scored in SOURCES.values()}
        sealed_at = self.sealed.packet.listed.sealed_at if self.sealed else ""
        kept = self.witnesses.get(source)
        why = policy.explain_asking(source, kept, decisions, self.settings, sealed_at)
        return policy.Decision("read" if why else "reuse", why, decisions[ARCHIVE].window, kept)

    def list_earlier(self, window: Window) -> list[Earlier]:
        return earlier.list_earlier(self.workspace, self.name, self.captures.values(), window)

    @property
    def needs_baseline(self) -> bool:
        return BASELINE_FILE not in self.curated.data and "baseline" in self.settings.may_read

    def check_catalog(self, window: Window, replies: Replies) -> tuple[Catalog, list[str]]:
        """Fetch the catalog, and raise every slip at once. Gives it, and who has left it."""
        from kpibook.sources.catalog import fetch_catalog  # httpx is slow to import.

        try:
            catalog = fetch_catalog(self.settings, replies)
        except UserError as error:
            raise_all([*self.curated.problems, str(error)])
            raise
        before, accept = self.list_earlier(window), self.settings.accept_removals
        dropped = earlier.find_dropped(self.name, catalog.stores, before, accept)
        self.curated.check(catalog.stores, window.weeks)
        return catalog, dropped

    def list_chores(self, is_dry_run: bool = False) -> list[str]:
        """What the `prepare` job has to do. Slips are raised now, unless it will find them all."""
        chores = ["clear what a kill left"] * any(self.folder.glob("capture/.*.tmp"))
        decisions = [self.decide(source) for source in SOURCES.values()]
        if not any(it.action == "read" for it in decisions):
            kept, weeks = self.captures.get(ARCHIVE) or decisions[0].base, decisions[0].window.weeks
            self.curated.check(kept.instruments if kept else (), weeks if kept else ())
        elif is_dry_run:
            self.curated.check()
        if self.curated.problems or self.needs_baseline:
            chores.append(CHECK_CATALOG)
        for source, capture in self.kept.items():
            if capture.folder == self.folder:
                chores.append(f"adopt {source.weekly_file}")
            elif capture.folder.parent.parent != self.folder:
                chores.append(f"take the {source} capture from the packet")
            elif not (capture.has_receipts or (self.folder / source.weekly_file).exists()):
                chores.append(f"put {source.weekly_file} back")
        return chores

    def prepare(self) -> None:
        """Give the folder its captures, before any job can delete a table that was placed."""
        sweep_scratch(self.folder / "capture")
        # The archive's comes last. Beside it, a table that is missing counts as withdrawn.
        for source, capture in sorted(self.kept.items(), key=lambda pair: pair[0].is_primary):
            if capture.folder == self.folder:
                capture = capture.commit(self.folder, {source.weekly_file: capture.read_weekly()})
            elif capture.folder.parent.parent != self.folder:
                with staging(home := self.folder / "capture" / source.name) as fresh:
                    write_all(fresh, capture.read_files())
                    fresh.rename(home)
            if not (capture.has_receipts or (self.folder / source.weekly_file).exists()):
                write_atomic(self.folder / source.weekly_file, capture.read_weekly())
        for source, derived in self.derived.items():
            derived.note(self.folder, source)
