"""Stream a window's values with their flags, a part of a day at a time, so memory stays flat."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpibook.model.metrics import GROSS_RANGE
from kpibook.sources.faults import Remedy
from kpibook.sources.zarr import flags
from kpibook.sources.zarr.columns import ENCODING_KEYS, Column, decode_as_xarray
from kpibook.sources.zarr.metadata import Array, read_arrays
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import StoreError
from kpibook.sources.zarr.parameters import Parameter, find_parameters, find_time
from kpibook.sources.zarr.rebuilds import confirm_store
from kpibook.sources.zarr.slabs import split_slabs
from kpibook.sources.zarr.store import Survey, locate_window, measure_time
from kpibook.sources.zarr.timeaxis import Selection, Times, list_repeats, select_rows


@dataclass(frozen=True)
class DayPart:
    """Some records of one parameter and one day. `values` and `flags` are rows of bins."""

    parameter: str
    day: int
    """Counted from the window's first."""
    times: NDArray[np.float64]
    """In days since the window began."""
    values: NDArray[np.float64]
    flags: NDArray[np.uint8]


def read_flags(
    parameter: Parameter, main: Column, read: Callable[[Array], NDArray[Any]]
) -> NDArray[np.uint8]:
    """The flag that C2 uses, as a number. 0 is no flag. `read` gives an array's wanted rows."""
    if parameter.executed is None:
        digits = flags.result_digits(read(parameter.main))
    else:
        executed = flags.executed_digits(read(parameter.executed), len(parameter.tests))
        digits = executed[parameter.tests.index(GROSS_RANGE)]
        if flags.find_doubt(flags.count_flags(digits), main.has_one_letter).any():
            if parameter.results_fault:
                raise parameter.results_fault
            if parameter.results:
                aggregate = flags.result_digits(read(parameter.results))
                digits = flags.choose_flags(digits, aggregate, main.has_one_letter)
    return np.where(flags.is_flag(digits), digits - np.uint8(ord("0")), 0)


class Values:
    """The measurements behind a store's flags."""

    def __init__(self, objects: Objects, days: Sequence[date]) -> None:
        self._arrays, self._days = read_arrays(objects), days
        self.parameters = {it.name: it for it in find_parameters(self._arrays)}
        self._survey = Survey(objects, find_time(self._arrays), [])

    def find(self, name: str) -> Array | None:
        """A parameter's values, if the store has one for each of its flags."""
        array = self._arrays.get(name)
        return array if array and array.shape == self.parameters[name].main.shape else None

    def stream(self, names: Sequence[str]) -> Iterator[DayPart]:
        """Each timestamp comes once, by its last copy, as in the scan."""
        survey = self._survey
        measure_time(survey, self._days)
        locate_window(survey)
        spans: dict[int, tuple[float, float]] = {}
        for number in survey.chunks if survey.chunks[1:] else ():
            chosen = select_rows(survey.read_times(number, survey.objects), survey.edges, None)
            spans |= {number: chosen.span} if chosen.records.any() else {}
        for number in survey.chunks:
            times, later = survey.read_times(number, survey.objects), list_repeats(spans, number)
            others = (survey.read_times(it, survey.objects) for it in later) if later else None
            chosen = select_rows(times, survey.edges, others)
            for name in names:
                yield from self._stream_chunk(self.parameters[name], chosen, number, times)
        confirm_store(survey.objects)

    def _stream_chunk(
        self, parameter: Parameter, chosen: Selection, number: int, times: Times
    ) -> Iterator[DayPart]:
        survey, array, offset = (
            self._survey,
            self._arrays[parameter.name],
            number * self._survey.rows,
        )
        stored = Column(survey.objects, array, as_stored=True)
        columns = cache(lambda name: Column(survey.objects, self._arrays[name]))
        midnight, length = survey.edges[0], survey.edges[1] - survey.edges[0]
        slabs = split_slabs(chosen, parameter.bins)
        for slab in (it for whole in slabs for it in whole.split_days()):
            start, stop = slab.start, slab.stop
            rows = offset + start, offset + stop

            def read(array: Array, rows: tuple[int, int] = rows) -> NDArray[Any]:
                return columns(array.name).read(*rows)

            found = read_flags(parameter, columns(parameter.main.name), read)
            values = _decode(array, stored, stored.read(*rows))
            if lost := [it for it in stored.absent if found.any() and it >= rows[0] // stored.rows]:
                raise StoreError(f"chunk {stored.keys(lost[0])[0]} is missing", Remedy.TELL_KEEPERS)
            parts = [(times[start:stop] - midnight) / length]
            parts += [it.reshape(stop - start, -1) for it in (values, found)]
            for day, own in slab.select_days():
                yield DayPart(parameter.name, day, *(it[own] for it in parts))


def _decode(array: Array, column: Column, stored: NDArray[Any]) -> NDArray[np.float64]:
    """As xarray would give them, so a declared fill value is NaN."""
    attributes = array.encoding(column.array.fill_value)
    # A fill of NaN changes nothing, so it is not worth xarray's time.
    encoding = {
        key: it for key in ENCODING_KEYS if np.any((it := attributes.get(key, np.nan)) == it)
    }
    stored = decode_as_xarray(stored, encoding) if encoding else stored
    return stored.astype(np.float64, copy=False)
