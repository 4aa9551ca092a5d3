"""Everything that reads an older format. Each function turns what it reads into today's format.

A few go the other way, so that `verify` can compare a replay with the bytes of an older packet.
"""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kpibook.config.curated import Curated
from kpibook.config.rows import ROW_COLUMNS, drop_reminder
from kpibook.errors import damaged_file
from kpibook.model.metrics import METRICS
from kpibook.model.tables import CELLS, SUMMARY, Files, defuse, encode_csv
from kpibook.weeks import Window, weeks_between

if TYPE_CHECKING:
    import pandas as pd

Json = dict[str, Any]
HEADLINE_SELECTOR = ".big b"
"""Finds the headline figures on a page that was drawn before they had `data-headline`."""
_LAYOUT = {
    "date_stamps": ["%Y%m%dT", "%Y-%m-%dT", "%Y%m%d-T"],
    "dated_folders": ["%Y/", "%Y/%m/", "%Y/%m/%d/"],
}
"""The archive's layout as packet formats 1 and 2 took it, without recording it."""
_FORMAT_OF_CALCULATION = {1: 1, 2: 2, 3: 2}
FIRST_TO_HASH_TABLES = 4
"""Before this calculation version, a revision was a hash of its inputs alone."""


def upgrade_document(values: Json) -> Json:
    if values.get("schema_version") in (1, 2):
        return values | {"options": values["options"] | _LAYOUT}
    return values


def upgrade_manifest(values: Json) -> Json:
    """Version 1 of the manifest has no records of sending, and only marks the revisions."""
    if values.get("schema_version") != 1:
        return values
    sendings = [
        {"id": revision, "name": name, "revision": revision}
        for name, entry in values.get("periods", {}).items()
        for revision in entry.get("sent", ())
    ]
    return values | {"schema_version": 2, "sendings": sendings}


def split_conflict(manifest: bytes) -> list[bytes]:
    """Both sides of a manifest in which git has marked conflicts. Earlier releases committed it."""
    hunk = re.compile(rb"(?ms)^<{7}.*?\n(.*?)(?:^\|{7}.*?)?^={7}\r?\n(.*?)^>{7}.*?\n")
    if b"\n<<<<<<<" not in manifest:
        return [manifest]
    return [hunk.sub(side, manifest) for side in (rb"\1", rb"\2")]


def upgrade_capture(values: Json, folder: Path) -> Json:
    """Format 2 gave witnesses a record of their own, and format 1 had no `losses`."""
    if "witness" in values:
        window = Window.of(weeks_between(values["first_week"], values["last_week"]))
        return values | {"source": values["witness"], "kind": "receipts", "window": window}
    if (values["format"], values["source"], values["kind"]) != (1, "zarr", "receipts"):
        return values
    text = (folder / "stores.csv").read_text("utf-8", "replace")
    stores = list(csv.DictReader(io.StringIO(text), restval=""))
    if not text.endswith("\n") or len(stores) != len(values["instruments"]):
        raise damaged_file(folder / "stores.csv")
    # Format 1 counted damaged stores, and does not say which weeks the damage spoilt.
    cause = "kpibook 0.1 found it torn or lacking chunks"
    loss = {"weeks": values["window"]["weeks"], "cause": cause, "mend": "rerun"}
    damaged = (row for row in stores if {"torn", "missing_chunks"} & set(row["damage"].split()))
    return values | {"losses": [loss | {"refdes": row["refDes"]} for row in damaged]}


def read_cells(data: bytes, only: list[str] | None = None) -> "pd.DataFrame":
    """Decode any `cells.csv`. Before format 3 a curated row was only quoted, as one text."""
    is_quoted = not {*(only or CELLS.columns)}.isdisjoint([*ROW_COLUMNS, *CELLS.added])
    if _has_fields(data) or not is_quoted:
        return CELLS.decode(data, only)
    cells = CELLS.decode(data)
    for column in ROW_COLUMNS:  # Under disclosure version 1 the quotes hold reminders too.
        public = {text: _drop_reminder(text) for text in cells[column].unique()}
        cells[column] = cells[column].map(public).astype(object)
    for prefix in ("status", "override"):
        quotes = list(zip(cells[f"{prefix}_row"], cells.metric, strict=True))
        fields = {quote: _read_quote(*quote) for quote in set(quotes)}
        cells.loc[:, prefix] = [fields[quote][0] for quote in quotes]
        cells.loc[:, f"{prefix}_note"] = [fields[quote][1] for quote in quotes]
    return cells[[name for name in CELLS.columns if name in (only or CELLS.columns)]]


def _has_fields(cells: bytes) -> bool:
    return b",override_note" in io.BytesIO(cells).readline()


def _drop_reminder(quote: str) -> str:
    """A row that is left with no note is quoted with no colon."""
    public = drop_reminder(quote)
    return quote if public == quote else public.removesuffix(":")


def _read_quote(quote: str, metric: str) -> tuple[str, str]:
    """The status or score, and the note, in `file.csv:2 (C1 100, C3 50, always): a note`."""
    said, _, note = quote.partition("): ")
    value = re.search(rf"(?<=\()(failed|reduced)|(?<={METRICS[metric].code} )[\w.]+", said)
    return value[0] if value else "", defuse(note)


def drop_later_inputs(inputs: Any, calculation: int) -> Any:
    """What a date's revision is a hash of. Calculation 1 left out the state of each loss."""
    fingerprints, *rest = inputs
    return (
        [[[*parts[:3], *parts[5:]] for parts in fingerprints], *rest]
        if calculation == 1
        else inputs
    )


def restore_reminders(curated: Curated) -> Curated:
    """The curated files with their notes whole, as disclosure version 1 hashed and quoted them."""
    rules, causes = (
        [replace(row, note=row.note + row.reminder, reminder="") for row in rows]
        for rows in (curated.rules, curated.cause_rows)
    )
    return curated.with_rules(rules, causes)


def find_format(calculation: int, stated_format: int) -> int:
    """The packet format that goes with a calculation version. An import may have any format."""
    return _FORMAT_OF_CALCULATION.get(calculation, 3) if calculation else stated_format


def write_as_older(tables: Files, version: int) -> Files:
    """Replayed tables without the columns that were added after a packet format."""
    older = dict(tables)
    if version < 3 and _has_fields(tables[CELLS.file]):
        cells = CELLS.decode(tables[CELLS.file])
        older[CELLS.file] = encode_csv(cells.drop(columns=list(CELLS.added)))
    if version < 2:
        summary = SUMMARY.decode(tables[SUMMARY.file])
        older[SUMMARY.file] = encode_csv(summary.loc[:, :"cells_unobserved"])
    return older


def drop_parameters(annotations: "pd.DataFrame") -> "pd.DataFrame":
    """`annotations.csv` as it is in a packet that has no `review.csv`."""
    return annotations.drop(columns="parameters")


def list_absent_keys(version: int) -> Json:
    """The keys that `report.json` lacks in a packet format, as pydantic's `exclude` takes them."""
    absent: Json = {"options": set(_LAYOUT)} if version < 3 else {}
    return absent | {"removals_accepted": True} if version < 2 else absent


def list_derived_checksums(report: Path) -> list[str]:
    """The checksums of the weekly tables that kpibook 0.1 wrote in a report's folder."""
    stamps = report / ".stamps/derived.sha256"
    return stamps.read_text().split() if stamps.exists() else []


def read_originals(originals: Path, name: str) -> list[bytes]:
    """The original of a file that `import` took over.

    Release 0.2 kept every version instead, and did so before it took the file over.
    """
    paths = [*originals.glob(name)] or originals.glob(f"{Path(name).stem}.*.csv")
    return [path.read_bytes() for path in paths]


def choose_imported(version: int, original: bytes, rewritten: bytes) -> bytes:
    """The curated file that an imported packet holds. In format 1 its dates were not moved."""
    return original if version == 1 else rewritten
