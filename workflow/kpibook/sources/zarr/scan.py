"""Scan many zarr stores on dask. A store that fails costs only its own instrument."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from dask.base import compute as compute_on_dask
from dask.delayed import delayed

from kpibook.errors import UserError
from kpibook.model.settings import Settings
from kpibook.model.tables import FLAGS, RECORDS, STORES
from kpibook.progress import Progress
from kpibook.sources import ZARR
from kpibook.sources.faults import Mend, Replies
from kpibook.sources.zarr.origin import UNREACHABLE, Origin, StoreError
from kpibook.sources.zarr.store import Survey, survey_store
from kpibook.sources.zarr.tally import Tally, conclude, tally_chunk
from kpibook.sources.zarr.timeaxis import list_repeats
from kpibook.weeks import Window, timestamp

T = TypeVar("T")
Compute = Callable[[Sequence[Callable[[], Any]]], list[Any]]

ALONE_BYTES = 256 * 2**20
"""A task whose chunks need more than this runs with no other beside it."""
_STORES_AT_ONCE = 8
"""Few, so that little time passes between reading a store and confirming that it is unchanged."""
_WORKER_WAIT_SECONDS = 60


@dataclass
class Scan:
    """One instrument's store, as far as it has been read."""

    refdes: str
    survey: Survey | None = None
    tallies: dict[int, Tally] = field(default_factory=dict)
    fault: StoreError | None = None

    @property
    def outcome(self) -> str:
        if self.fault:
            return "unobserved"
        if self.survey is None:
            return "no_store"
        return "read" if self.survey.parameters else "no_qartod"

    def repeats(self, number: int) -> list[int]:
        held = {n: tally.span for n, tally in self.tallies.items() if tally.records.any()}
        return list_repeats(held, number)


@dataclass(frozen=True)
class Receipts:
    stores: pd.DataFrame
    records: pd.DataFrame
    flags: pd.DataFrame
    lost: dict[tuple[str, str], list[str]]
    """By refDes and the key of a missing chunk: the weeks that needed it."""
    unwritten: dict[tuple[str, str], list[str]]
    """By refDes and parameter: the weeks before the first chunk of a variable added late."""


def scan_stores(
    stores: Mapping[str, str | None],
    window: Window,
    settings: Settings,
    threads: int,
    replies: Replies | None = None,
) -> Receipts:
    """Count every flag in the window by day, parameter and test, for each refDes and its store."""
    origin = Origin.of(settings)
    named = {refdes: store for refdes, store in stores.items() if store}
    rows: tuple[list[Any], list[Any], list[Any]] = [], [], []
    for refdes in stores.keys() - named.keys():
        _add_receipts(Scan(refdes), window, *rows)
    lost: dict[tuple[str, str], list[str]] = {}
    unwritten: dict[tuple[str, str], list[str]] = {}
    replies, days = replies or Replies(), window.days
    progress, reachable = Progress("stores", len(named)), True
    with _scheduler(settings.dask_scheduler, threads) as compute:
        for first in range(0, len(named), _STORES_AT_ONCE):
            scans = [Scan(refdes) for refdes in list(named)[first : first + _STORES_AT_ONCE]]
            tasks = [partial(survey_store, origin, named[scan.refdes], days) for scan in scans]
            found = compute(tasks) if reachable else [StoreError(UNREACHABLE)] * len(scans)
            for scan, survey in zip(scans, found, strict=True):
                scan.survey = _keep(scan, survey)
            reachable = any(str(scan.fault) != UNREACHABLE for scan in scans)
            _read(scans, compute)
            for scan in scans:
                _add_receipts(scan, window, *rows)
                if scan.fault:
                    replies.keep(ZARR.name, scan.fault.reply)
                elif scan.survey:
                    lost |= _as_weeks(scan.refdes, scan.survey.lost, window)
                    unwritten |= _as_weeks(scan.refdes, scan.survey.unwritten, window)
            progress.advance(len(scans))
    tables = STORES.frame(sorted(rows[0])), RECORDS.frame(rows[1]), FLAGS.frame(rows[2])
    return Receipts(*tables, lost, unwritten)


def _as_weeks(
    refdes: str, days: Mapping[str, set[int]], window: Window
) -> dict[tuple[str, str], list[str]]:
    return {(refdes, key): sorted({window.weeks[it // 7] for it in days[key]}) for key in days}


def _read(scans: list[Scan], compute: Compute) -> None:
    """Count each chunk as if it stood alone, then again those few that later chunks overlap."""
    _tally(compute, [(s, number, []) for s in scans if s.survey for number in s.survey.chunks])
    overlapped = [(s, n, s.repeats(n)) for s in scans if not s.fault for n in s.tallies]
    for scan, _, later in overlapped:
        if later and scan.survey:
            scan.survey.damage.add("time_jumps_back")
    _tally(compute, [job for job in overlapped if job[2]])
    sound = [(scan, scan.survey) for scan in scans if scan.survey and not scan.fault]
    concluded = compute([partial(conclude, survey, scan.tallies) for scan, survey in sound])
    for (scan, _), result in zip(sound, concluded, strict=True):
        scan.survey = _keep(scan, result)


def _tally(compute: Compute, jobs: list[tuple[Scan, int, list[int]]]) -> None:
    def is_alone(job: tuple[Scan, int, list[int]]) -> bool:
        return job[0].survey is not None and job[0].survey.working_bytes > ALONE_BYTES

    together = [job for job in jobs if not is_alone(job)]
    for batch in [together, *([job] for job in jobs if is_alone(job))]:
        tasks = [partial(tally_chunk, s.survey, n, later) for s, n, later in batch if s.survey]
        for (scan, number, _), result in zip(batch, compute(tasks), strict=True):
            if (tally := _keep(scan, result)) and scan.survey:
                scan.tallies[number] = tally
                scan.survey.objects.fetched += tally.objects.fetched
                _keep(scan, attempt(partial(scan.survey.objects.note, tally.objects.versions)))


def _keep(scan: Scan, result: T | StoreError) -> T | None:
    if isinstance(result, StoreError):
        scan.fault = scan.fault or result
        return None
    return result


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
        return StoreError(cause, Mend.TELL_MAINTAINERS)


def insist(store: str, task: Callable[[], T]) -> T:
    """For a person who has asked about one store, its failure is the whole answer."""
    if isinstance(found := attempt(task), StoreError):
        mend = "Try again." if found.mend.may_pass else "Trying again will not mend that."
        raise UserError(f"The store {store} could not be read: {found}. {mend}")
    return found


@contextmanager
def _scheduler(address: str | None, threads: int) -> Iterator[Compute]:
    def compute(tasks: Sequence[Callable[[], Any]], **options: Any) -> list[Any]:
        graph = [delayed(partial(attempt, task), pure=False)() for task in tasks]
        return list(compute_on_dask(*graph, **options))

    if address is None:
        yield partial(compute, scheduler="threads", num_workers=threads)
        return

    from distributed import Client  # Slow to import, and most runs do without it.

    try:
        client: Any = Client(address, timeout=15, set_as_default=False)
        if not client.nthreads():
            print("Waiting for a dask worker.", file=sys.stderr, flush=True)
        client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
    except (OSError, ValueError):
        raise UserError(
            "The dask scheduler did not answer, or has no worker. Check `dask_scheduler`, or "
            "unset it to scan on this machine."
        ) from None
    with client:
        yield partial(compute, scheduler=client)


def _add_receipts(
    scan: Scan, window: Window, stores: list[Any], records: list[Any], flags: list[Any]
) -> None:
    survey, tallies = scan.survey, list(scan.tallies.values())
    if survey is None or scan.fault:
        cause, mend = (str(scan.fault), scan.fault.mend) if scan.fault else ("", "")
        stores.append((scan.refdes, scan.outcome, "", None, None, cause, timestamp(), mend))
        return
    damage, fetched = " ".join(sorted(survey.damage)), sum(survey.objects.fetched)
    length = survey.length if survey.parameters else None
    stores.append((scan.refdes, scan.outcome, damage, length, fetched, "", timestamp(), ""))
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
            records.append((scan.refdes, day, *held[number]))
            for (parameter, test), by_day in counts.items():
                flags.append((scan.refdes, day, parameter, test, bins[parameter], *by_day[number]))
