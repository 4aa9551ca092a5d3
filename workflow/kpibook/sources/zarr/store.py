"""Survey one zarr store: its layout, and which of its rows hold a window.

The scan, `diagnose` and `measurements` all find their rows here.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pandas as pd

from kpibook.files import digest
from kpibook.sources.faults import Remedy
from kpibook.sources.zarr import metadata, timeaxis
from kpibook.sources.zarr.columns import Column
from kpibook.sources.zarr.objects import CHANGED, Objects, read_size
from kpibook.sources.zarr.origin import StoreError
from kpibook.sources.zarr.timeaxis import Outline, Selection, Times, as_numbers, blunt
from kpibook.weeks import DAY

T = TypeVar("T")

_DAYS_AHEAD = 370
_CACHED_ROWS = 2**19
"""As many timestamps as fit the processor's cache."""
_BEING_COPIED = "a rebuild is being copied over the store ({}), so wait until that is done"
_SECOND = timedelta(seconds=1)
_LONGEST_COPY = timedelta(days=2)


class Survey:
    """What is known of a store. Call `measure_time`, `locate_window` and `map_window` in turn."""

    def __init__(self, objects: Objects, days: Sequence[date]) -> None:
        self.objects, self.days = objects, days
        self.arrays = metadata.read_arrays(objects)
        self.time = metadata.find_time(self.arrays)
        self.parameters: list[metadata.Parameter] = []
        self.length = self.time_chunks = self.working_bytes = 0
        self.outlines: dict[int, Outline] = {}
        self.spans: dict[int, tuple[float, float]] = {}
        """By chunk, for those that hold records of the window: the times that those lie between."""
        self.damage: set[str] = set()
        self.lost: dict[str, set[int]] = {}
        """By the key of a chunk that is missing: the days of the window that it may have held."""
        self.unwritten: dict[str, set[int]] = {}
        """By parameter: the days before the first chunk of a variable that was added late."""
        self._overlaps: dict[int, list[int]] = {}
        """By chunk: the later chunks that overlap it in time, and so may replace its records."""

    @property
    def identity(self) -> str:
        """A name for the time axis, which stays the same as the axis grows."""
        layout = {key: value for key, value in self.time.document.items() if key != "shape"}
        return digest([self.objects.store, layout])[:16]

    def measure_time(self) -> None:
        time = Column(self.objects, self.time)
        self.length, self.rows = time.shape[0], time.rows
        self.time_chunks = -(-self.length // self.rows)
        self.working_bytes = max(self.working_bytes, time.working_bytes)
        # The midnights go on for a year, so that the outlines serve the scans to come.
        ahead = [self.days[0] + n * DAY for n in range(len(self.days) + _DAYS_AHEAD)]
        try:
            self._edges_ahead = timeaxis.day_edges(ahead, time.dtype, self.time.attributes)
        except ValueError as error:
            raise self.time.refuse(str(error)) from None
        self.edges = self._edges_ahead[: len(self.days) + 1]

    def locate_window(self, known: Mapping[tuple[str, int], Outline] | None = None) -> None:
        """Outline every time chunk from its two ends. A bisection would trust the order.

        `known` are earlier outlines, by identity and chunk. An unchanged chunk is not probed again.
        """
        time, pacer = Column(self.objects, self.time), self.objects.origin.pacer
        corrupt: dict[int, StoreError] = {}

        def probe(number: int) -> None:
            column, rows = copy(time), len(self._list_rows(number))
            column.absent = set()
            try:
                blocks = [as_numbers(times) for times in column.read_ends(number, rows)]
            except StoreError as error:
                if error.mend != Remedy.TELL_KEEPERS:
                    raise
                corrupt[number] = error
                return
            if not column.absent:
                version = self.objects.probed.get(time.keys(number)[0])
                outlines[number] = Outline.of(blocks, rows, version)

        outlines = self._recall_outlines(time, known or {})
        rest = [number for number in range(self.time_chunks) if number not in outlines]
        if time.is_blosc:
            pacer.ask_all(probe, rest)
        else:
            with pacer.decoding(time.working_bytes):
                list(map(probe, rest))
        self.outlines = dict(sorted(outlines.items()))
        reached = (number for number in outlines if outlines[number].has_reached(self.edges))
        self._first = min(reached, default=self.time_chunks)
        for number in (number for number in rest if number not in outlines):
            days = self._list_days_of_missing(number)
            if number in corrupt and (days or number > self._first):
                raise corrupt[number]
            if days:
                self.note_loss(time.keys(number)[0], days)
        if self.length:
            self._require_end_as_declared(time)

    def map_window(self, read: Callable[[int], T]) -> dict[int, T]:
        """Call `read`, which calls `select_rows`, on each time chunk that may hold the window.

        Each chunk is read as if it stood alone. Those few that later chunks overlap are then read
        again, and only that second result is kept.
        """
        results = {number: read(number) for number in self._list_chunks(self._first)}
        # A chunk that was read for its disorder may turn out to be where the window starts.
        needed = self._list_chunks(min(self.spans, default=self.time_chunks))
        results |= {number: read(number) for number in needed if number not in results}
        spans = dict(sorted(self.spans.items()))
        if any(one[1] > other[0] for one, other in pairwise(spans.values())):
            self.damage.add("time_jumps_back")
        for number, (first, last) in spans.items():
            self._overlaps[number] = [
                other
                for other, (low, high) in spans.items()
                if other > number and low <= last and first <= high
            ]
        return results | {number: read(number) for number in spans if self._overlaps[number]}

    def skim(self, number: int, time: Column) -> None:
        """Add a far-away chunk's days to its outline, without the lowest byte of each timestamp.

        That byte is noise, so Blosc stores it uncompressed, as about half of the chunk. If the
        timestamps rise strictly without it, they do with it, and no midnight falls within it. So
        the days are just those that the whole chunk gives. If not, `select_rows` fetches the rest.
        """
        outline, edges, origin = self.outlines[number], self._edges_ahead, self.objects.origin
        if origin.is_local or outline.is_whole or outline.damage or self._overlaps.get(number):
            return
        are_edges_blunt = edges[0] > 0 and (blunt(edges) == edges).all()
        if are_edges_blunt and time.skim_ahead(number, read_size(outline.version)):
            with origin.pacer.decoding(self.working_bytes):
                parts = map(blunt, self._stream_times(number, time))
                self._note_days(number, time, timeaxis.find_bounds(parts, edges))

    def select_rows(self, number: int, time: Column) -> Selection:
        """A time chunk's rows in the window, with only the last copy of each timestamp."""
        outline, pacer = self.outlines[number], self.objects.origin.pacer
        bounds = None if self._overlaps.get(number) else outline.recall_bounds(self.days)
        if bounds is not None and outline.ends:
            self.objects.note(time.keys(number)[0], outline.version)
            selection = self._select_sorted(number, bounds, outline.ends)
        else:
            time.fetch_ahead(number * self.rows, number * self.rows + 1)
            with pacer.decoding(self.working_bytes):
                selection = self._read_selection(number, time)
        self.damage |= selection.damage
        if selection.records.any():
            self.spans[number] = selection.span
        return selection

    def note_loss(self, key: str, days: set[int]) -> None:
        self.lost.setdefault(key, set()).update(days)
        self.damage.add("missing_chunks")

    def _list_rows(self, number: int) -> range:
        return range(number * self.rows, min((number + 1) * self.rows, self.length))

    def _list_chunks(self, first: int) -> list[int]:
        """The time chunks to read, if the window starts in the `first`.

        Records that come late are appended after newer ones, so any later chunk may hide some.
        """
        return [
            number
            for number, outline in self.outlines.items()
            if outline.may_hold(self.edges) or (number >= first and not outline.is_whole)
        ]

    def _recall_outlines(
        self, time: Column, known: Mapping[tuple[str, int], Outline]
    ) -> dict[int, Outline]:
        identity = self.identity
        fitting = {
            number: outline
            for number in range(self.time_chunks)
            if (outline := known.get((identity, number)))
            and outline.rows == len(self._list_rows(number))
        }
        versions = self.objects.list_versions(time.name, [time.keys(n)[0] for n in fitting])
        now = dict(zip(fitting, versions, strict=True))
        return {n: outline for n, outline in fitting.items() if outline.version == now[n]}

    def _find_neighbours(self, number: int) -> tuple[float, float, float]:
        """The last known timestamp before a chunk, the pace there, and the first one after it."""
        low: float = -np.inf
        step: float = 0
        for other, outline in self.outlines.items():
            if outline.ends and other < number:
                low, step = outline.ends[1], outline.step
            elif outline.ends and other > number:
                return low, step, outline.ends[0]
        return low, step, np.inf

    def _list_days_of_missing(self, number: int) -> set[int]:
        """The days that a missing chunk may have held, from the chunks on either side of it."""
        low, step, high = self._find_neighbours(number)
        low += step  # Its first record came one step after the last before it.
        if low >= high:  # Time went back inside it, so it may have held anything.
            low, high = -np.inf, np.inf
        return set(np.flatnonzero((self.edges[1:] > low) & (self.edges[:-1] < high)).tolist())

    def _stream_times(self, number: int, time: Column, step: int = _CACHED_ROWS) -> Iterator[Times]:
        rows = self._list_rows(number)
        for start in rows[::step]:
            times = time.read(start, min(start + step, rows.stop))
            if time.absent:  # The survey has just seen it.
                raise StoreError(CHANGED)
            yield as_numbers(times)

    def _select_sorted(self, number: int, bounds: Times, ends: Sequence[float]) -> Selection:
        bounds = bounds[: len(self.edges)] + number * self.rows
        span = max(min(ends), self.edges[0].item()), min(max(ends), self.edges[-1].item())
        return Selection(int(bounds[0]), int(bounds[-1]), span, np.diff(bounds))

    def _note_days(self, number: int, time: Column, bounds: Times | None) -> None:
        """A sorted chunk's outline gains its days, so that the chunk need not be read again."""
        outline, version = self.outlines[number], self.objects.versions.get(time.keys(number)[0])
        if bounds is not None and version == outline.version:
            self.outlines[number] = outline.with_days(self.days[0], bounds)

    def _read_selection(self, number: int, time: Column) -> Selection:
        rows, overlaps = self._list_rows(number), self._overlaps.get(number, ())
        parts = self._stream_times(number, time)
        if not overlaps and (bounds := timeaxis.find_bounds(parts, self._edges_ahead)) is not None:
            self._note_days(number, time, bounds)
            ends = np.hstack([time.read(row, row + 1) for row in (rows[-1], rows[0])])
            return self._select_sorted(number, bounds, as_numbers(ends).tolist())
        [times] = self._stream_times(number, time, self.rows)
        later = (
            part
            for other in overlaps
            for part in self._stream_times(other, Column(self.objects, self.time))
        )
        selection = timeaxis.select_unsorted(times, rows.start, self.edges, later)
        low, _, high = self._find_neighbours(number)
        if timeaxis.has_unknown_within(times, self.edges, low, high):
            selection.damage.add("nan_timestamps")
        return selection

    def confirm(self) -> None:
        """Check that nothing that was read has changed since, and that it is all of one build.

        While a rebuild is copied over a store, new flags lie on old timestamps, though nothing need
        change during a scan. OOI copies the keys in sorted order, so the metadata come first.
        """
        keys, written = list(self.objects.versions), self.objects.written
        for key, version in zip(keys, self.objects.find_versions(keys), strict=True):
            self.objects.note(key, version)
        if (described := self._find_metadata_time()) is None:
            return
        newer = [key for key in written if written[key] > described]
        older = [key for key in written if written[key] <= described - _SECOND]
        # A mirror may have been written in any order, but only a half-made copy splits at one key.
        if newer and older and max(newer) < min(older):
            sign = "its first chunks have later dates than its metadata"
            raise StoreError(_BEING_COPIED.format(sign))

    def _require_end_as_declared(self, time: Column) -> None:
        """Only when a copy is done does OOI set `time_coverage_end` to the last timestamp."""
        text, written = str(self.objects.coverage_end), self._find_metadata_time()
        declared = pd.to_datetime(text, utc=True, format="ISO8601", errors="coerce")
        # An append that crashed can leave the attribute behind for good, in a store that is sound.
        if pd.isna(declared) or (written and datetime.now(UTC) - written > _LONGEST_COPY):
            return
        epoch, tick = timeaxis.parse_units(time.dtype, self.time.attributes)
        seconds = declared.timestamp() - epoch.timestamp()
        last = self.outlines.get(self.time_chunks - 1)
        if not (last and last.ends) or abs(last.ends[1] * tick / 10**9 - seconds) > 1:
            sign = "its last timestamp is not its time_coverage_end"
            raise StoreError(_BEING_COPIED.format(sign))

    def _find_metadata_time(self) -> datetime | None:
        """None if the store has no consolidated metadata, or its server gives no dates."""
        written = self.objects.written.get(".zmetadata") or self.objects.written.get("zarr.json")
        return written if written and written.timestamp() > 0 else None


def read_layout(objects: Objects, days: Sequence[date]) -> Survey:
    """All that the metadata alone can tell, which includes most reasons for refusing a store."""
    survey = Survey(objects, days)
    for parameter in metadata.find_parameters(survey.arrays):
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
        survey.measure_time()
    return survey
