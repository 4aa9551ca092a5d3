"""What a report is a function of: what was captured for it, and what was curated."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from kpibook import older_formats
from kpibook.config.curated import BASELINE_FILE, Curated
from kpibook.config.settings import Options, Settings
from kpibook.config.sheet import read_bytes
from kpibook.errors import UserError
from kpibook.files import encode_json, sha256, staging, sweep_scratch, write_all, write_atomic
from kpibook.model.workspace import JOBS, Workspace
from kpibook.record.manifest import Manifest
from kpibook.record.packet import Packet
from kpibook.record.report import Report
from kpibook.sources import ARCHIVE, SOURCES, WITNESSES, ZARR, policy
from kpibook.sources.capture import Capture, Earlier, list_superseded
from kpibook.sources.gaps import find_unplaced
from kpibook.sources.source import Source
from kpibook.weeks import Period, Window, is_date, weeks_between

CHECK_CATALOG = "check config/ against the catalog"


class Derived(BaseModel):
    """What kpibook has written as a source's weekly table in a report's folder."""

    sha256: set[str] = set()
    decompose: bool = False
    """Whether the last table had `pct_climatology`."""

    @classmethod
    def recall(cls, report: Path, source: Source, packet: Report | None) -> "Derived":
        """Read the jobs' note. Without one, go by the table, the report and its packet."""
        documents = [
            stored.document
            for stored in (Report(report), packet)
            if stored
            and stored.is_built
            and stored.document.coverage[source.name].kind == "receipts"
        ]
        try:
            derived = cls.model_validate_json((report / JOBS / f"{source}.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            table = report / source.weekly_file
            derived = cls(
                sha256=set(older_formats.list_derived_checksums(report)),
                decompose=_is_decomposed(read_bytes(table))
                if table.exists()
                else any(document.options.decompose for document in documents[:1]),
            )
        derived.sha256 |= {document.tables[source.weekly_file]["sha256"] for document in documents}
        return derived

    def note(self, report: Path, source: Source, table: bytes | None = None) -> None:
        """Note a table before it is written, so that a kill cannot leave it unexplained."""
        known = self.sha256 if table is None else self.sha256 | {sha256(table)}
        decompose = self.decompose if table is None else _is_decomposed(table)
        note = {"sha256": sorted(known), "decompose": decompose}
        write_atomic(report / JOBS / f"{source}.json", encode_json(note))


def _is_decomposed(table: bytes) -> bool:
    return b"pct_climatology" in table.partition(b"\n")[0]


@dataclass
class Inputs:
    """A report's inputs. Only `prepare` writes, and the other calls answer as if it had run."""

    name: str
    """A date or a period."""
    settings: Settings
    workspace: Workspace

    @classmethod
    def of(cls, name: str, settings: Settings, manifest: Manifest | None = None) -> "Inputs":
        """A caller with many reports gives the `manifest`, so that the journal is read once."""
        inputs = cls(name, settings, settings.workspace)
        if manifest:
            inputs.manifest = manifest
        return inputs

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
        return {
            source: Derived.recall(self.folder, source, self.sealed) for source in SOURCES.values()
        }

    @cached_property
    def options(self) -> Options:
        given = self.settings.decompose
        decompose = self.derived[ZARR].decompose if given is None else given
        return Options(ignore=self.settings.ignore, decompose=decompose)

    @cached_property
    def captures(self) -> dict[Source, Capture]:
        """Each scored source's capture: the date's own, its packet's, or a newly placed table."""
        own = Report(self.folder).captures
        found = {
            source: self._find_capture(source, own)
            for source in SOURCES.values()
            if is_date(self.name)
        }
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
            lacking = find_unplaced(table, placed.instruments, expected, accept)
            placed.dropped = sorted({*known, *lacking})
            # A table has 0 bytes for the weeks before an instrument came, and cannot say why.
            for old in self.previous:
                days = old.capture.arrivals.items()
                placed.arrivals |= {name: day for name, day in days if day}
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
            if any(capture.kind == "imported" for capture in self.captures.values()):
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
        """The date's own captures and the sealed ones, latest first. In a tie its own lead.

        A revision that is no longer current counts too: its successor may have had a gap there. If
        none holds a week of the window, the latest report stands in.
        """
        report, weeks = self.workspace.report(self.name), window.weeks
        folders = (path for name in SOURCES for path in sorted(list_superseded(report, name))[::-1])
        captures = [*self.captures.values(), *filter(None, map(Capture.read, folders))]
        earlier = [Earlier(self.name, capture) for capture in captures]
        revisions = [
            (name, listed)
            for name, listed in self.manifest.every_revision()
            if is_date(name) and listed.touches(weeks)
        ] or list(self.manifest.reports.items())[-1:]
        for name, listed in reversed(revisions):
            sealed = Report.open_sealed(Packet(self.workspace, name, listed))
            earlier += [Earlier(name, capture) for capture in sealed.captures.values()]
        # A science table without receipts has no counts, and names only instruments that had data.
        usable = (
            old for old in earlier if old.capture.has_receipts or old.capture.source.is_primary
        )
        return sorted(usable, key=lambda old: old.seen_at, reverse=True)

    @property
    def needs_baseline(self) -> bool:
        return BASELINE_FILE not in self.curated.data and "baseline" in self.settings.may_read

    def open_reports(self, names: Iterable[str]) -> list[Earlier]:
        """The captures of the current revision of each of these dates."""
        packets = (Packet(self.workspace, name, self.manifest.reports[name]) for name in names)
        return [
            Earlier(packet.name, capture)
            for packet in packets
            for capture in Report.open_sealed(packet).captures.values()
        ]

    @cached_property
    def previous(self) -> list[Earlier]:
        """The captures of the report before this date. Each report hands on what it was told."""
        return self.open_reports(sorted(filter(self.name.__gt__, self.manifest.reports))[-1:])

    def list_chores(self, is_dry_run: bool = False) -> list[str]:
        """What the `prepare` job has to do. Slips are raised now, unless it will find them all."""
        chores = ["clear what a kill left"] if any(self.folder.glob("capture/.*.tmp")) else []
        decisions = [self.decide(source) for source in SOURCES.values()]
        if not any(decision.action == "read" for decision in decisions):
            kept, weeks = self.captures.get(ARCHIVE) or decisions[0].base, decisions[0].window.weeks
            self.curated.check(kept.named if kept else (), weeks if kept else ())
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


def describe_table(
    source: Source, data: bytes, name: str, synthetic: bool, placed_on: date | None = None
) -> Capture:
    """A table that was not placed on a date is imported, and is taken as it was published."""
    keys = list(source.parse_weekly(data, name, placed_on))
    weeks = sorted({week for _, week in keys})
    return Capture(
        source=source,
        kind="placed" if placed_on else "imported",
        window=Window.of(weeks_between(weeks[0], weeks[-1])) if weeks else None,
        instruments=sorted({refdes for refdes, _ in keys}),
        synthetic=synthetic,
    )
