"""From captures and curated files to the bytes of every replayed file.

The notebooks take these steps one by one, and a replay takes them in a row.
Nothing here reads a clock or a source.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from kpibook import older_formats
from kpibook.config.curated import Curated
from kpibook.config.rows import Cause, choose_causes
from kpibook.config.settings import Options
from kpibook.config.weekly import Key
from kpibook.errors import UserError
from kpibook.files import digest, sha256
from kpibook.model.metrics import FIRST_METRICS, METRICS, pivot_file
from kpibook.model.tables import (
    CELLS,
    DAILY_DELIVERY,
    DRIVERS,
    KPI,
    PERIOD_SOURCES,
    RECORDS,
    STORES,
    SUMMARY,
    WEEKLY_DELIVERY,
    WEEKLY_FLAGS,
    WEEKLY_SCIENCE,
    Files,
    Frames,
    encode_csv,
    encode_frames,
    records,
)
from kpibook.model.workspace import DOCUMENT
from kpibook.record import document
from kpibook.record.document import Coverage, Document, Figures, Origin
from kpibook.record.sent import Sent
from kpibook.scoring import science
from kpibook.scoring.cells import Cell, Weekly, score_cells
from kpibook.scoring.means import rank_drivers, summarise
from kpibook.scoring.pivots import make_kpi, make_pivot
from kpibook.sources import ARCHIVE, SOURCES, ZARR
from kpibook.sources.archive.receipts import sum_weeks
from kpibook.sources.capture import Capture
from kpibook.sources.removals import blank_doubted
from kpibook.sources.source import Source
from kpibook.weeks import Window, week_of

Captures = Mapping[Source, Capture]

PUBLISHED_TABLES = [KPI.file, *map(pivot_file, FIRST_METRICS)]
"""The tables that the earlier tool derived too."""
_NO_OPTIONS = Options(date_stamps=(), dated_folders=())
_IN_FULL = [KPI.file, *map(pivot_file, METRICS), SUMMARY.file, DRIVERS.file, PERIOD_SOURCES.file]


@dataclass(frozen=True)
class Heading:
    """What `report.json` says of a revision that its cells do not."""

    name: str
    weeks: Sequence[str]
    inputs: object
    """What its revision is a hash of."""
    origin: Origin
    kinds: Mapping[Source, str]
    synthetic: bool
    metrics: Sequence[str]
    options: Options = _NO_OPTIONS
    accepted: Sequence[str] = ()
    restates: Sent | None = None
    causes: Sequence[Cause] = ()
    witnesses: Mapping[str, str] = field(default_factory=dict)
    version: int = field(default_factory=lambda: document.CALCULATION_VERSION)
    format: Any = document.FORMAT
    disclosure: Any = document.DISCLOSURE_VERSION


def derive_tables(captures: Captures, curated: Curated, options: Options) -> Frames:
    derived = (source.method.derive(kept, curated, options) for source, kept in captures.items())
    return {table: frame for frames in derived for table, frame in frames.items()}


def adjust_tables(captures: Captures, tables: Frames, curated: Curated) -> Frames:
    """The derived tables under other curated files, which decide whether a 404 means 0 bytes."""
    if not (archive := captures[ARCHIVE]).absent:
        return tables
    return tables | {WEEKLY_DELIVERY: sum_weeks(archive, tables[DAILY_DELIVERY], curated)}


def join_cells(
    captures: Captures,
    tables: Frames,
    curated: Curated,
    strict: bool = True,
    metrics: Sequence[str] = tuple(METRICS),
) -> pd.DataFrame:
    """Join the derived tables with the curated files.

    Today's curated files may name instruments that an old report lacks: `strict=False` lets them.
    """
    archive, zarr = captures[ARCHIVE], captures.get(ZARR)
    delivered = {
        (row.refDes, row.week): row.delivered_bytes for row in records(tables[WEEKLY_DELIVERY])
    }
    instruments = sorted({refdes for refdes, _ in delivered})
    weeks = sorted({week for _, week in delivered})
    curated.check([*instruments, *archive.departed], weeks if strict else ())
    scanned = zarr if zarr and zarr.has_receipts else None
    outcomes = {row.refDes: row.outcome for row in records(scanned.load(STORES))} if scanned else {}
    withheld = scanned.withheld() if scanned else {}

    def why_no_science(refdes: str, week: str) -> str:
        if scanned is None:
            return "not_recorded"
        outcome = outcomes.get(refdes, "no_store" if refdes in scanned.dropped else "unobserved")
        if week in withheld.get(refdes, ()) or (outcome == "read" and week not in scanned.weeks):
            return "unobserved"
        return "no_data" if outcome == "read" else str(outcome)

    scores = records(tables[WEEKLY_SCIENCE].reindex(columns=WEEKLY_SCIENCE.columns)) if zarr else []
    days = science.count_record_days(scanned.load(RECORDS)) if scanned else {}
    keys = ((refdes, week) for refdes in instruments for week in weeks)
    observed = Weekly(
        instruments,
        weeks,
        delivered,
        "unobserved" if archive.has_receipts else "not_recorded",
        {(row.refDes, row.week): (row.pct_science, row.pct_climatology) for row in scores},
        why_no_science,
        zarr is not None,
        _delivery_detail(tables[DAILY_DELIVERY], delivered) if archive.has_receipts else {},
        science.describe_flags(science.drop_weeks(tables[WEEKLY_FLAGS], withheld))
        if scanned
        else {},
        {key: days.get(key, 0) for key in keys if why_no_science(*key) == "no_data"},
        # A week that could not be read may hold an instrument's first files.
        {key for key in archive.list_undeployed() if delivered.get(key) is not None},
        {refdes for refdes, first_day in archive.arrivals.items() if first_day is None},
    )
    return blank_doubted(score_cells(observed, curated, metrics), archive)


def _delivery_detail(daily: pd.DataFrame, delivered: Mapping[Key, int | None]) -> dict[Key, Cell]:
    daily = daily.assign(days_with_data=daily.delivered_bytes > 0)
    columns = ["low_bytes", "high_bytes", "files", "days_with_data"]
    weekly = daily.groupby(["refDes", daily.day.map(week_of)])[columns].sum()
    found = dict(zip(weekly.index, weekly.to_numpy("int64").tolist(), strict=True))
    return {
        key: dict(zip(columns, found.get(key, [0] * len(columns)), strict=True))
        for key, size in delivered.items()
        if size is not None
    }


def head_report(
    name: str,
    captures: Captures,
    curated: Curated,
    options: Options,
    witnesses: Captures,
    metrics: Sequence[str] = tuple(METRICS),
) -> Heading:
    counted = {source for source, capture in captures.items() if capture.has_receipts}
    used = options if ARCHIVE in counted else _NO_OPTIONS
    used = used.model_copy(update={"decompose": options.decompose and ZARR in counted})
    fingerprints = [capture.fingerprint() for capture in captures.values()]
    return Heading(
        name=name,
        weeks=captures[ARCHIVE].weeks,
        # The archive's layout counts only through the tables that it changes.
        inputs=[fingerprints, curated.digest, used.model_dump(include={"ignore", "decompose"})],
        origin="receipts" if counted == captures.keys() else "weekly_tables",
        kinds={source: capture.kind for source, capture in captures.items()},
        synthetic=any(capture.synthetic for capture in captures.values()),
        metrics=metrics,
        options=used,
        causes=curated.causes,
        witnesses={str(name): said.checksum for name, said in witnesses.items() if said.checksum},
        accepted=sorted({refdes for capture in captures.values() for refdes in capture.accepted}),
    )


def encode_report(head: Heading, captures: Captures, tables: Frames, cells: pd.DataFrame) -> Files:
    """Every replayed file of a dated report, the derived tables among them."""
    files = tabulate_kpis(cells, head.metrics)
    for source, capture in captures.items():
        files |= capture.encode({table: tables[table] for table in source.derived})
    return tabulate(cells, files, head)


def replay_report(
    name: str,
    captures: Captures,
    curated: Curated,
    options: Options,
    witnesses: Captures,
    metrics: Sequence[str] = tuple(METRICS),
) -> Files:
    """Every replayed file of a dated report, from nothing but its inputs."""
    if ARCHIVE not in captures:
        raise UserError(f"{name} has no delivery capture. Run: {ARCHIVE.command} --date {name}")
    tables = derive_tables(captures, curated, options)
    cells = join_cells(captures, tables, curated, metrics=metrics)
    head = head_report(name, captures, curated, options, witnesses, metrics)
    return encode_report(head, captures, tables, cells)


def head_period(
    name: str,
    weeks: Sequence[str],
    files: Files,
    synthetic: bool,
    accepted: Sequence[str],
    restates: Sent | None,
    causes: Sequence[Cause],
    metrics: Sequence[str],
) -> Heading:
    """A period's receipts are the sealed cells, where each came from, and what it restates."""
    checksums = [sha256(files[table.file]) for table in (CELLS, PERIOD_SOURCES)]
    return Heading(
        name=name,
        weeks=weeks,
        inputs=[*checksums, *accepted, *([restates.model_dump()] if restates else [])],
        origin="reports",
        kinds=dict.fromkeys(SOURCES.values(), "reports"),
        synthetic=synthetic,
        metrics=metrics,
        accepted=accepted,
        restates=restates,
        causes=causes,
    )


def encode_period(
    name: str,
    weeks: Sequence[str],
    cells: pd.DataFrame,
    sources: pd.DataFrame,
    captures: Mapping[str, Sequence[Capture]],
    restates: Sent | None,
    causes: Sequence[Cause],
    metrics: Sequence[str] = tuple(METRICS),
) -> Files:
    """A period's replayed files. `captures` are those of each report that it takes cells from."""
    synthetic, accepted = False, set[str]()
    for report, used in sources.groupby("report").week:
        for capture in captures[str(report)]:
            synthetic |= capture.synthetic
            losses = (loss for loss in capture.list_accepted() if used.isin(loss.weeks).any())
            accepted.update(capture.dropped, (loss.refdes for loss in losses))
    files = encode_frames({CELLS: cells, PERIOD_SOURCES: sources}) | tabulate_kpis(cells, metrics)
    head = head_period(name, weeks, files, synthetic, sorted(accepted), restates, causes, metrics)
    return tabulate(cells, files, head)


def tabulate_kpis(cells: pd.DataFrame, metrics: Sequence[str]) -> Files:
    pivots = {pivot_file(metric): encode_csv(make_pivot(cells, metric)) for metric in metrics}
    return {KPI.file: KPI.encode(make_kpi(cells, metrics)), **pivots}


def tabulate(cells: pd.DataFrame, files: Files, head: Heading) -> Files:
    """Add the cells, summary, drivers and `report.json` to a report's other replayed files."""
    summary, window = summarise(cells, head.weeks, head.metrics), Window.of(head.weeks)
    tables = {
        CELLS.file: files.get(CELLS.file) or CELLS.encode(cells),
        SUMMARY.file: SUMMARY.encode(summary),
        DRIVERS.file: DRIVERS.encode(rank_drivers(cells)),
    }
    files = files | older_formats.write_as_older(tables, head.format)
    causes, witnesses = choose_causes(head.causes, head.weeks), sorted(head.witnesses.items())
    identity = [head.inputs, list(head.weeks), head.synthetic, head.version]
    identity += [*(cause.key for cause in causes), *witnesses]
    if head.version >= older_formats.FIRST_TO_HASH_TABLES:
        identity.append({name: sha256(data) for name, data in files.items()})
    lacking = summary.metric[summary.missing_weeks != ""]
    report = Document(
        schema_version=head.format,
        calculation_version=head.version,
        disclosure_version=head.disclosure,
        name=head.name,
        revision=digest(identity)[:16],
        origin=head.origin,
        synthetic=head.synthetic,
        complete=not (cells.reason == "unobserved").any(),
        partial=head.origin == "reports" and bool(lacking.isin(FIRST_METRICS).any()),
        bounds={"start": f"{window.first_day}T00:00:00Z", "end": f"{window.stop_day}T00:00:00Z"},
        weeks=list(head.weeks),
        options=head.options,
        coverage={
            name: _coverage(
                head.kinds.get(source, "none"), cells[cells.metric.isin(source.metrics)]
            )
            for name, source in SOURCES.items()
        },
        removals_accepted=list(head.accepted),
        restates=head.restates,
        causes=causes,
        witnesses=dict(witnesses),
        headline={row.metric: Figures(**row._asdict()) for row in records(summary)},
        tables=document.describe_tables(files, _IN_FULL),
    )
    return files | {DOCUMENT: report.encode()}


def _coverage(kind: str, cells: pd.DataFrame) -> Coverage:
    return Coverage(
        kind=kind,
        cells=len(cells),
        reasons={str(reason): size for reason, size in cells.groupby("reason").size().items()},
        unobserved_instruments=sorted(cells.refDes[cells.reason == "unobserved"].unique()),
    )
