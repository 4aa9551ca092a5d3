"""A window of a store's measurements as an xarray Dataset, without loading the whole time axis."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from kpibook.errors import UserError
from kpibook.sources.zarr import flags, metadata
from kpibook.sources.zarr.columns import Column
from kpibook.sources.zarr.metadata import Array
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import Origin, missing_chunk
from kpibook.sources.zarr.scan import require_read
from kpibook.sources.zarr.store import Survey
from kpibook.sources.zarr.tally import FlagReader, Tally, conclude
from kpibook.sources.zarr.timeaxis import Slab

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
    survey = Survey(objects, days)
    arrays, time = survey.arrays, survey.time
    if names is None:
        names = [parameter.name for parameter in metadata.find_parameters(arrays)]
    parameters = filter(None, (metadata.find_parameter(name, arrays) for name in names))
    flagged = {parameter.name: parameter for parameter in parameters}
    if unknown := set(names) - {*flagged, *arrays}:
        known = ", ".join(parameter.name for parameter in metadata.find_parameters(arrays))
        raise UserError(f"The store has no {min(unknown)}. It flags {known or 'none'}.")
    wanted = [arrays[name] for name in names if name in arrays and name != "time"]
    shown = [*wanted, *(parameter.main for parameter in flagged.values())]
    coordinates = _find_coordinates(shown, arrays)
    rows = _Rows(survey, 1 + sum(array.bins for array in shown))

    clock = {key: time.attributes[key] for key in ("units", "calendar") if key in time.attributes}
    is_decoded = rows.times.dtype.kind == "M"
    stored = {"time": xr.Variable("time", rows.times, {} if is_decoded else clock)}
    stored |= {array.name: _load(survey, array, rows) for array in [*wanted, *coordinates]}
    dataset: xr.Dataset = xr.decode_cf(xr.Dataset(stored), decode_coords=False)
    dataset = dataset.set_coords([array.name for array in coordinates])
    tally = Tally()
    for name, parameter in flagged.items():
        empty = np.zeros((0, *(parameter.main.shape or ())[1:]), np.uint8)
        digits = rows.gather(FlagReader(survey, parameter, tally).read, empty)
        dataset[f"{name}_flag"] = _name_axes(parameter.main, time), flags.as_numbers(digits)
    conclude(survey, {0: tally})
    if survey.lost:
        raise missing_chunk(min(survey.lost))
    return dataset.load()


class _Rows:
    """The rows that the scan would count, in the order of time. Each holds `width` values."""

    def __init__(self, survey: Survey, width: int) -> None:
        survey.measure_time()
        survey.locate_window()
        sizes: dict[int, int] = {}

        def read(number: int) -> list[tuple[Slab, np.ndarray]]:
            selection = survey.select_rows(number, time := Column(survey.objects, survey.time))
            sizes[number] = int(selection.records.sum())
            if sum(sizes.values()) * width > MAX_VALUES:
                raise UserError(
                    f"That is over {MAX_VALUES:,} values. Ask for fewer days or parameters."
                )
            return [
                (slab, time.read(slab.start, slab.stop)[slab.list_days() >= 0])
                for slab in selection.split(width)
            ]

        parts = [part for chunk in survey.map_window(read).values() for part in chunk]
        empty = np.zeros(0, Column(survey.objects, survey.time).dtype)
        times = np.concatenate([empty, *(times for _, times in parts)])
        self._slabs, self._order = [slab for slab, _ in parts], np.argsort(times, kind="stable")
        self.times = times[self._order]

    def gather(self, read: Callable[[Slab], np.ndarray], empty: np.ndarray) -> np.ndarray:
        """These rows of an array. `empty` is what the array gives for no rows."""
        parts = [read(slab)[slab.list_days() >= 0] for slab in self._slabs] or [empty]
        return np.concatenate(parts)[self._order].reshape(len(self._order), *empty.shape[1:])


def _find_coordinates(wanted: list[Array], arrays: Mapping[str, Array]) -> list[Array]:
    """The arrays' axes and the coordinates that they name. A torn one is left out."""
    time = metadata.find_time(arrays)
    names = [
        name
        for array in wanted
        for name in [*array.axes, *str(array.attributes.get("coordinates", "")).split()]
    ]
    named = [arrays[name] for name in dict.fromkeys(names) if name in arrays and name != "time"]
    return [
        array for array in named if not (array.follows(time) and metadata.find_misfit(array, time))
    ]


def _name_axes(array: Array, time: Array) -> list[str]:
    if array.axes:
        return ["time" if (axis,) == time.axes else axis for axis in array.axes]
    stem, axes = array.name.partition("_qartod_")[0], len(array.shape or ())
    return ["time", *(f"{stem}_bin{n or ''}" for n in range(axes - 1))][:axes]


def _load(survey: Survey, array: Array, rows: _Rows) -> xr.Variable:
    """An array's values as they are stored, with the attributes that tell xarray their meaning."""
    stored = array.open(survey.objects)
    if not array.follows(survey.time):
        values = array.join_letters(np.asarray(stored[...]))
    elif misfit := metadata.find_misfit(array, survey.time):
        raise misfit
    else:
        column = Column(survey.objects, array, as_stored=True)
        empty = np.zeros((0, *column.shape[1:]), column.dtype)
        values = rows.gather(lambda slab: column.read(slab.start, slab.stop), empty)
        # With no fill value to mark them, the rows of a missing chunk would read as zeros.
        if column.absent and stored.fill_value is None and values.dtype.kind in "iuf":
            raise missing_chunk(column.keys(min(column.absent))[0])
    attributes = array.encoding(stored.fill_value)
    attributes.pop("coordinates", None)
    return xr.Variable(_name_axes(array, survey.time), values, attributes)
