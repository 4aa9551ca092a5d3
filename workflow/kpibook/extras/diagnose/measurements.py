"""A window of a store's measurements as an xarray Dataset, without loading the whole time axis."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from kpibook.errors import UserError
from kpibook.extras.diagnose.values import read_flags
from kpibook.sources.faults import Remedy
from kpibook.sources.zarr.columns import Column
from kpibook.sources.zarr.metadata import Array, read_arrays
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import Origin, StoreError
from kpibook.sources.zarr.parameters import (
    Parameter,
    find_misfit,
    find_parameter,
    find_parameters,
    find_time,
)
from kpibook.sources.zarr.rebuilds import confirm_store
from kpibook.sources.zarr.scan import require_read
from kpibook.sources.zarr.store import Survey, locate_window, measure_time

MAX_VALUES = 50_000_000


def read_measurements(
    origin: Origin, store: str, start: date, end: date, names: Sequence[str] | None = None
) -> xr.Dataset:
    """The days `start` to `end` of the flagged parameters, each with `<name>_flag` as scored."""
    days = [day.date() for day in pd.date_range(start, end)]
    if not days:
        raise UserError(f"The end, {end}, is before the start, {start}.")
    return require_read(store, partial(_read, Objects(origin, store), days, names))


def _read(objects: Objects, days: list[date], names: Sequence[str] | None) -> xr.Dataset:
    arrays = read_arrays(objects)
    if names is None:
        parameters = find_parameters(arrays)
    else:
        parameters = [found for name in names if (found := find_parameter(name, arrays))]
    flagged = [parameter.name for parameter in parameters]
    if unknown := set(names or ()) - {*flagged, *arrays}:
        known = ", ".join(parameter.name for parameter in find_parameters(arrays)) or "none"
        raise UserError(f"The store has no {min(unknown)}. It flags {known}.")
    survey = Survey(objects, find_time(arrays), parameters)
    wanted = [arrays[name] for name in (flagged if names is None else names) if name in arrays]
    coordinates = _find_coordinates([*wanted, *(it.main for it in parameters)], arrays)
    wanted = [it for it in wanted if it.name != "time"]
    width = sum(np.prod((it.shape or ())[1:]) for it in wanted) + sum(it.bins for it in parameters)
    rows, ticks = _find_rows(survey, days, int(width) + 1)

    clock = {k: v for k, v in survey.time.attributes.items() if k in ("units", "calendar")}
    stored = {"time": xr.Variable("time", ticks, clock if ticks.dtype.kind != "M" else {})}
    stored |= {array.name: _load(survey, array, rows) for array in [*wanted, *coordinates]}
    dataset: xr.Dataset = xr.decode_cf(xr.Dataset(stored), decode_coords=False)
    dataset = dataset.set_coords([array.name for array in coordinates])
    for parameter in parameters:
        axes = _name_axes(parameter.main, survey.time)
        dataset[f"{parameter.name}_flag"] = axes, _scored_flags(survey, parameter, rows)
    confirm_store(objects)
    return dataset.load()


def _find_coordinates(wanted: list[Array], arrays: Mapping[str, Array]) -> list[Array]:
    """Those of the arrays' axes, and those that they name. One that is torn is left out."""
    time = find_time(arrays)
    names = [
        name
        for array in wanted
        for name in [*array.axes, *str(array.attributes.get("coordinates", "")).split()]
    ]
    found = [arrays[name] for name in dict.fromkeys(names) if name in arrays and name != "time"]
    return [it for it in found if not (it.follows(time) and find_misfit(it, time))]


def _find_rows(survey: Survey, days: list[date], width: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that hold the days, in the order of time, and their timestamps."""
    measure_time(survey, days)
    locate_window(survey)
    if survey.lost:
        raise StoreError(f"chunk {min(survey.lost)} is missing", Remedy.TELL_KEEPERS)
    rows, times = [np.empty(0, np.int64)], [survey.edges[:0]]
    for number in survey.chunks:
        chunk = survey.read_times(number, survey.objects)
        inside = np.flatnonzero((chunk >= survey.edges[0]) & (chunk < survey.edges[-1]))
        rows.append(inside + number * survey.rows)
        times.append(chunk[inside])
        if sum(map(len, rows)) * width > MAX_VALUES:
            raise UserError(
                f"That is over {MAX_VALUES:,} values. Ask for fewer days or parameters."
            )
    # Reversed, so that the first of each timestamp that `unique` finds is the last one stored.
    ticks, places = np.unique(np.concatenate(times)[::-1], return_index=True)
    dtype = Column(survey.objects, survey.time).dtype
    return np.concatenate(rows)[::-1][places], ticks.astype(dtype)


def _name_axes(array: Array, time: Array) -> list[str]:
    if array.axes:
        return ["time" if (axis,) == time.axes else axis for axis in array.axes]
    stem, axes = array.name.partition("_qartod_")[0], len(array.shape or ())
    return ["time", *(f"{stem}_bin{n or ''}" for n in range(axes - 1))][:axes]


def _load(survey: Survey, array: Array, rows: np.ndarray) -> xr.Variable:
    """An array's values as they are stored, with the attributes that tell xarray their meaning."""
    stored = array.open(survey.objects)
    if not array.follows(survey.time):
        values = array.join_letters(np.asarray(stored[...]))
    elif misfit := find_misfit(array, survey.time):
        raise misfit
    else:
        column = Column(survey.objects, array, as_stored=True)
        values = _gather(column, rows)
        # With no fill value to mark them, the rows of a missing chunk would read as zeros.
        if stored.fill_value is None and values.dtype.kind in "iuf":
            _require_present(column, 0)
    attributes = array.encoding(stored.fill_value)
    attributes.pop("coordinates", None)
    return xr.Variable(_name_axes(array, survey.time), values, attributes)


def _gather(column: Column, rows: np.ndarray) -> np.ndarray:
    """Any rows of an array, reading one short stretch at a time."""
    if not len(rows):
        return np.zeros((0, *column.shape[1:]), column.dtype)
    order = np.argsort(rows)
    stretches = rows[order] // max(2**20 // max(column.bins, 1), 1)
    groups = np.split(rows[order], np.flatnonzero(np.diff(stretches)) + 1)
    parts = [column.read(int(g[0]), int(g[-1]) + 1)[g - g[0]] for g in groups]
    return np.concatenate(parts)[np.argsort(order)]


def _require_present(column: Column, first: int) -> None:
    if lost := [number for number in column.absent if number >= first]:
        raise StoreError(f"chunk {column.keys(min(lost))[0]} is missing", Remedy.TELL_KEEPERS)


def _scored_flags(survey: Survey, parameter: Parameter, rows: np.ndarray) -> np.ndarray:
    def read(array: Array) -> np.ndarray:
        column = Column(survey.objects, array)
        values = _gather(column, rows)
        if column.absent:
            _require_present(column, column.count_unwritten(survey.rows))
        return values

    if not len(rows):
        return np.zeros((0, *(parameter.main.shape or ())[1:]), np.uint8)
    return read_flags(parameter, Column(survey.objects, parameter.main), read)
