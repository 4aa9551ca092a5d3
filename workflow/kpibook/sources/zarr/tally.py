"""Count the flags of one time chunk, and tell chunks that were lost from those never written."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpibook.model.metrics import GROSS_RANGE
from kpibook.sources.zarr import flags
from kpibook.sources.zarr.columns import Column
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.outline import Outline
from kpibook.sources.zarr.parameters import Parameter
from kpibook.sources.zarr.rebuilds import confirm_store
from kpibook.sources.zarr.skim import skim_bounds
from kpibook.sources.zarr.slabs import Slab, split_slabs
from kpibook.sources.zarr.store import Survey
from kpibook.sources.zarr.timeaxis import (
    Selection,
    Times,
    as_numbers,
    find_bounds,
    has_unknown_within,
    select_rows,
    select_sorted,
)

_FAIL = flags.FLAGS.index(4)


@dataclass
class Tally:
    """What one time chunk holds of the window, day by day."""

    objects: Objects
    outline: Outline
    span: tuple[float, float]
    records: NDArray[np.int64]
    repeated: NDArray[np.int64]
    damage: set[str]
    counts: dict[tuple[str, str], NDArray[np.int64]] = field(default_factory=dict)
    """By parameter and test: a row for each day, of each flag class and then `from_results`."""
    absent: dict[tuple[str, int], set[int]] = field(default_factory=lambda: defaultdict(set))
    """By array and chunk: the days that needed a chunk which is not there."""
    junk: set[str] = field(default_factory=set)
    """The arrays that had something else in the place of a flag."""


def tally_chunk(survey: Survey, number: int, later: Sequence[int] = ()) -> Tally:
    """Count one time chunk's flags, leaving out timestamps that the `later` chunks store again."""
    objects = Objects(survey.objects.origin, survey.objects.store)
    chosen, outline = _choose_rows(survey, number, later, objects)
    tally = Tally(objects, outline, chosen.span, chosen.records, chosen.repeated, chosen.damage)
    offset = number * survey.rows

    def count(parameter: Parameter) -> None:
        main = Column(objects, parameter.main)
        main.fetch_ahead(offset + chosen.start, offset + chosen.stop)
        with objects.origin.pacer.decoding(survey.working_bytes):
            _count_parameter(parameter, main, chosen, offset, tally)
            del main  # It holds a chunk.

    with ThreadPoolExecutor(objects.origin.threads) as pool:
        list(
            pool.map(
                count, (it for it in survey.parameters if it.bins and chosen.start < chosen.stop)
            )
        )
    return tally


def _choose_rows(
    survey: Survey, number: int, later: Sequence[int], objects: Objects
) -> tuple[Selection, Outline]:
    """With the chunk's outline, to which its days are added if it is sound and had to be read."""
    outline, edges, pacer = survey.outlines[number], survey.edges, objects.origin.pacer
    time = Column(objects, survey.time)
    key, bounds = time.keys(number)[0], None if later else outline.recall_bounds(survey.days)
    if bounds is None and not later:
        with pacer.time_chunks:
            skimmed = skim_bounds(survey, number, objects)
        if skimmed is not None:
            bounds, outline = skimmed[: len(edges)], outline.with_days(survey.days[0], skimmed)
    if bounds is not None and outline.ends:
        objects.note({key: outline.version})
        return select_sorted(bounds, _clip(outline.ends, edges)), outline
    with pacer.time_chunks:
        time.fetch_ahead(number * survey.rows, number * survey.rows + 1)
        with pacer.decoding(survey.working_bytes):
            slabs = survey.stream_times(number, time)
            if not later and (bounds := find_bounds(slabs, survey.edges_ahead)) is not None:
                ends = [time.read(it, it + 1) for it in _list_end_rows(survey, number)]
                chosen = select_sorted(
                    bounds[: len(edges)], _clip(as_numbers(np.hstack(ends)).tolist(), edges)
                )
                is_same = objects.versions.get(key) == outline.version
                return chosen, outline.with_days(survey.days[0], bounds) if is_same else outline
            [times] = survey.stream_times(number, time, survey.rows)
            others = (survey.read_times(other, objects) for other in later) if later else None
            chosen = select_rows(times, edges, others)
            before, after = survey.find_neighbours(number)
            low = before.ends[1] if before and before.ends else -np.inf
            high = after.ends[0] if after and after.ends else np.inf
            if has_unknown_within(times, edges, low, high):
                chosen.damage.add("nan_timestamps")
            return chosen, outline


def _list_end_rows(survey: Survey, number: int) -> tuple[int, int]:
    return number * survey.rows + survey.count_rows(number) - 1, number * survey.rows


def _clip(ends: Sequence[float], edges: Times) -> tuple[float, float]:
    """What a sorted chunk holds of the window lies within this."""
    return max(min(ends), edges[0].item()), min(max(ends), edges[-1].item())


def _count_parameter(
    parameter: Parameter, main: Column, chosen: Selection, offset: int, tally: Tally
) -> None:
    executed, results = (main, None) if parameter.executed else (None, main)
    if executed and parameter.results:
        results = Column(tally.objects, parameter.results)
    tests, length = parameter.tests, len(chosen.records)
    gross, one_letter = tests.index(GROSS_RANGE), bool(executed and executed.has_one_letter)
    counts = np.zeros((len(tests), length, flags.CLASSES + 1), np.int64)
    for slab in split_slabs(chosen, parameter.bins):
        digits = [np.zeros((slab.stop - slab.start, parameter.bins), np.uint8)]
        if executed:
            digits = flags.executed_digits(_read(executed, slab, offset, tally), len(tests))
        own, counted = digits[gross], [slab.count(it) for it in digits]
        counts[..., :-1] += counted
        for other, found in zip(digits, counted, strict=True):
            if other is not own and found[:, _FAIL].any():
                tally.damage |= _find_stray_fails(own, other, slab)
        doubt = flags.find_doubt(counted[gross], one_letter)
        if doubt.any() and parameter.results_fault:
            raise parameter.results_fault
        if results:
            for part in slab.split_days(doubt):
                stored = _read(results, part, offset, tally)
                doubted = own[part.start - slab.start : part.stop - slab.start]
                counts[gross] += _consult_aggregate(doubted, stored, part, one_letter)
    tally.counts |= {(parameter.name, test): it for test, it in zip(tests, counts, strict=True)}
    # A 2-D variable is padded with NaN on purpose.
    unflagged = parameter.bins == 1 and counts[gross, :, -2].any()
    if unflagged or (executed and counts[gross, :, -1].any()):
        tally.junk.add(parameter.main.name)


def _consult_aggregate(
    own: flags.Digits, results: NDArray[Any], slab: Slab, one_letter: bool
) -> NDArray[np.int64]:
    """By day: how the aggregate flags change each class's count, and how many they supply."""
    own = own.reshape(len(own), -1)
    bins = flags.find_doubtful_bins(own, one_letter)  # In a padded array, only the last few.
    own, aggregate = own[:, bins], flags.result_digits(results.reshape(own.shape)[:, bins])
    change = slab.count(flags.choose_flags(own, aggregate, one_letter)) - slab.count(own)
    supplied = slab.count(np.where(flags.is_flag(own), 0, aggregate))
    return np.column_stack([change, supplied[:, :-1].sum(axis=1)])


def _find_stray_fails(own: flags.Digits, other: flags.Digits, slab: Slab) -> set[str]:
    """Only gross range is set up to fail values, so a 4 elsewhere suggests another order."""
    fail = flags.DIGITS[_FAIL]
    is_stray = ((other == fail) & (own != fail)).reshape(len(own), -1).any(axis=1)
    return {"stray_fails"} if (is_stray & (slab.list_days() >= 0)).any() else set()


def _read(column: Column, slab: Slab, offset: int, tally: Tally) -> NDArray[Any]:
    """The slab's rows. The tally notes the days of those that lie in an absent chunk."""
    values = column.read(offset + slab.start, offset + slab.stop)
    for number in column.absent:
        start, stop = (
            max(it * column.rows - offset - slab.start, 0) for it in (number, number + 1)
        )
        days = np.bincount(slab.list_days()[start:stop] + 1)[1:]
        tally.absent[column.name, number].update(np.flatnonzero(days).tolist())
    return values


def conclude(survey: Survey, tallies: Mapping[int, Tally]) -> None:
    """Add to the survey what its tallies show together, and confirm that the store stood still.

    A variable that was added late has no chunks for earlier history, and holds fill at the start
    of its first. Neither is damage.
    """
    arrays = {a.name: (it, a) for it in survey.parameters for a in (it.executed, it.results) if a}

    @cache
    def open_column(name: str) -> Column:
        return Column(survey.objects, arrays[name][1])

    @cache
    def count_unwritten(name: str) -> int:
        return open_column(name).count_unwritten(survey.rows)

    for number, tally in tallies.items():
        survey.damage |= tally.damage
        for (name, chunk), days in tally.absent.items():
            if days and chunk >= count_unwritten(name):
                survey.lost.setdefault(open_column(name).keys(chunk)[0], set()).update(days)
                survey.damage.add("missing_chunks")
            elif days:
                survey.unwritten.setdefault(arrays[name][0].name, set()).update(days)
        for name in tally.junk - {name for (name, _), days in tally.absent.items() if days}:
            if not count_unwritten(name) or number > count_unwritten(name):
                survey.damage.add("junk_flags")
    confirm_store(survey.objects)
