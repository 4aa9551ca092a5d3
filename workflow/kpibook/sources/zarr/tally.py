"""Choose and count a window's flags, and tell chunks that were lost from those never written."""

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpibook.model.metrics import GROSS_RANGE
from kpibook.sources.zarr import flags
from kpibook.sources.zarr.columns import Column
from kpibook.sources.zarr.metadata import Parameter
from kpibook.sources.zarr.store import Survey
from kpibook.sources.zarr.timeaxis import Slab

_FAIL = flags.FLAGS.index(4)


@dataclass
class Tally:
    """What one time chunk holds of the window, day by day."""

    records: NDArray[np.int64] | int = 0
    repeated: NDArray[np.int64] | int = 0
    counts: dict[str, NDArray[np.int64]] = field(default_factory=dict)
    """By parameter: an array by test and day, of each flag class and then `from_results`."""
    absent: dict[tuple[str, int], set[int]] = field(default_factory=lambda: defaultdict(set))
    """By array and chunk: the days that needed a chunk which is not there."""
    junk: set[str] = field(default_factory=set)
    """The arrays that had something else in the place of a flag."""
    has_stray_fails: bool = False


class FlagReader:
    """Reads the flag that C2 uses for one parameter, and adds all that it sees to a tally."""

    def __init__(self, survey: Survey, parameter: Parameter, tally: Tally) -> None:
        self.parameter, self.tally = parameter, tally
        self.main = self._results = Column(survey.objects, parameter.main)
        if parameter.executed and parameter.results:
            self._results = Column(survey.objects, parameter.results)
        shape = len(parameter.tests), len(survey.days), flags.CLASSES + 1
        self._counts = tally.counts[parameter.name] = np.zeros(shape, np.int64)

    def read(self, slab: Slab) -> flags.Digits:
        """Rows of bins: the gross-range digit, or the aggregate flag where there is no digit."""
        parameter, gross = self.parameter, self.parameter.tests.index(GROSS_RANGE)
        one_letter = bool(parameter.executed and self.main.has_one_letter)
        by_test = [np.zeros((slab.stop - slab.start, parameter.main.bins), np.uint8)]
        if parameter.executed:
            by_test = flags.executed_digits(self._read(self.main, slab), len(parameter.tests))
        scored, counted = by_test[gross], [slab.count(digits) for digits in by_test]
        self._counts[..., :-1] += counted
        for digits, counts in zip(by_test, counted, strict=True):
            if digits is not scored and counts[:, _FAIL].any() and _has_stray(scored, digits, slab):
                self.tally.has_stray_fails = True
        doubt = flags.find_doubt(counted[gross], one_letter)
        if doubt.any() and parameter.results_fault:
            raise parameter.results_fault
        for part in slab.split_days(doubt) if parameter.results else ():
            digits = scored[part.start - slab.start : part.stop - slab.start]
            bins = flags.find_doubtful_bins(digits, one_letter)  # In a padded array, the last few.
            digits = digits[:, bins]
            aggregate = flags.result_digits(self._read(self._results, part)[:, bins])
            chosen = flags.choose_flags(digits, aggregate, one_letter)
            supplied = part.count(np.where(flags.is_flag(digits), 0, aggregate))
            self._counts[gross, :, :-1] += part.count(chosen) - part.count(digits)
            self._counts[gross, :, -1] += supplied[:, :-1].sum(axis=1)
            digits[:] = chosen
        # A 2-D variable is padded with NaN on purpose.
        is_unflagged = parameter.main.bins == 1 and self._counts[gross, :, -2].any()
        if is_unflagged or (parameter.executed and self._counts[gross, :, -1].any()):
            self.tally.junk.add(parameter.main.name)
        return scored

    def _read(self, column: Column, slab: Slab) -> NDArray[Any]:
        """The slab's rows of bins. The tally notes the days of those in an absent chunk."""
        values = column.read(slab.start, slab.stop)
        for number in column.absent:
            start, stop = (max(n * column.rows - slab.start, 0) for n in (number, number + 1))
            days = np.bincount(slab.list_days()[start:stop] + 1)[1:]
            self.tally.absent[column.name, number].update(np.flatnonzero(days).tolist())
        return values.reshape(len(values), self.parameter.main.bins)


def _has_stray(gross: flags.Digits, other: flags.Digits, slab: Slab) -> bool:
    """Only gross range is set up to fail values, so a 4 elsewhere suggests another order."""
    is_stray = ((other == flags.DIGITS[_FAIL]) & (gross != flags.DIGITS[_FAIL])).any(axis=1)
    return bool((is_stray & (slab.list_days() >= 0)).any())


def tally_chunk(survey: Survey, number: int) -> Tally:
    survey.skim(number, time := Column(survey.objects, survey.time))
    rows = survey.select_rows(number, time)
    del time  # It holds a chunk.
    tally, origin = Tally(rows.records, rows.repeated), survey.objects.origin

    def count(parameter: Parameter) -> None:
        reader = FlagReader(survey, parameter, tally)
        reader.main.fetch_ahead(rows.start, rows.stop)
        with origin.pacer.decoding(survey.working_bytes):
            for slab in rows.split(parameter.main.bins):
                reader.read(slab)
            del reader  # It holds a chunk.

    if rows.start < rows.stop:
        with ThreadPoolExecutor(origin.threads) as pool:
            list(pool.map(count, filter(lambda parameter: parameter.main.bins, survey.parameters)))
    return tally


def conclude(survey: Survey, tallies: Mapping[int, Tally]) -> None:
    """Add to the survey what its tallies show together, and confirm that the store stood still.

    A variable that was added late has no chunks for earlier history, and holds fill at the start
    of its first. Neither is damage.
    """
    open_column = cache(lambda name: Column(survey.objects, survey.arrays[name]))
    count_unwritten = cache(lambda name: open_column(name).count_unwritten(survey.rows))
    for number, tally in tallies.items():
        absent = {place: days for place, days in tally.absent.items() if days}
        for (name, chunk), days in absent.items():
            if chunk >= count_unwritten(name):
                survey.note_loss(open_column(name).keys(chunk)[0], days)
            else:
                survey.unwritten.setdefault(name.rpartition("_qartod_")[0], set()).update(days)
        for name in tally.junk - {name for name, _ in absent}:
            if not count_unwritten(name) or number > count_unwritten(name):
                survey.damage.add("junk_flags")
        if tally.has_stray_fails:
            survey.damage.add("stray_fails")
    survey.confirm()
