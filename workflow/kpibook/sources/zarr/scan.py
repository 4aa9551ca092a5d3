"""Scan many zarr stores on dask. A store that fails costs only its own instrument."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import ValidationError

from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.model.tables import FLAGS, OUTLINES, RECORDS, STORES, records
from kpibook.sources import ZARR
from kpibook.sources.faults import Remedy, Replies
from kpibook.sources.zarr.objects import is_tagged
from kpibook.sources.zarr.origin import UNREACHABLE, Origin, StoreError
from kpibook.sources.zarr.outline import Outline
from kpibook.sources.zarr.pacing import STORES_AT_ONCE
from kpibook.sources.zarr.scheduler import run_tasks
from kpibook.sources.zarr.store import Outlines, Survey, survey_store
from kpibook.sources.zarr.tally import Tally, conclude, tally_chunk
from kpibook.sources.zarr.timeaxis import list_repeats
from kpibook.weeks import Window, timestamp

T = TypeVar("T")


@dataclass
class Scan:
    """One instrument's store, as far as it has been read."""

    refdes: str
    survey: Survey | None = None
    tallies: dict[int, Tally] = field(default_factory=dict)
    fault: StoreError | None = None
    read_at: str = field(default_factory=timestamp)

    @property
    def outcome(self) -> str:
        if self.fault:
            return "unobserved"
        if self.survey is None:
            return "no_store"
        return "read" if self.survey.parameters else "no_qartod"

    @property
    def spans(self) -> dict[int, tuple[float, float]]:
        """Of the chunks that hold records of the window, in their order."""
        return {n: it.span for n, it in sorted(self.tallies.items()) if it.records.any()}

    def list_outlines(self) -> Iterator[tuple[str, str, int, str]]:
        if self.survey and self.survey.outlines and not self.fault:
            axis = self.survey.identity
            for number, it in self.survey.outlines.items():
                if is_tagged(it.version):
                    yield self.refdes, axis, number, it.model_dump_json(exclude_defaults=True)


@dataclass(frozen=True)
class Receipts:
    stores: pd.DataFrame
    records: pd.DataFrame
    flags: pd.DataFrame
    lost: dict[tuple[str, str], list[str]]
    """By refDes and the key of a missing chunk: the weeks that needed it."""
    unwritten: dict[tuple[str, str], list[str]]
    """By refDes and parameter: the weeks before the first chunk of a variable added late."""
    outlines: pd.DataFrame


def scan_stores(
    stores: Mapping[str, str | None],
    window: Window,
    settings: Settings,
    threads: int,
    replies: Replies | None = None,
    outlines: pd.DataFrame | None = None,
) -> Receipts:
    """Count every flag in the window by day, parameter and test, for each refDes and its store.

    `outlines` are those of an earlier scan. They spare requests, and change no result.
    """
    origin, outage = Origin.of(settings, threads), _Outage()
    known: dict[str, dict[tuple[str, int], Outline]] = {it: {} for it in stores}
    for row in records(outlines[outlines.refDes.isin(stores)]) if outlines is not None else ():
        with suppress(ValidationError):
            known[row.refDes][row.axis, row.chunk] = Outline.model_validate_json(row.outline)
    tasks = [
        partial(_scan_store, refdes, origin, store, window.days, known[refdes], outage)
        for refdes, store in stores.items()
        if store
    ]
    scans = [
        *(Scan(it) for it in stores if not stores[it]),
        *run_tasks(tasks, settings.dask_scheduler),
    ]
    rows: tuple[list[Any], list[Any], list[Any]] = [], [], []
    lost: dict[tuple[str, str], list[str]] = {}
    unwritten: dict[tuple[str, str], list[str]] = {}
    for scan in scans:
        _add_receipts(scan, window, *rows)
        if scan.fault:
            (replies or Replies()).keep(ZARR.name, scan.fault.reply)
        elif scan.survey:
            lost |= _as_weeks(scan.refdes, scan.survey.lost, window)
            unwritten |= _as_weeks(scan.refdes, scan.survey.unwritten, window)
    tables = STORES.frame(sorted(rows[0])), RECORDS.frame(rows[1]), FLAGS.frame(rows[2])
    kept = OUTLINES.frame(row for scan in scans for row in scan.list_outlines())
    return Receipts(*tables, lost, unwritten, kept)


def _as_weeks(
    refdes: str, days: Mapping[str, set[int]], window: Window
) -> dict[tuple[str, str], list[str]]:
    return {(refdes, key): sorted({window.weeks[it // 7] for it in days[key]}) for key in days}


@dataclass
class _Outage:
    """Once many stores in a row have found the server unreachable, the rest do not wait for it."""

    stores: int = 0


def _scan_store(
    refdes: str, origin: Origin, store: str, days: Sequence[date], known: Outlines, outage: _Outage
) -> Scan:
    """One task, so that little time passes between reading a store and confirming it unchanged."""
    if outage.stores >= STORES_AT_ONCE:
        return Scan(refdes, fault=StoreError(UNREACHABLE))
    scan = Scan(refdes)
    scan.fault = attempt(lambda: _read(scan, survey_store(origin, store, days, known)))
    outage.stores = outage.stores + 1 if str(scan.fault) == UNREACHABLE else 0
    scan.read_at = timestamp()
    return scan


def _read(scan: Scan, survey: Survey) -> None:
    """Count each chunk as if it stood alone, then again those few that later chunks overlap."""

    def tally(jobs: Mapping[int, list[int]]) -> None:
        found = pool.map(partial(tally_chunk, survey), jobs, jobs.values())
        for number, it in zip(jobs, found, strict=True):
            scan.tallies[number], survey.outlines[number] = it, it.outline
            survey.objects.fetched += it.objects.fetched
            survey.objects.note(it.objects.versions)

    scan.survey = survey
    with ThreadPoolExecutor(survey.objects.origin.threads) as pool:
        tally({number: [] for number in survey.chunks})
        # A chunk that was read for its disorder may turn out to be where the window starts.
        needed = survey.list_chunks(min(scan.spans, default=survey.time_chunks))
        tally({number: [] for number in needed if number not in scan.tallies})
        spans = scan.spans
        if any(one[1] > other[0] for one, other in pairwise(spans.values())):
            survey.damage.add("time_jumps_back")
        tally({it: later for it in spans if (later := list_repeats(spans, it))})
    conclude(survey, scan.tallies)


def attempt(task: Callable[[], T]) -> T | StoreError:
    """Make a store's failure a value, so that dask carries on with the others."""
    try:
        return task()
    except StoreError as error:
        # A copy has no traceback, which would keep a chunk alive.
        return StoreError(str(error), error.mend, error.reply)
    except UserError:
        raise
    except MemoryError:
        return StoreError("there was too little memory")
    except Exception as error:  # One odd store must not cost the others their scan.
        cause = f"it is not laid out as expected ({type(error).__name__})"
        return StoreError(cause, Remedy.TELL_MAINTAINERS)


def require_read(store: str, task: Callable[[], T]) -> T:
    """For a person who has asked about one store, its failure is the whole answer."""
    if isinstance(found := attempt(task), StoreError):
        mend = "Try again." if found.mend.may_pass else "Trying again will not mend that."
        raise UserError(f"The store {store} could not be read: {found}. {mend}")
    return found


def _add_receipts(
    scan: Scan, window: Window, stores: list[Any], days: list[Any], flags: list[Any]
) -> None:
    survey, tallies = scan.survey, list(scan.tallies.values())
    if survey is None or scan.fault:
        cause, mend = (str(scan.fault), scan.fault.mend) if scan.fault else ("", "")
        stores.append((scan.refdes, scan.outcome, "", None, None, cause, scan.read_at, mend))
        return
    damage, fetched = " ".join(sorted(survey.damage)), sum(survey.objects.fetched)
    length = survey.length if survey.parameters else None
    stores.append((scan.refdes, scan.outcome, damage, length, fetched, "", scan.read_at, ""))
    if not tallies:
        return
    held = np.sum([[tally.records, tally.repeated] for tally in tallies], axis=0).T.tolist()
    bins = {parameter.name: parameter.bins for parameter in survey.parameters}
    counts = {
        key: np.sum([t.counts[key] for t in tallies if key in t.counts], axis=0).tolist()
        for key in sorted({key for tally in tallies for key in tally.counts})
    }
    for number, day in enumerate(map(str, window.days)):
        if held[number][0]:
            days.append((scan.refdes, day, *held[number]))
            for (parameter, test), by_day in counts.items():
                flags.append((scan.refdes, day, parameter, test, bins[parameter], *by_day[number]))
