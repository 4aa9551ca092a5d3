"""From captures and curated files to the bytes of every replayed file.

The stages and `kpibook verify` both come through here. Nothing here reads a clock or a source.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from kpibook.audit.drivers import rank_drivers
from kpibook.captures.capture import TABLES, Capture
from kpibook.config.curated import Curated
from kpibook.config.weekly import Key, parse_delivery, parse_science
from kpibook.errors import UserError
from kpibook.evidence import document
from kpibook.evidence.document import Coverage, Document, Figures, Options, Origin
from kpibook.files import digest, sha256
from kpibook.metrics import METRICS
from kpibook.scoring import delivery, science
from kpibook.scoring.cells import Cell, Weekly, score_cells
from kpibook.scoring.means import summarise
from kpibook.scoring.pivots import make_kpi, make_pivot, pivot_file
from kpibook.tables import (
    CELLS,
    DAILY_DELIVERY,
    DRIVERS,
    FILE_OUTCOMES,
    FILES,
    FLAGS,
    KPI,
    LISTINGS,
    RECORDS,
    SKIPPED_FILES,
    SOURCES,
    STORES,
    SUMMARY,
    WEEKLY_DELIVERY,
    WEEKLY_FLAGS,
    WEEKLY_SCIENCE,
    WEEKLY_SCIENCE_DECOMPOSED,
    encode_csv,
    records,
)
from kpibook.weeks import Window, week_of

Files = dict[str, bytes]

PUBLISHED_TABLES = [KPI.file, *map(pivot_file, METRICS)]
"""Those that the earlier tool derived too."""
_IN_FULL = [*PUBLISHED_TABLES, SUMMARY.file, DRIVERS.file, SOURCES.file]


def derive_delivery(capture: Capture, curated: Curated, options: Options) -> Files:
    if not capture.has_receipts or capture.window is None:
        return _placed(capture)
    window, instruments, known = capture.window, capture.instruments, capture.list_known(curated)
    unobserved = {it: [w for w in window.weeks if (it, w) not in known] for it in instruments}
    files = delivery.classify_files(FILES.read(capture.folder), window, options.ignore)
    daily = delivery.sum_days(files)
    tables = {
        WEEKLY_DELIVERY: delivery.sum_weeks(daily, instruments, window.weeks, unobserved),
        DAILY_DELIVERY: daily,
        FILE_OUTCOMES: delivery.count_outcomes(files, instruments),
        SKIPPED_FILES: files[~files.outcome.isin(["counted", "outside"])],
    }
    return {table.file: table.encode(frame) for table, frame in tables.items()}


def derive_science(capture: Capture, options: Options) -> Files:
    if not capture.has_receipts:
        return _placed(capture)
    flags = science.sum_flag_weeks(FLAGS.read(capture.folder))
    scores = science.score_weeks(science.drop_weeks(flags, capture.withheld()))
    if options.decompose:
        weekly = WEEKLY_SCIENCE_DECOMPOSED.encode(scores)
    else:
        weekly = WEEKLY_SCIENCE.encode(scores[scores.pct_science.notna()])
    return {WEEKLY_SCIENCE.file: weekly, WEEKLY_FLAGS.file: WEEKLY_FLAGS.encode(flags)}


def _placed(capture: Capture) -> Files:
    name = TABLES[capture.source]
    return {name: (capture.folder / name).read_bytes()}


def derive_cells(
    archive: Capture,
    stores: Capture | None,
    weekly: Mapping[str, bytes],
    curated: Curated,
    strict: bool = True,
) -> pd.DataFrame:
    """`weekly` holds what the two functions above gave.

    Today's curated files may name instruments that an old report lacks: `strict=False` lets them.
    """
    delivered = parse_delivery(weekly[WEEKLY_DELIVERY.file], WEEKLY_DELIVERY.file)
    instruments = sorted({refdes for refdes, _ in delivered})
    weeks = sorted({week for _, week in delivered})
    curated.check(instruments, weeks if strict else ())
    scanned = stores if stores and stores.has_receipts else None
    outcomes = (
        {row.refDes: row.outcome for row in records(STORES.read(scanned.folder))} if scanned else {}
    )

    withheld = scanned.withheld() if scanned else {}

    def why_no_science(refdes: str, week: str) -> str:
        if scanned is None:
            return "not_recorded"
        outcome = outcomes.get(refdes, "no_store" if refdes in scanned.dropped else "unobserved")
        if week in withheld.get(refdes, ()) or (outcome == "read" and week not in scanned.weeks):
            return "unobserved"
        return "no_data" if outcome == "read" else str(outcome)

    flags = WEEKLY_FLAGS.decode(weekly[WEEKLY_FLAGS.file]) if scanned else WEEKLY_FLAGS.frame()
    days = science.count_record_days(RECORDS.read(scanned.folder)) if scanned else {}
    keys = ((refdes, week) for refdes in instruments for week in weeks)
    observed = Weekly(
        instruments,
        weeks,
        delivered,
        "unobserved" if archive.has_receipts else "not_recorded",
        parse_science(weekly[WEEKLY_SCIENCE.file], WEEKLY_SCIENCE.file) if stores else {},
        why_no_science,
        stores is not None,
        _delivery_detail(weekly[DAILY_DELIVERY.file], delivered) if archive.has_receipts else {},
        science.describe_flags(science.drop_weeks(flags, withheld)),
        {key: days.get(key, 0) for key in keys if why_no_science(*key) == "no_data"},
    )
    return score_cells(observed, curated)


def _delivery_detail(data: bytes, delivered: Mapping[Key, int | None]) -> dict[Key, Cell]:
    daily = DAILY_DELIVERY.decode(data)
    daily = daily.assign(days_with_data=daily.delivered_bytes > 0)
    columns = ["low_bytes", "high_bytes", "files", "days_with_data"]
    weekly = daily.groupby(["refDes", daily.day.map(week_of)])[columns].sum()
    found = dict(zip(weekly.index, weekly.to_numpy("int64").tolist(), strict=True))
    return {
        key: dict(zip(columns, found.get(key, [0] * len(columns)), strict=True))
        for key, size in delivered.items()
        if size is not None
    }


def derive_report(
    name: str,
    archive: Capture,
    stores: Capture | None,
    weekly: Mapping[str, bytes],
    curated: Curated,
    options: Options,
) -> Files:
    """A dated report's replayed files, `weekly` among them."""
    cells = derive_cells(archive, stores, weekly, curated)
    captures = [capture for capture in (archive, stores) if capture]
    used = Options(
        ignore=options.ignore if archive.has_receipts else [],
        decompose=options.decompose and stores is not None and stores.has_receipts,
    )
    inputs = [
        [fingerprint_capture(capture) for capture in captures],
        curated.digest,
        used.model_dump(),
    ]
    return tabulate(
        cells,
        {**weekly, **tabulate_kpis(cells)},
        name=name,
        weeks=archive.weeks,
        inputs=inputs,
        origin="receipts" if all(it.has_receipts for it in captures) else "weekly_tables",
        kinds=(archive.kind, stores.kind if stores else "none"),
        synthetic=any(capture.synthetic for capture in captures),
        options=used,
        accepted=sorted({refdes for capture in captures for refdes in capture.accepted}),
    )


def replay_report(folder: Path, name: str, curated: Curated, options: Options) -> Files:
    """Every replayed file of a dated report, from nothing but the captures in `folder`."""
    archive, stores = Capture.find(folder, "archive"), Capture.find(folder, "zarr")
    if archive is None:
        raise UserError(f"{name} has no delivery capture. Run: crawl_archive --date {name}")
    weekly = derive_delivery(archive, curated, options)
    weekly |= derive_science(stores, options) if stores else {}
    return derive_report(name, archive, stores, weekly, curated, options)


def derive_period(
    name: str,
    weeks: Sequence[str],
    cells: pd.DataFrame,
    sources: pd.DataFrame,
    synthetic: bool,
    accepted: Sequence[str],
) -> Files:
    """A period's replayed files. Its receipts are the sealed cells, and where each came from."""
    files = {CELLS.file: CELLS.encode(cells), SOURCES.file: SOURCES.encode(sources)}
    return tabulate(
        cells,
        files | tabulate_kpis(cells),
        name=name,
        weeks=weeks,
        inputs=[*map(sha256, files.values()), *accepted],
        origin="reports",
        kinds=("reports", "reports"),
        synthetic=synthetic,
        accepted=accepted,
    )


def fingerprint_capture(capture: Capture) -> list[object]:
    """What a capture observed, without when, where, or how many tries it took."""
    if not capture.has_receipts:
        parts = list(_placed(capture).values())
    else:
        is_archive = capture.source == "archive"
        state = LISTINGS if is_archive else STORES
        columns = ["refDes", "folder", "outcome"] if is_archive else ["refDes", "outcome"]
        parts = [encode_csv(state.read(capture.folder, columns))]
        for table in [FILES] if is_archive else [RECORDS, FLAGS]:
            parts.append(table.read_text(capture.folder))
    state_of_loss = [sorted(capture.unread()), capture.accepted]
    return [capture.source, capture.kind, capture.weeks, *state_of_loss, *map(sha256, parts)]


def tabulate_kpis(cells: pd.DataFrame) -> Files:
    pivots = {pivot_file(metric): encode_csv(make_pivot(cells, metric)) for metric in METRICS}
    return {KPI.file: KPI.encode(make_kpi(cells)), **pivots}


def tabulate(
    cells: pd.DataFrame,
    files: Files,
    *,
    name: str,
    weeks: Sequence[str],
    inputs: object,
    origin: Origin,
    kinds: tuple[str, str],
    synthetic: bool,
    options: Options | None = None,
    accepted: Sequence[str] = (),
) -> Files:
    """Add the cells, summary, drivers and `report.json` to a report's other replayed files."""
    summary, window = summarise(cells, weeks), Window.of(weeks)
    files = files | {
        CELLS.file: files.get(CELLS.file) or CELLS.encode(cells),
        SUMMARY.file: SUMMARY.encode(summary),
        DRIVERS.file: DRIVERS.encode(rank_drivers(cells)),
    }
    version = document.LEGACY_CALCULATION if origin == "imported" else document.CALCULATION_VERSION
    is_science = cells.metric == "science"
    report = Document(
        calculation_version=version,
        name=name,
        revision=digest([inputs, list(weeks), synthetic, version])[:16],
        origin=origin,
        synthetic=synthetic,
        complete=not (cells.reason == "unobserved").any(),
        partial=origin == "reports" and bool((summary.missing_weeks != "").any()),
        bounds={"start": f"{window.first_day}T00:00:00Z", "end": f"{window.stop_day}T00:00:00Z"},
        weeks=list(weeks),
        options=options or Options(),
        coverage={
            "archive": _coverage(kinds[0], cells[~is_science]),
            "zarr": _coverage(kinds[1], cells[is_science]),
        },
        removals_accepted=list(accepted),
        headline={row.metric: Figures(**row._asdict()) for row in records(summary)},
        tables=document.describe_tables(files, _IN_FULL),
    )
    return files | {document.FILE: report.encode()}


def _coverage(kind: str, cells: pd.DataFrame) -> Coverage:
    return Coverage(
        kind=kind,
        cells=len(cells),
        reasons={str(reason): size for reason, size in cells.groupby("reason").size().items()},
        unobserved_instruments=sorted(cells.refDes[cells.reason == "unobserved"].unique()),
    )
