"""The scan as users meet it: the whole array, on an S3 server that is far away."""

import json
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date
from pathlib import Path

import zarr
from distributed import Client, Scheduler
from distributed.deploy import SpecCluster

from benchmarks.far_s3 import BYTES_A_SECOND, far_server
from benchmarks.measure import Row, Took, command, new_working_folder
from benchmarks.stores import Shape
from kpibook.extras.demo.stores import seconds

FIRST, NEXT = date(2026, 8, 3), date(2026, 9, 7)
LONG = Shape("far-long", 320_000_000, end=FIRST)
SHORT = Shape("far-short", 400_000, 1 / 900, 2, end=FIRST)


def _link(source: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, copy_function=os.link)


def _append_month(store: Path) -> None:
    """As OOI's daily appends leave it: the last time chunk is written again, with more in it."""
    for path in [
        store / ".zmetadata",
        *store.glob("*/.zarray"),
        max(store.glob("time/[0-9]*"), key=lambda path: int(path.name)),
    ]:
        data = path.read_bytes()
        path.unlink()  # It is a link to the first month's.
        path.write_bytes(data)
    group = zarr.open_group(store, use_consolidated=False)
    time = group["time"]
    span, rows = seconds(NEXT) - seconds(FIRST), time.shape[0]
    latest = time[-time.chunks[0] :]
    more = latest[latest >= seconds(FIRST) - span] + span
    for path in store.glob("*/.zarray"):
        group[path.parent.name].resize(rows + len(more))
    group["time"][rows:] = more
    (store / ".built").unlink()  # zarr would warn of it.
    zarr.consolidate_metadata(store)


def _weigh_window(store: Path) -> float:
    """The stored bytes of 13 weeks of its time axis. Its flags would add an eighth."""
    time = zarr.open_array(store / "time")
    first = time[: time.chunks[0]]
    return (store / "time/0").stat().st_size * 91 * 86400 / (first[-1] - first[0])


@contextmanager
def _cluster(workers: int) -> Iterator[str]:
    """Each worker is a process with one core's worth of decoding, and waits for six stores."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        SpecCluster(
            scheduler={"cls": Scheduler, "options": local}, silence_logs=logging.ERROR
        ) as cluster,
        ExitStack() as stack,
    ):
        address = cluster.scheduler_address
        for number in range(workers):
            line = [
                sys.executable,
                "-m",
                "dask",
                "worker",
                address,
                "--nthreads",
                "6",
                "--no-nanny",
            ]
            line += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            line += ["--memory-limit", "0", "--preload", "kpibook.sources.zarr.scan"]
            worker = subprocess.Popen(
                ["taskset", "-c", str(number), *line], stderr=subprocess.DEVNULL
            )
            stack.callback(worker.wait)
            stack.callback(worker.kill)
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address


def run(folder: Path, small: bool) -> Iterator[Row]:
    long, short, bucket = LONG.build(folder, small), SHORT.build(folder, False), folder / "bucket"
    sources = [long] * (1 if small else 45) + [short] * (1 if small else 36)
    stores = {f"SY01BNCH-LJ01A-{n:02}-CTDPFB9{n:02}": f"s{n}" for n in range(len(sources))}
    for name, source in zip(stores.values(), sources, strict=True):
        _link(source, bucket / name)
    axes = sum(path.stat().st_size for source in sources for path in source.glob("time/[0-9]*"))
    own = sources.count(long) * _weigh_window(long)

    with far_server(bucket) as (endpoint, take_counts):

        def start(**settings: object) -> Path:
            far = {"zarr_url": "s3://bucket", "s3_endpoint": endpoint}
            return new_working_folder(folder / "far", stores, **far | settings)

        def scan(work: Path, day: date = FIRST) -> tuple[Took, str, bytes]:
            took, counts = command("crawl_science", "--date", day, cwd=work), take_counts()
            said = f"{counts['requests']:,} requests, for "
            size = counts["bytes"]
            said += f"{size / 1e9:.2f} GB, or {size / own:.2f} times the window's own"
            return took, said, (work / f"results/{day}/capture/zarr/flags.csv.gz").read_bytes()

        local = scan(start(zarr_url=str(bucket)))
        yield f"`crawl_science`, {len(stores)} stores in a local folder", local[0], ""
        took, said, flags = scan(work := start())
        assert flags == local[2]
        floor = axes / BYTES_A_SECOND
        yield "The same from the far server", took, said
        remark = f"{axes / 1e9:.0f} GB, which is {floor / took.seconds:.1f} times as long"
        yield "xarray's floor: only fetching the time axes", Took(floor, 0), remark
        if small:
            return
        took, said, again = scan(work)
        assert again == flags
        yield "The same again, with that capture at hand", took, said
        for workers in (1, 2):
            with _cluster(workers) as address:
                kept = shutil.move(work, folder / "far-kept")
                took, said, found = scan(start(dask_scheduler=address))
                shutil.rmtree(work)
                shutil.move(kept, work)
            assert found == flags
            yield f"With no capture, on {workers} dask workers of one core each", took, said

        _seal(work, list(stores))
        for source in (long, short):
            _link(source, later := folder / "far-later")
            _append_month(later)
            for name in (
                name for name, kind in zip(stores.values(), sources, strict=True) if kind is source
            ):
                _link(later, bucket / name)
        yield "Five weeks later, after those weeks were appended", *scan(work, NEXT)[:2]


def _seal(work: Path, names: list[str]) -> None:
    """The next date finds a capture in its sealed report, which needs a delivery table too."""
    weeks = json.loads((work / f"results/{FIRST}/capture/zarr/capture.json").read_text())["window"][
        "weeks"
    ]
    rows = [f"{name},{week},1" for name in names for week in weeks]
    (work / f"results/{FIRST}/weekly_delivery.csv").write_text(
        "\n".join(["refDes,week,delivered_bytes", *rows])
    )
    rows = [f"{name},1" for name in names]
    (work / "config/original_expected.csv").write_text(
        "\n".join(["refDes,original_p95_weekly_bytes", *rows])
    )
    command("kpibook", "run", "--date", FIRST, cwd=work)
