"""Read the gross-range limits that OOI publishes today. No score rests on them."""

import ast
import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import httpx
import numpy as np
from numpy.typing import NDArray

from kpibook.config.locations import local_path
from kpibook.config.settings import Settings
from kpibook.errors import count, name_some
from kpibook.model.instruments import class_of
from kpibook.sources.faults import Remedy, SourceError
from kpibook.sources.http import FetchError, fetch_location, join_folder
from kpibook.sources.source import Answer, Question

_COLUMNS = {"subsite", "node", "sensor", "stream", "parameters", "qcConfig"}
_OTHER_TABLES = {
    **dict.fromkeys(["adcps", "adcpt", "vadcp"], ("adcp",)),
    **dict.fromkeys(["ctdbp", "ctdpf"], ("dosta", "dofst")),
    "flord": ("flort",),
}
"""Current profilers share one table, and a CTD's oxygen is in that of the oxygen sensor's class."""


@dataclass(frozen=True, eq=False)
class Limits:
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    """Each side has one value, or one for each bin."""
    name: str = ""
    """The name of the parameter that they are published for."""

    @classmethod
    def of(cls, span: Any, name: str = "") -> "Limits":
        """The limits in a `fail_span`, which is a pair, or a pair for each bin."""
        pairs = np.atleast_2d(np.array(span, float))
        if pairs.shape[1:] != (2,) or np.isnan(pairs).any():
            raise ValueError("not pairs of numbers")
        return cls(pairs.min(axis=1), pairs.max(axis=1), name)

    def __str__(self) -> str:
        def format_side(side: NDArray[np.float64]) -> str:
            return f"{side[0]:g}" if len(set(side)) == 1 else f"({side.min():g} to {side.max():g})"

        is_uniform = len({*zip(self.low, self.high, strict=True)}) == 1
        return f"{format_side(self.low)} to {format_side(self.high)}" + (
            "" if is_uniform else ", by bin"
        )

    def fails(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """`values` are rows of bins. One that is on a limit passes, and NaN is only missing."""
        return (values < self.low) | (values > self.high)


def ask(location: str, question: Question) -> Answer:
    """The parameters that have limits, which shows whether a store ought to have flags."""
    tables = _fetch_tables(location, question.instruments, question.settings)
    names = {
        (refdes, limits.name)
        for table in tables
        for refdes, _, limits in _read_rows(table, question.instruments)
    }
    asked = count(len(question.instruments), "instrument")
    return Answer(sorted(names), f"limits for {len(dict(names))} of {asked}")


def fetch_limits(settings: Settings, refdes: str, store: str) -> dict[str, Limits]:
    """Each parameter's limits, by its published name. With no table, raises a SourceError.

    Of several rows that fit, that of the store's own stream is preferred.
    """
    if (location := settings.locate("qc_lookup_url")) is None:
        raise SourceError("`qc_lookup_url` is off", Remedy.CHECK_STORE)
    tables = _fetch_tables(location, [refdes], settings)
    rows = [row[1:] for table in tables for row in _read_rows(table, [refdes])]
    published = {}
    for name in dict.fromkeys(limits.name for _, limits in rows):
        named = [(stream, limits) for stream, limits in rows if limits.name == name]
        fitting = [row for row in named if store.endswith(f"-{row[0]}")] or named
        # Of rows that disagree, it cannot be known which one OOI applies.
        if len({(*limits.low, *limits.high) for _, limits in fitting}) == 1:
            published[name] = fitting[0][1]
    return published


def _fetch_tables(location: str, instruments: Collection[str], settings: Settings) -> list[bytes]:
    kinds = sorted({class_of(refdes).lower() for refdes in instruments})
    names = dict.fromkeys(name for kind in kinds for name in (kind, *_OTHER_TABLES.get(kind, ())))
    replies = [_fetch(location, name, settings) for name in names]
    if not (tables := [reply for reply in replies if reply is not None]):
        cause = f"`qc_lookup_url` has no table for {name_some(kinds)}"
        raise SourceError(cause, Remedy.CHECK_STORE)
    return tables


def _fetch(location: str, name: str, settings: Settings) -> bytes | None:
    file = f"{name}_qartod_gross_range_test_values.csv"
    if location.startswith(("http://", "https://")):
        place = str(join_folder(location, f"{name}/{file}"))
    else:  # A copy of the repository's folder, or a folder of downloads.
        if not (folder := local_path(location)).is_dir():
            raise SourceError("`qc_lookup_url` is neither a URL nor a folder", Remedy.CHECK_STORE)
        place = str(folder / name / file if (folder / name).is_dir() else folder / file)
    try:
        return fetch_location(place, settings.timeout_seconds)
    except FetchError as error:
        if error.status != httpx.codes.NOT_FOUND:
            raise
        return None


def _read_rows(table: bytes, instruments: Collection[str]) -> Iterator[tuple[str, str, Limits]]:
    """Each row on one of these instruments, as its refDes, stream and limits."""
    text = io.StringIO(table.decode("utf-8-sig", "replace"), newline="")
    rows = csv.DictReader(text, restval="", skipinitialspace=True)
    try:
        if not {*(rows.fieldnames or ())} >= _COLUMNS:
            cause = "the reply is not a table of limits, with commas and OOI's header"
            raise SourceError(cause, Remedy.SEND_REPLY, table)
        for row in rows:
            refdes = "-".join(row[key].strip() for key in ("subsite", "node", "sensor"))
            if refdes in instruments:
                test = ast.literal_eval(row["qcConfig"])["qartod"]["gross_range_test"]
                name = str(ast.literal_eval(row["parameters"])["inp"])
                yield refdes, row["stream"].strip(), Limits.of(test["fail_span"], name)
    except (csv.Error, LookupError, RecursionError, SyntaxError, TypeError, ValueError):
        cause = f"line {rows.line_num} of its table cannot be read"
        raise SourceError(cause, Remedy.TELL_KEEPERS, table) from None
