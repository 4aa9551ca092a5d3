"""Run a scan's tasks on dask."""

import gc
import sys
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, FrameType
from typing import Any, TypeVar

from dask.base import compute
from dask.delayed import delayed

from kpibook.errors import UserError
from kpibook.progress import Progress
from kpibook.sources.zarr.pacing import STORES_AT_ONCE

T = TypeVar("T")

_WORKER_WAIT_SECONDS = 60


def run_tasks(tasks: Sequence[Callable[[], T]], address: str | None) -> list[T]:
    """dask gets them all at once, on this machine's threads or on the cluster at `address`.

    The tasks do not depend on each other, so dask is not to optimise them. A user's own settings
    for that could fail the scan.
    """
    graph, progress = [delayed(it, pure=False)() for it in tasks], Progress("stores", len(tasks))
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
