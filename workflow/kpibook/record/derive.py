"""From captures and curated files to the bytes of every replayed file.

The notebooks take these steps one by one, and a replay takes them in a row.
Nothing here reads a clock or a source.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pandas as pd

from kpibook.config.causes import Cause, choose_causes
from kpibook.config.curated import Curated
from kpibook.config.settings import Options
from kpibook.config.weekly import Key
from kpibook.errors import UserError
from kpibook.files import digest, sha256
from kpibook.model.metrics import METRICS, pivot_file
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
from kpibook.scoring.drivers import rank_drivers
from kpibook.scoring.means import summarise
from kpibook.scoring.pivots import make_kpi, make_pivot
from kpibook.sources import ARCHIVE, SOURCES, ZARR
from kpibook.sources.archive.receipts import sum_weeks
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.sources.testimony import Testimony, fingerprint_all
from kpibook.sources.witness import Witness
from kpibook.weeks import Window, week_of

Captures = Mapping[Source, Capture]
Testimonies = Mapping[Witness, Testimony]

PUBLISHED_TABLES = [KPI.file, *map(pivot_file, METRICS)]
"""Those that the earlier tool derived too."""
_IN_FULL = [*PUBLISHED_TABLES, SUMMARY.file, DRIVERS.file, PERIOD_SOURCES.file]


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
    options: Options = field(default_factory=Options)
    accepted: Sequence[str] = ()
    restates: Sent | None = None
    causes: Sequence[Cause] = ()
    witnesses: Mapping[str, str] = field(default_factory=dict)
    version: int = field(default_factory=lambda: document.CALCULATION_VERSION)


def derive_tables(captures: Captures, curated: Curated, options: Options) -> Frames:
    with ThreadPoolExecutor(2) as pool:  # One's receipts are unpacked while the other's are summed.
        derived = pool.map(
            lambda it: it.source.method.derive(it, curated, options), captures.values()
        )
        return {table: frame for frames in derived for table, frame in frames.items()}


def adjust_tables(captures: Captures, tables: Frames, curated: Curated) -> Frames:
    """As other curated files would have them. Those only say what a folder that is 404 means."""
    if not (archive := captures[ARCHIVE]).absent:
        return tables
    return tables | {WEEKLY_DELIVERY: sum_weeks(archive, tables[DAILY_DELIVERY], curated)}


def join_cells(
    captures: Captures, tables: Frames, curated: Curated, strict: bool = True
) -> pd.DataFrame:
    """Join the derived tables with the curated files.

    Today's curated files may name instruments that an old report lacks: `strict=False` lets them.
    """
    archive, zarr = captures[ARCHIVE], captures.get(ZARR)
    delivered = {
        (it.refDes, it.week): it.delivered_bytes for it in records(tables[WEEKLY_DELIVERY])
    }
    instruments = sorted({refdes for refdes, _ in delivered})
    weeks = sorted({week for _, week in delivered})
    curated.check(instruments, weeks if strict else ())
    scanned = zarr if zarr and zarr.has_receipts else None
    outcomes = {it.refDes: it.outcome for it in records(scanned.load(STORES))} if scanned else {}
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
        {(it.refDes, it.week): (it.pct_science, it.pct_climatology) for it in scores},
        why_no_science,
        zarr is not None,
        _delivery_detail(tables[DAILY_DELIVERY], delivered) if archive.has_receipts else {},
        science.describe_flags(science.drop_weeks(tables[WEEKLY_FLAGS], withheld))
        if scanned
        else {},
        {key: days.get(key, 0) for key in keys if why_no_science(*key) == "no_data"},
    )
    return score_cells(observed, curated)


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
    testimonies: Testimonies | None = None,
    format_1: bool = False,
) -> Heading:
    counted = {source for source, capture in captures.items() if capture.has_receipts}
    used = Options(
        ignore=options.ignore if ARCHIVE in counted else [],
        decompose=options.decompose and ZARR in counted,
    )
    fingerprints = [it.fingerprint(format_1) for it in captures.values()]
    return Heading(
        name=name,
        weeks=captures[ARCHIVE].weeks,
        inputs=[fingerprints, curated.digest, used.model_dump()],
        origin="receipts" if counted == captures.keys() else "weekly_tables",
        kinds={source: capture.kind for source, capture in captures.items()},
        synthetic=any(capture.synthetic for capture in captures.values()),
        options=used,
        causes=curated.causes,
        witnesses=fingerprint_all(testimonies or {}),
        accepted=sorted({refdes for capture in captures.values() for refdes in capture.accepted}),
    )


def encode_report(
    name: str,
    captures: Captures,
    tables: Frames,
    cells: pd.DataFrame,
    curated: Curated,
    options: Options,
    testimonies: Testimonies | None = None,
) -> Files:
    """Every replayed file of a dated report, the derived tables among them."""
    with ThreadPoolExecutor(1) as pool:  # It unpacks and hashes the receipts, without the GIL.
        head = pool.submit(head_report, name, captures, curated, options, testimonies)
        files = tabulate_kpis(cells)
        for source, capture in captures.items():
            files |= capture.encode({table: tables[table] for table in source.tables})
    return tabulate(cells, files, head.result())


def replay_report(
    name: str,
    captures: Captures,
    curated: Curated,
    options: Options,
    testimonies: Testimonies | None = None,
) -> Files:
    """The same, from nothing but the inputs."""
    if ARCHIVE not in captures:
        raise UserError(f"{name} has no delivery capture. Run: {ARCHIVE.command} --date {name}")
    tables = derive_tables(captures, curated, options)
    cells = join_cells(captures, tables, curated)
    return encode_report(name, captures, tables, cells, curated, options, testimonies)


def head_period(
    name: str,
    weeks: Sequence[str],
    files: Files,
    synthetic: bool,
    accepted: Sequence[str],
    restates: Sent | None = None,
    causes: Sequence[Cause] = (),
) -> Heading:
    """A period's receipts are the sealed cells, where each came from, and what it restates."""
    sent = [restates.model_dump()] if restates else []
    return Heading(
        name=name,
        weeks=weeks,
        inputs=[*(sha256(files[it.file]) for it in (CELLS, PERIOD_SOURCES)), *accepted, *sent],
        origin="reports",
        kinds=dict.fromkeys(SOURCES.values(), "reports"),
        synthetic=synthetic,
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
) -> Files:
    """A period's replayed files. `captures` are those of each report that it takes cells from."""
    synthetic, accepted = False, set[str]()
    for report, used in sources.groupby("report").week:
        for capture in captures[str(report)]:
            synthetic |= capture.synthetic
            accepted.update(capture.dropped)
            accepted.update(
                it.refdes for it in capture.list_accepted() if used.isin(it.weeks).any()
            )
    files = encode_frames({CELLS: cells, PERIOD_SOURCES: sources}) | tabulate_kpis(cells)
    head = head_period(name, weeks, files, synthetic, sorted(accepted), restates, causes)
    return tabulate(cells, files, head)


def tabulate_kpis(cells: pd.DataFrame) -> Files:
    pivots = {pivot_file(metric): encode_csv(make_pivot(cells, metric)) for metric in METRICS}
    return {KPI.file: KPI.encode(make_kpi(cells)), **pivots}


def tabulate(cells: pd.DataFrame, files: Files, head: Heading) -> Files:
    """Add the cells, summary, drivers and `report.json` to a report's other replayed files."""
    summary, window = summarise(cells, head.weeks), Window.of(head.weeks)
    files = files | {
        CELLS.file: files.get(CELLS.file) or CELLS.encode(cells),
        SUMMARY.file: SUMMARY.encode(summary),
        DRIVERS.file: DRIVERS.encode(rank_drivers(cells)),
    }
    causes = choose_causes(head.causes, head.weeks)
    identity = [head.inputs, list(head.weeks), head.synthetic, head.version]
    witnesses = sorted(head.witnesses.items())
    report = Document(
        calculation_version=head.version,
        name=head.name,
        revision=digest([*identity, *(it.key for it in causes), *witnesses])[:16],
        origin=head.origin,
        synthetic=head.synthetic,
        complete=not (cells.reason == "unobserved").any(),
        partial=head.origin == "reports" and bool((summary.missing_weeks != "").any()),
        bounds={"start": f"{window.first_day}T00:00:00Z", "end": f"{window.stop_day}T00:00:00Z"},
        weeks=list(head.weeks),
        options=head.options,
        coverage={
            name: _coverage(head.kinds.get(it, "none"), cells[cells.metric.isin(it.metrics)])
            for name, it in SOURCES.items()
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
