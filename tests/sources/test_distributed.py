import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from distributed import Client

from kpibook.config.settings import Settings
from kpibook.extras.demo.stores import join_digits, seconds, write_store
from kpibook.model.tables import FLAGS, RECORDS
from kpibook.sources.zarr.scan import scan_stores
from kpibook.weeks import Window
from support.observatory import WEEKS
from support.servers import free_port, running

# The first worker dies in the middle of its second task, with no goodbye.
DIES_PART_WAY = """
import itertools, os, signal
from kpibook.sources.zarr import timeaxis
calls, find_bounds = itertools.count(), timeaxis.find_bounds
def select_or_die(*arguments):
    if next(calls) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return find_bounds(*arguments)
timeaxis.find_bounds = select_or_die
"""


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(tmp_path):
    window, random = Window.of(WEEKS), np.random.default_rng(3)
    stores = {f"s{n}": f"s{n}" for n in range(6)}
    for name in stores:
        time = seconds(window.first_day) + 600.0 * np.r_[0:2000, 1500:3100]
        digits = join_digits(*random.choice([1, 3, 4, 9], (2, len(time))))
        write_store(Path(name), {"time": time, "x_qartod_executed": digits}, rows=500)
    Path("dies.py").write_text(DIES_PART_WAY)
    port, dask = free_port(), [sys.executable, "-m", "dask"]
    address, quiet = f"tcp://127.0.0.1:{port}", {"stderr": subprocess.DEVNULL}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [*dask, "worker", address, "--nthreads", "1", "--no-nanny", *local]
    with ExitStack() as stack:
        stack.enter_context(
            running([*dask, "scheduler", "--port", str(port), *local], port, **quiet)
        )
        doomed = stack.enter_context(running([*worker, "--preload", "dies.py"], **quiet))
        stack.enter_context(running(worker, **quiet))
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        found = scan_stores(stores, window, Settings(zarr_url=".", dask_scheduler=address), 2)
        assert doomed.poll() == -9
    alone = scan_stores(stores, window, Settings(zarr_url="."), 1)
    assert set(found.stores.outcome) == {"read"}
    assert FLAGS.encode(found.flags) == FLAGS.encode(alone.flags)
    assert RECORDS.encode(found.records) == RECORDS.encode(alone.records)
