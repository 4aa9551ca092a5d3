"""A window of a store's measurements as an xarray Dataset, without loading the whole time axis."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
import xarray as xr

from kpibook.errors import UserError
from kpibook.metrics import GROSS_RANGE
from kpibook.sources import flags
from kpibook.sources.objects import Objects, Origin, StoreError
from kpibook.sources.store import Parameter, Survey, find_parameters, locate_window, open_arrays
from kpibook.sources.timeaxis import parse_units

MAX_VALUES = 50_000_000


def read_measurements(
    origin: Origin, store: str, start: date, end: date, names: Sequence[str] | None = None
) -> xr.Dataset:
    """The days `start` to `end` of the flagged parameters, each with `<name>_flag` as scored."""
    try:
        return _read(Objects(origin, store), start, end, names)
    except StoreError as error:
        raise UserError(f"The store {store} could not be read: {error}.") from None


def _read(objects: Objects, start: date, end: date, names: Sequence[str] | None) -> xr.Dataset:
    arrays = open_arrays(objects)
    flagged = {p.name: p for p in find_parameters(arrays) if GROSS_RANGE in p.counted_tests}
    wanted = list(flagged if names is None else names)
    if unknown := set(wanted) - {*flagged, *arrays}:
        raise UserError(
            f"The store has no {min(unknown)}. It flags {', '.join(flagged) or 'none'}."
        )
    pairs = [(p.executed, p.results) for name, p in flagged.items() if name in wanted]
    used = ["time", *wanted, *(name for pair in pairs for name in pair)]
    survey = Survey(objects, {name: arrays[name] for name in used if name in arrays}, [])
    time = survey.column("time", objects)
    days = [day.date() for day in pd.date_range(start, end)]
    if not days:
        raise UserError(f"The end, {end}, is before the start, {start}.")
    locate_window(survey, days)

    rows, times = [np.empty(0, np.int64)], [survey.edges[:0]]
    width = sum(survey.column(name, objects).bins for name in survey.metadata)
    for number in survey.chunks:
        chunk = survey.read_times(number, objects)
        inside = np.flatnonzero((chunk >= survey.edges[0]) & (chunk < survey.edges[-1]))
        rows.append(inside + number * time.rows)
        times.append(chunk[inside])
        if sum(map(len, rows)) * width > MAX_VALUES:
            raise UserError(
                f"That is over {MAX_VALUES:,} values. Ask for fewer days or parameters."
            )
    # Reversed, so that the first of each timestamp that `unique` finds is the last one stored.
    ticks, places = np.unique(np.concatenate(times)[::-1], return_index=True)
    kept = np.concatenate(rows)[::-1][places]

    tick = parse_units(time.dtype, time.metadata.attributes)[1]
    stamps = pd.Timestamp(start) + pd.to_timedelta((ticks - survey.edges[0]) * tick, unit="ns")
    dataset = xr.Dataset(coords={"time": stamps})
    for name in wanted:
        if name in arrays:
            attrs = {k: v for k, v in arrays[name].attributes.items() if not k.startswith("_")}
            values = _gather(survey, name, kept)
            if values.dtype.kind == "f" and arrays[name].fill_value is not None:
                values = np.where(values == arrays[name].fill_value, np.nan, values)
            dataset[name] = _axes(name, values), values, attrs
        if name in flagged:
            scored = _scored_flags(survey, flagged[name], kept)
            dataset[f"{name}_flag"] = _axes(name, scored), scored
    return dataset


def _axes(name: str, values: np.ndarray) -> list[str]:
    return ["time", *(f"{name}_bin{n or ''}" for n in range(values.ndim - 1))]


def _gather(survey: Survey, name: str, rows: np.ndarray) -> np.ndarray:
    """Any rows of an array, reading one short stretch at a time."""
    column = survey.column(name, survey.objects)
    if not len(rows):
        return np.zeros((0, *column.shape[1:]), np.uint8)
    order = np.argsort(rows)
    stretches = rows[order] // max(2**20 // column.bins, 1)
    groups = np.split(rows[order], np.flatnonzero(np.diff(stretches)) + 1)
    parts = [column.read(int(g[0]), int(g[-1]) + 1)[g - g[0]] for g in groups]
    return np.concatenate(parts)[np.argsort(order)]


def _scored_flags(survey: Survey, parameter: Parameter, rows: np.ndarray) -> np.ndarray:
    """The flag that C2 uses, as a number. 0 is no flag."""
    shape = (len(rows), *survey.metadata[parameter.executed or str(parameter.results)].shape[1:])
    digits = np.zeros(shape, np.uint8)
    if parameter.executed and len(rows):
        executed = flags.executed_digits(
            _gather(survey, parameter.executed, rows), len(parameter.tests)
        )
        digits = executed[parameter.tests.index(GROSS_RANGE)]
    if parameter.results:
        aggregate = flags.result_digits(_gather(survey, parameter.results, rows))
        digits = flags.choose_flags(digits, aggregate, parameter.one_letter)
    return np.where(flags.is_flag(digits), digits - np.uint8(ord("0")), 0)
