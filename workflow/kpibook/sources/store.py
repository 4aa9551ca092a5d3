"""The two tasks that read one zarr store: survey it, and count the flags of one time chunk."""

import re
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.errors import GroupNotFoundError

from kpibook.metrics import GROSS_RANGE
from kpibook.sources import flags
from kpibook.sources.columns import MAX_CHUNK_BYTES, Column
from kpibook.sources.objects import Objects, Origin, StoreError, ZarrView
from kpibook.sources.timeaxis import (
    Selection,
    Times,
    as_numbers,
    day_edges,
    find_damage,
    may_hold_window,
    select_rows,
)
from kpibook.weeks import Window

_VARIABLE = re.compile(r"(.+)_qartod_(executed|results)")
_SLAB_ITEMS = 2**19
_PROBES_AT_ONCE = 4

warnings.filterwarnings("ignore", "Object at .* is not recognized as a component of a Zarr")


@dataclass(frozen=True)
class Parameter:
    name: str
    tests: tuple[str, ...]
    """In the order of their digits. Empty if the store does not say."""
    executed: str | None
    results: str | None
    bins: int
    one_letter: bool

    @property
    def counted_tests(self) -> tuple[str, ...]:
        """With no list of tests, the aggregate flag stands for gross range."""
        if self.executed:
            return self.tests
        return (GROSS_RANGE,) if GROSS_RANGE in (self.tests or [GROSS_RANGE]) else ()


@dataclass
class Survey:
    """A store's layout, and the chunks of its time axis that may hold the window."""

    objects: Objects
    metadata: dict[str, Any]
    parameters: list[Parameter]
    length: int = 0
    edges: Times = field(default_factory=lambda: np.empty(0))
    chunks: list[int] = field(default_factory=list)
    working_bytes: int = 0
    damage: set[str] = field(default_factory=set)

    @property
    def has_gross_range(self) -> bool:
        return any(GROSS_RANGE in parameter.counted_tests for parameter in self.parameters)

    def column(self, name: str, objects: Objects) -> Column:
        return Column(objects, name, self.metadata[name])

    def read_times(self, number: int, objects: Objects) -> Times:
        time = self.column("time", objects)
        times = time.read(number * time.rows, min((number + 1) * time.rows, self.length))
        return as_numbers(times) if time.has_chunk(number) else np.full(len(times), np.nan)


@dataclass
class Tally:
    """What one time chunk holds of the window, day by day."""

    objects: Objects
    span: tuple[float, float]
    records: NDArray[np.int64]
    repeated: NDArray[np.int64]
    damage: set[str]
    counts: dict[tuple[str, str], NDArray[np.int64]] = field(default_factory=dict)
    """By parameter and test: a row for each day, of each flag class and then `from_results`."""


def open_arrays(objects: Objects) -> dict[str, Any]:
    """The metadata of every array in a store."""
    try:
        group = zarr.open_group(ZarrView(objects), mode="r")
        return {name: array.metadata for name, array in group.arrays()}
    except (GroupNotFoundError, FileNotFoundError):
        raise StoreError("the store does not exist") from None
    except StoreError:
        raise
    except Exception as error:  # zarr has no one exception for metadata that it cannot parse.
        raise StoreError("the store's metadata are corrupt") from error


def survey_store(origin: Origin, store: str, window: Window) -> Survey:
    objects = Objects(origin, store)
    arrays = open_arrays(objects)
    parameters = find_parameters(arrays)
    used = [name for p in parameters for name in (p.executed, p.results) if name]
    if "time" not in arrays or len(arrays["time"].shape) != 1:
        raise StoreError("the store has no time axis")
    survey = Survey(objects, {name: arrays[name] for name in ["time", *used]}, parameters)
    if survey.has_gross_range:
        locate_window(survey, window.days)
    return survey


def locate_window(survey: Survey, days: Sequence[date]) -> None:
    """Fill in the survey from the ends of every time chunk. A bisection would trust the order."""
    columns = [survey.column(name, survey.objects) for name in survey.metadata]
    time, lengths = columns[0], {column.shape[0] for column in columns}
    survey.length = min(lengths)
    survey.damage |= {"torn"} if len(lengths) > 1 else set()
    survey.edges = day_edges(days, time.dtype, time.metadata.attributes)
    survey.working_bytes = max(time.rows * 8, *(column.working_bytes for column in columns))
    if survey.working_bytes > MAX_CHUNK_BYTES:
        raise StoreError(f"a chunk needs more than the limit of {MAX_CHUNK_BYTES >> 30} GiB")

    def probe(number: int) -> tuple[bool, Times]:
        column = survey.column("time", survey.objects)
        length = min(time.rows, survey.length - number * time.rows)
        ends = [as_numbers(times) for times in column.read_ends(number, length)]
        if column.missing_chunks:
            survey.damage.add("missing_chunks")
            return False, survey.edges[:0]
        survey.damage.update(*map(find_damage, ends))
        outer = np.array([ends[0][0], ends[-1][-1]])[: min(length, 2)]
        return may_hold_window(ends, length, survey.edges), outer

    with ThreadPoolExecutor(_PROBES_AT_ONCE if time.is_blosc else 1) as pool:
        probes = list(pool.map(probe, range(-(-survey.length // time.rows))))
    survey.chunks = [number for number, (wanted, _) in enumerate(probes) if wanted]
    if any(len(outer) for _, outer in probes):
        survey.damage |= find_damage(np.concatenate([outer for _, outer in probes]))


def find_parameters(arrays: dict[str, Any]) -> list[Parameter]:
    parameters = []
    for name in sorted({match[1] for key in arrays if (match := _VARIABLE.fullmatch(key))}):
        names = [f"{name}_qartod_executed", f"{name}_qartod_results"]
        found = {key: arrays[key] for key in names if key in arrays and arrays[key].shape}
        if len({metadata.shape[1:] for metadata in found.values()}) > 1:
            raise StoreError(f"the two flag variables of {name} differ in their bins")
        for key, metadata in found.items():
            axes = getattr(metadata, "dimension_names", None)
            if (axes or metadata.attributes.get("_ARRAY_DIMENSIONS") or ["time"])[0] != "time":
                raise StoreError(f"the first axis of {key} is not time")
        listed = next(
            filter(None, (m.attributes.get("tests_executed") for m in found.values())), ""
        )
        words = (
            listed
            if isinstance(listed, list | tuple)
            else re.split(r"[,;]|(?<=_test)\s+(?=\w)", str(listed))
        )
        tests = tuple(map(_test_name, words)) if listed else ()
        executed = names[0] if names[0] in found and tests else None
        results = names[1] if names[1] in found else None
        if found and not (executed or results):
            raise StoreError(f"{names[0]} does not say which tests its digits are for")
        if found:
            first = next(iter(found.values()))
            one_letter = bool(executed) and first.dtype.to_native_dtype().str[1:] in ("U1", "S1")
            bins = int(np.prod(first.shape[1:]))
            parameters.append(Parameter(name, tests, executed, results, bins, one_letter))
    return parameters


def _test_name(word: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", word.lower())).removesuffix("_test") + "_test"


def tally_chunk(survey: Survey, number: int, later: Sequence[int] = ()) -> Tally:
    """Count one time chunk's flags, leaving out timestamps that the `later` chunks store again."""
    objects = Objects(survey.objects.origin, survey.objects.store)
    others = (survey.read_times(other, objects) for other in later) if later else None
    chosen = select_rows(survey.read_times(number, objects), survey.edges, others)
    tally = Tally(objects, chosen.span, chosen.records, chosen.repeated, chosen.damage)
    offset = number * survey.column("time", objects).rows
    for parameter in survey.parameters:
        if chosen.start < chosen.stop and parameter.counted_tests and parameter.bins:
            _count_parameter(survey, parameter, chosen, offset, tally)
    return tally


def _count_parameter(
    survey: Survey, parameter: Parameter, chosen: Selection, offset: int, tally: Tally
) -> None:
    executed, results = (
        survey.column(name, tally.objects) if name else None
        for name in (parameter.executed, parameter.results)
    )
    tests, length = parameter.counted_tests, len(chosen.records)
    counts = np.zeros((len(tests), length, flags.CLASSES + 1), np.int64)
    for start, stop, day in _slabs(chosen, max(_SLAB_ITEMS // parameter.bins, 1)):
        rows = offset + start, offset + stop
        digits = (
            flags.executed_digits(executed.read(*rows), len(tests))
            if executed
            else [np.zeros((stop - start, parameter.bins), np.uint8)]
        )
        for test, own, total in zip(tests, digits, counts, strict=True):
            counted = _count(own, day, length)
            in_doubt = counted[..., -1].any() or (parameter.one_letter and counted[..., 1].any())
            if test == GROSS_RANGE and results and in_doubt:
                aggregate = flags.result_digits(results.read(*rows)).reshape(own.shape)
                mended = _count(
                    flags.choose_flags(own, aggregate, parameter.one_letter), day, length
                )
                supplied = _count(np.where(flags.is_flag(own), 0, aggregate), day, length)
                total[_place(day), -1] += supplied[..., :-1].sum(axis=-1)
                counted = mended
            total[_place(day), :-1] += counted
    for test, total in zip(tests, counts, strict=True):
        tally.counts[parameter.name, test] = total
        # A 2-D variable is padded with NaN on purpose.
        unflagged = parameter.bins == 1 and total[:, -2].any()
        if test == GROSS_RANGE and (unflagged or (executed and total[:, -1].any())):
            tally.damage.add("junk_flags")
    if any(column and column.missing_chunks for column in (executed, results)):
        tally.damage.add("missing_chunks")


def _slabs(chosen: Selection, rows: int) -> Iterator[tuple[int, int, int | NDArray[np.int16]]]:
    """Stretches of rows that fit the processor's cache, with their one day or each row's day."""
    if chosen.days is not None:
        for start in range(0, len(chosen.days), rows):
            days = chosen.days[start : start + rows]
            if (last := int(days.max())) >= 0:
                first = chosen.start + start
                yield first, first + len(days), last if days.min() == last else days
    elif chosen.bounds is not None:
        bounds = chosen.bounds.tolist()
        for day in np.flatnonzero(chosen.records).tolist():
            for start in range(bounds[day], bounds[day + 1], rows):
                yield start, min(start + rows, bounds[day + 1]), day


def _count(digits: flags.Digits, day: int | NDArray[np.int16], length: int) -> NDArray[np.int64]:
    if isinstance(day, int):
        return np.array(flags.count_flags(digits))
    return flags.count_flags_by_day(digits, day, length)


def _place(day: int | NDArray[np.int16]) -> int | slice:
    return day if isinstance(day, int) else slice(None)
