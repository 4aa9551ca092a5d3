"""Adopt weekly tables that were placed in a report's folder, before Snakemake can delete them."""

from collections.abc import Collection, Mapping
from datetime import date
from pathlib import Path

from kpibook.captures.capture import SOURCES, TABLES, Capture, Source
from kpibook.captures.earlier import find_unplaced
from kpibook.config.settings import Settings
from kpibook.config.sheet import read_bytes
from kpibook.config.weekly import parse_delivery, parse_science
from kpibook.errors import UserError
from kpibook.files import sha256, sha256_file, write_all, write_atomic
from kpibook.weeks import Window, weeks_between

_DERIVED = ".stamps/derived.sha256"
"""Checksums of the weekly tables that kpibook wrote here, to tell them from placed ones."""


def describe_table(
    source: Source, data: bytes, name: str, synthetic: bool, placed_on: date | None = None
) -> Capture:
    """A table that was not placed on a date is imported, and is taken as it was published."""
    keys = list((parse_delivery if source == "archive" else parse_science)(data, name, placed_on))
    weeks = sorted({week for _, week in keys})
    return Capture(
        source=source,
        kind="placed" if placed_on else "imported",
        window=Window.of(weeks_between(weeks[0], weeks[-1])) if weeks else None,
        instruments=sorted({refdes for refdes, _ in keys}),
        synthetic=synthetic,
    )


def adopt_placed_tables(report: Path, settings: Settings, baseline: Collection[str]) -> None:
    for source in SOURCES:
        table, capture = report / TABLES[source], Capture.find(report, source)
        if capture and capture.has_receipts:
            if table.exists() and is_derived(table) is False:
                raise UserError(
                    f"{table} was changed by hand, but this date has receipts. Delete the file to "
                    f"derive it again, or move {capture.folder} away to use the file as it is."
                )
            continue
        kept = (capture.folder / table.name).read_bytes() if capture else None
        if not table.exists():
            if kept is not None:
                write_atomic(table, kept)
        elif (data := read_bytes(table)) != kept and not is_derived(table):
            day = date.fromisoformat(report.name)
            placed = describe_table(source, data, str(table), settings.synthetic, day)
            if source == "archive":
                # Those that were accepted for the table before this one stay accepted.
                known = set(capture.dropped if capture else ()) - set(placed.instruments)
                expected, accept = set(baseline) - known, settings.accept_removals
                lacking = find_unplaced(table, placed.instruments, expected, accept)
                placed.dropped = sorted({*known, *lacking})
            placed.commit(report, {table.name: data})


def write_derived(report: Path, files: Mapping[str, bytes]) -> None:
    """Write derived tables, first recording that the weekly ones are kpibook's own."""
    record = report / _DERIVED
    known = set(record.read_text().split()) if record.exists() else set()
    known |= {sha256(data) for name, data in files.items() if name in TABLES.values()}
    write_atomic(record, "\n".join([*sorted(known), ""]).encode())
    write_all(report, files)


def is_derived(table: Path) -> bool | None:
    """None where the record was lost, as when a folder is copied without its hidden files."""
    record = table.parent / _DERIVED
    return sha256_file(table) in record.read_text() if record.exists() else None
