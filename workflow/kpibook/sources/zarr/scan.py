"""Scan many zarr stores on dask. A store that fails costs only its own instrument."""

import gc
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import BuiltinFunctionType, FrameType
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed
from pydantic import ValidationError

from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.model.tables import FLAGS, OUTLINES, RECORDS, STORES, records
from kpibook.progress import Progress
from kpibook.sources import ZARR
from kpibook.sources.faults import Remedy, Replies
from kpibook.sources.zarr.objects import Objects, is_tagged
from kpibook.sources.zarr.origin import UNREACHABLE, Origin, StoreError
from kpibook.sources.zarr.store import Survey, read_layout
from kpibook.sources.zarr.tally import conclude, tally_chunk
from kpibook.sources.zarr.timeaxis import Outline
from kpibook.weeks import Window, timestamp

T = TypeVar("T")

STORES_AT_ONCE = 12
"""Enough stores that some decode while the others wait. Each may hold a time chunk of 25 MB."""
_WORKER_WAIT_SECONDS = 60

Outlines = dict[tuple[str, int], Outline]


@dataclass
class Scan:
    """One instrument's rows of each table in `Receipts`. It travels back from dask's workers."""

    store: tuple[Any, ...]
    records: list[tuple[Any, ...]] = field(default_factory=list)
    flags: list[tuple[Any, ...]] = field(default_factory=list)
    lost: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    unwritten: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    outlines: list[tuple[Any, ...]] = field(default_factory=list)
    reply: bytes | None = None
    """What the store said, if that could not be parsed."""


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
    known: dict[str, Outlines] = defaultdict(dict)
    for row in records(outlines[outlines.refDes.isin(stores)]) if outlines is not None else ():
        with suppress(ValidationError):
            known[row.refDes][row.axis, row.chunk] = Outline.model_validate_json(row.outline)
    tasks = [
        partial(_scan_store, refdes, origin, store, window, known[refdes], outage)
        for refdes, store in stores.items()
        if store
    ]
    scans = [_skip(refdes, "no_store") for refdes, store in stores.items() if not store]
    scans += _run_tasks(tasks, settings.dask_scheduler)
    for scan in scans:
        (replies or Replies()).keep(ZARR.name, scan.reply)
    return Receipts(
        STORES.frame(sorted(scan.store for scan in scans)),
        RECORDS.frame(row for scan in scans for row in scan.records),
        FLAGS.frame(row for scan in scans for row in scan.flags),
        {key: weeks for scan in scans for key, weeks in scan.lost.items()},
        {key: weeks for scan in scans for key, weeks in scan.unwritten.items()},
        OUTLINES.frame(row for scan in scans for row in scan.outlines),
    )


@dataclass
class _Outage:
    """Once many stores in a row have found the server unreachable, the rest do not wait for it."""

    stores: int = 0


def _scan_store(
    refdes: str, origin: Origin, store: str, window: Window, known: Outlines, outage: _Outage
) -> Scan:
    """One task, so that little time passes between reading a store and confirming it unchanged."""
    if outage.stores >= STORES_AT_ONCE:
        return _skip(refdes, "unobserved", UNREACHABLE, Remedy.RERUN)
    objects = Objects(origin, store)
    scan = attempt(lambda: scan_survey(refdes, read_layout(objects, window.days), window, known))
    if isinstance(scan, StoreError):
        outage.stores = outage.stores + 1 if str(scan) == UNREACHABLE else 0
        return _skip(refdes, "unobserved", str(scan), scan.mend, scan.reply)
    outage.stores = 0
    return scan


def _skip(
    refdes: str, outcome: str, cause: str = "", mend: str = "", reply: bytes | None = None
) -> Scan:
    return Scan((refdes, outcome, "", None, None, cause, timestamp(), mend), reply=reply)


def scan_survey(refdes: str, survey: Survey, window: Window, known: Outlines | None = None) -> Scan:
    """Count the flags of a store whose layout has been read."""
    tallies = {}
    if survey.parameters:
        survey.locate_window(known)
        tallies = survey.map_window(partial(tally_chunk, survey))
    conclude(survey, tallies)
    outcome, length = ("read", survey.length) if survey.parameters else ("no_qartod", None)
    damage, fetched = " ".join(sorted(survey.damage)), sum(survey.objects.fetched)
    scan = Scan((refdes, outcome, damage, length, fetched, "", timestamp(), ""))
    for weeks, days in ((scan.lost, survey.lost), (scan.unwritten, survey.unwritten)):
        for key in days:
            weeks[refdes, key] = sorted({window.weeks[day // 7] for day in days[key]})
    scan.outlines = [
        (refdes, survey.identity, number, outline.model_dump_json(exclude_defaults=True))
        for number, outline in survey.outlines.items()
        if is_tagged(outline.version)
    ]
    held, repeated = np.zeros((2, len(window.days)), np.int64)
    counts: dict[str, Any] = defaultdict(int)
    for tally in tallies.values():
        held += tally.records
        repeated += tally.repeated
        for name in tally.counts:
            counts[name] += tally.counts[name]
    by_test = {
        (parameter.name, test, parameter.main.bins): by_day.tolist()
        for parameter in survey.parameters
        for test, by_day in zip(parameter.tests, counts.get(parameter.name, ()), strict=False)
    }
    for number in np.flatnonzero(held).tolist():
        day = str(survey.days[number])
        scan.records.append((refdes, day, int(held[number]), int(repeated[number])))
        scan.flags += [(refdes, day, *key, *by_test[key][number]) for key in sorted(by_test)]
    return scan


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
    if isinstance(result := attempt(task), StoreError):
        mend = "Try again." if result.mend.may_pass else "If it is being rebuilt, try later."
        raise UserError(f"The store {store} could not be read: {result}. {mend}")
    return result


def _run_tasks(tasks: Sequence[Callable[[], T]], address: str | None) -> list[T]:
    """dask gets all tasks at once, on this machine's threads or on the cluster at `address`.

    The tasks do not depend on each other, so dask is not to optimise them. A user's own settings
    for that could fail the scan.
    """
    graph = [delayed(task, pure=False)() for task in tasks]
    progress = Progress("stores", len(tasks))
    if address is None:
        counting = None, None, None, lambda *_: progress.advance(), None
        options = {"scheduler": "threads", "num_workers": STORES_AT_ONCE, "callbacks": [counting]}
        return list(compute(*graph, optimize_graph=False, **options))

    from distributed import Client, as_completed  # Slow to import, and most runs do without it.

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
        client.run(_guard_stack_sampling)
        futures = client.compute(graph, optimize_graph=False)
        for _ in as_completed(futures, loop=client.loop):
            progress.advance()
        return list(client.gather(futures))


def _guard_stack_sampling() -> None:
    """Before Python 3.11.9, a worker with many threads can deadlock as it profiles itself.

    This is the mend that CPython made: no collection may start while the stacks are read.
    """
    sample = sys._current_frames

    def sample_safely() -> dict[int, FrameType]:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return sample()
        finally:
            if was_enabled:
                gc.enable()

    if sys.version_info < (3, 11, 9) and isinstance(sample, BuiltinFunctionType):
        sys._current_frames = sample_safely
