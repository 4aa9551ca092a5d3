"""Fetch the gross-range limits that OOI publishes today. No report keeps or uses them."""

import ast
import csv
import io
from collections import defaultdict
from collections.abc import Iterator

import httpx

from kpibook.model.limits import Limits
from kpibook.model.locations import local_path
from kpibook.model.metrics import class_of
from kpibook.model.settings import Settings
from kpibook.sources.faults import Mend, SourceError
from kpibook.sources.http import FetchError, fetch_location, join_folder

_COLUMNS = {"subsite", "node", "sensor", "stream", "parameters", "qcConfig"}
_OTHER_TABLES = {
    **dict.fromkeys(["adcps", "adcpt", "vadcp"], ("adcp",)),
    **dict.fromkeys(["ctdbp", "ctdpf"], ("dosta", "dofst")),
    "flord": ("flort",),
}
"""Current profilers share one table, and a CTD's oxygen is in that of the oxygen sensor's class."""


def fetch_limits(settings: Settings, refdes: str, store: str) -> dict[str, Limits]:
    """By the published name of each parameter. Raises a SourceError if no table can be had."""
    if (location := settings.locate("qc_lookup_url")) is None:
        raise SourceError("`qc_lookup_url` is off", Mend.CHECK_STORE)
    own = class_of(refdes).lower()
    names = own, *_OTHER_TABLES.get(own, ())
    tables = [it for name in names if (it := _fetch(location, name, settings)) is not None]
    if not tables:
        raise SourceError(f"`qc_lookup_url` has no table for {own}", Mend.CHECK_STORE)
    found: dict[str, list[tuple[bool, Limits]]] = defaultdict(list)
    for stream, limits in (row for table in tables for row in _read_rows(table, refdes)):
        found[limits.name].append((store.endswith(f"-{stream}"), limits))
    fitting = {
        name: [it for is_own, it in rows if is_own] or [it for _, it in rows]
        for name, rows in found.items()
    }
    # Of rows that disagree, it cannot be known which one OOI applies.
    return {
        name: rows[0]
        for name, rows in fitting.items()
        if len({(*it.low, *it.high) for it in rows}) == 1
    }


def _fetch(location: str, name: str, settings: Settings) -> bytes | None:
    file = f"{name}_qartod_gross_range_test_values.csv"
    if location.startswith(("http://", "https://")):
        place = str(join_folder(location, f"{name}/{file}"))
    else:  # A copy of the repository's folder, or a folder of downloads.
        if not (folder := local_path(location)).is_dir():
            raise SourceError("`qc_lookup_url` is neither a URL nor a folder", Mend.CHECK_STORE)
        place = str(folder / name / file if (folder / name).is_dir() else folder / file)
    try:
        return fetch_location(place, settings.timeout_seconds)
    except FetchError as error:
        if error.status != httpx.codes.NOT_FOUND:
            raise
        return None


def _read_rows(table: bytes, refdes: str) -> Iterator[tuple[str, Limits]]:
    text = io.StringIO(table.decode("utf-8-sig", "replace"), newline="")
    rows = csv.DictReader(text, restval="", skipinitialspace=True)
    try:
        if not {*(rows.fieldnames or ())} >= _COLUMNS:
            raise SourceError(
                "the reply is not a table of limits, with commas and OOI's header",
                Mend.SEND_REPLY,
                table,
            )
        for row in rows:
            if "-".join(row[it].strip() for it in ("subsite", "node", "sensor")) == refdes:
                test = ast.literal_eval(row["qcConfig"])["qartod"]["gross_range_test"]
                name = str(ast.literal_eval(row["parameters"])["inp"])
                yield row["stream"].strip(), Limits.of(test["fail_span"], name)
    except (csv.Error, LookupError, RecursionError, SyntaxError, TypeError, ValueError):
        cause = f"line {rows.line_num} of its table cannot be read"
        raise SourceError(cause, Mend.TELL_KEEPERS, table) from None
