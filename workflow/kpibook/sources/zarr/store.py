"""Survey one zarr store: its layout, and where on its time axis a window lies."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from kpibook.sources.zarr.columns import Column
from kpibook.sources.zarr.metadata import Array, read_arrays
from kpibook.sources.zarr.objects import CHANGED, Objects
from kpibook.sources.zarr.origin import Origin, StoreError
from kpibook.sources.zarr.parameters import Parameter, find_parameters, find_time
from kpibook.sources.zarr.timeaxis import (
    Times,
    as_numbers,
    day_edges,
    days_between,
    find_damage,
    may_hold_window,
)

_PROBES_AT_ONCE = 4


@dataclass
class Survey:
    """A store's layout, and the chunks of its time axis that may hold the window."""

    objects: Objects
    time: Array
    parameters: list[Parameter]
    length: int = 0
    rows: int = 1
    """In a chunk of the time axis."""
    edges: Times = field(default_factory=lambda: np.empty(0))
    chunks: list[int] = field(default_factory=list)
    working_bytes: int = 0
    damage: set[str] = field(default_factory=set)
    lost: dict[str, set[int]] = field(default_factory=dict)
    """By the key of a chunk that is missing: the days of the window that it may have held."""
    unwritten: dict[str, set[int]] = field(default_factory=dict)
    """By parameter: the days that lie before the first chunk of a variable that was added late."""

    @property
    def time_chunks(self) -> int:
        return -(-self.length // self.rows)

    def read_times(self, number: int, objects: Objects) -> Times:
        time = Column(objects, self.time)
        times = time.read(number * self.rows, min((number + 1) * self.rows, self.length))
        if time.absent:  # The survey has just seen it.
            raise StoreError(CHANGED)
        return as_numbers(times)


def survey_store(origin: Origin, store: str, days: Sequence[date]) -> Survey:
    survey = read_layout(Objects(origin, store), days)
    if survey.parameters:
        locate_window(survey)
    return survey


def read_layout(objects: Objects, days: Sequence[date]) -> Survey:
    """All that the metadata alone can tell, which includes most reasons for refusing a store."""
    arrays = read_arrays(objects)
    survey = Survey(objects, find_time(arrays), [])
    for parameter in find_parameters(arrays):
        needs = [Column(objects, parameter.main).working_bytes]
        if parameter.executed and parameter.results:
            try:
                needs.append(Column(objects, parameter.results).working_bytes)
            except StoreError as error:
                parameter = replace(parameter, results=None, results_fault=error)
        survey.parameters.append(parameter)
        survey.working_bytes = max(survey.working_bytes, *needs)
        survey.damage |= {"torn"} if parameter.is_torn else set()
    if survey.parameters:
        measure_time(survey, days)
    return survey


def measure_time(survey: Survey, days: Sequence[date]) -> None:
    time = Column(survey.objects, survey.time)
    survey.length, survey.rows = time.shape[0], time.rows
    survey.working_bytes = max(survey.working_bytes, time.working_bytes)
    try:
        survey.edges = day_edges(days, time.dtype, survey.time.attributes)
    except ValueError as error:
        raise survey.time.refuse(str(error)) from None


def locate_window(survey: Survey) -> None:
    """Fill in the survey from the ends of every time chunk. A bisection would trust the order."""

    def probe(number: int) -> tuple[bool, Times | None]:
        """Whether to read the chunk, and its first and last few timestamps unless it is missing."""
        column = Column(survey.objects, survey.time)
        length = min(survey.rows, survey.length - number * survey.rows)
        ends = [as_numbers(times) for times in column.read_ends(number, length)]
        if column.absent:
            return False, None
        survey.damage.update(*map(find_damage, ends))
        outer = np.concatenate([ends[0][:1], ends[-1][-min(length - 1, 64) :]])[:length]
        return may_hold_window(ends, length, survey.edges), outer

    time = Column(survey.objects, survey.time)
    with ThreadPoolExecutor(_PROBES_AT_ONCE if time.is_blosc else 1) as pool:
        probes = list(pool.map(probe, range(survey.time_chunks)))
    survey.chunks = [number for number, (is_wanted, _) in enumerate(probes) if is_wanted]
    found = {number: outer for number, (_, outer) in enumerate(probes) if outer is not None}
    if found:
        survey.damage |= find_damage(np.concatenate(list(found.values())))
    for number in sorted(set(range(len(probes))) - found.keys()):
        before = found.get(max((it for it in found if it < number), default=-1))
        after = found.get(min((it for it in found if it > number), default=-1))
        survey.damage.add("missing_chunks")
        if days := days_between(before, after, survey.edges):
            survey.lost[time.keys(number)[0]] = days
