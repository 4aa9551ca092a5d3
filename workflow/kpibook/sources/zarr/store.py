"""Survey one zarr store: its layout, and where on its time axis a window lies."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from kpibook.files import digest
from kpibook.sources.faults import Remedy
from kpibook.sources.zarr.columns import Column
from kpibook.sources.zarr.metadata import Array, read_arrays
from kpibook.sources.zarr.objects import CHANGED, Objects
from kpibook.sources.zarr.origin import Origin, StoreError
from kpibook.sources.zarr.outline import Outline, list_days_between
from kpibook.sources.zarr.parameters import Parameter, find_parameters, find_time
from kpibook.sources.zarr.rebuilds import require_ends_as_declared
from kpibook.sources.zarr.timeaxis import Times, as_numbers, day_edges
from kpibook.weeks import DAY

_DAYS_AHEAD = 370
_SLAB_ROWS = 2**19

Outlines = Mapping[tuple[str, int], Outline]
"""By the identity of a time axis, and the number of a chunk."""


@dataclass
class Survey:
    """A store's layout, and the chunks of its time axis that may hold the window."""

    objects: Objects
    time: Array
    parameters: list[Parameter]
    length: int = 0
    rows: int = 1
    """In a chunk of the time axis."""
    days: Sequence[date] = ()
    edges_ahead: Times = field(default_factory=lambda: np.empty(0))
    """Each midnight from the window's first until a year after it, for the scans to come."""
    outlines: dict[int, Outline] = field(default_factory=dict)
    chunks: list[int] = field(default_factory=list)
    working_bytes: int = 0
    damage: set[str] = field(default_factory=set)
    lost: dict[str, set[int]] = field(default_factory=dict)
    """By the key of a chunk that is missing: the days of the window that it may have held."""
    unwritten: dict[str, set[int]] = field(default_factory=dict)
    """By parameter: the days that lie before the first chunk of a variable that was added late."""

    @property
    def edges(self) -> Times:
        return self.edges_ahead[: len(self.days) + 1]

    @property
    def identity(self) -> str:
        """Of the time axis. It stays the same as the axis grows."""
        layout = {key: it for key, it in self.time.document.items() if key != "shape"}
        return digest([self.objects.store, layout])[:16]

    def count_rows(self, number: int) -> int:
        return min(self.rows, self.length - number * self.rows)

    @property
    def time_chunks(self) -> int:
        return -(-self.length // self.rows)

    def list_chunks(self, first: float) -> list[int]:
        """The time chunks to read, if the window starts in the `first`.

        Records that come late are appended after newer ones, so any later chunk may hide some.
        """
        return [
            number
            for number, it in self.outlines.items()
            if it.may_hold(self.edges) or (number >= first and not it.is_whole)
        ]

    def find_neighbours(self, number: int) -> tuple[Outline | None, Outline | None]:
        """The nearest chunks before and after this one that have a known timestamp."""
        known = {n: it for n, it in self.outlines.items() if it.ends}
        before = max((it for it in known if it < number), default=-1)
        return known.get(before), known.get(min((it for it in known if it > number), default=-1))

    def read_times(self, number: int, objects: Objects) -> Times:
        [times] = self.stream_times(number, Column(objects, self.time), self.rows)
        return times

    def stream_times(self, number: int, time: Column, rows: int = _SLAB_ROWS) -> Iterator[Times]:
        """By default in slabs that fit the processor's cache."""
        stop = number * self.rows + self.count_rows(number)
        for start in range(number * self.rows, stop, rows):
            times = time.read(start, min(start + rows, stop))
            if time.absent:  # The survey has just seen it.
                raise StoreError(CHANGED)
            yield as_numbers(times)


def survey_store(
    origin: Origin, store: str, days: Sequence[date], known: Outlines | None = None
) -> Survey:
    survey = read_layout(Objects(origin, store), days)
    if survey.parameters:
        locate_window(survey, known)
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
        ahead = [days[0] + n * DAY for n in range(len(days) + _DAYS_AHEAD)]
        survey.days, survey.edges_ahead = days, day_edges(ahead, time.dtype, survey.time.attributes)
    except ValueError as error:
        raise survey.time.refuse(str(error)) from None


def locate_window(survey: Survey, known: Outlines | None = None) -> None:
    """Fill in the survey from the ends of every time chunk. A bisection would trust the order.

    A chunk is not probed again if it is as it was when one of the `known` outlines was made.
    """
    time, pacer = Column(survey.objects, survey.time), survey.objects.origin.pacer

    corrupt: dict[int, StoreError] = {}

    def probe(number: int) -> Outline | None:
        """None if the chunk is missing or corrupt."""
        column, rows = copy(time), survey.count_rows(number)
        column.absent = set()
        try:
            blocks = [as_numbers(times) for times in column.read_ends(number, rows)]
        except StoreError as error:
            if error.mend != Remedy.TELL_KEEPERS:
                raise
            corrupt[number] = error
            return None
        version = survey.objects.probed.get(time.keys(number)[0])
        return None if column.absent else Outline.of(blocks, rows, version)

    found = _recall(survey, time, known or {})
    rest = [it for it in range(survey.time_chunks) if it not in found]
    if time.is_blosc:
        probed = pacer.ask_all(probe, rest)
    else:
        with pacer.decoding(time.working_bytes):
            probed = list(map(probe, rest))
    found |= {number: it for number, it in zip(rest, probed, strict=True) if it}
    survey.outlines = found = dict(sorted(found.items()))
    reached = (number for number, it in found.items() if it.has_reached(survey.edges))
    first = min(reached, default=survey.time_chunks)
    survey.chunks = survey.list_chunks(first)
    for number in (it for it in rest if it not in found):
        days = list_days_between(*survey.find_neighbours(number), survey.edges)
        if number in corrupt and (days or number > first):
            raise corrupt[number]
        if days:
            survey.damage.add("missing_chunks")
            survey.lost[time.keys(number)[0]] = days
    if survey.length:
        last = found.get(survey.time_chunks - 1)
        require_ends_as_declared(
            survey.objects, survey.time, time.dtype, last.ends if last else None
        )


def _recall(survey: Survey, time: Column, known: Outlines) -> dict[int, Outline]:
    identity = survey.identity
    own = {
        number: it
        for number in range(survey.time_chunks)
        if (it := known.get((identity, number))) and it.rows == survey.count_rows(number)
    }
    versions = survey.objects.list_versions(time.name, [time.keys(it)[0] for it in own])
    return {n: it for (n, it), now in zip(own.items(), versions, strict=True) if it.version == now}
