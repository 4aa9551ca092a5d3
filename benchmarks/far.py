"""The scan as users meet it: the whole array, on an S3 server that is far away."""

import csv
import json
import os
import shutil
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import zarr

from benchmarks.far_s3 import BYTES_A_SECOND, far_server
from benchmarks.measure import Row, Took, command, new_working_folder
from benchmarks.stores import Shape
from kpibook.extras.demo.stores import seconds

FIRST, NEXT = date(2026, 8, 3), date(2026, 9, 7)
LONG = Shape("far-long", 320_000_000, end=FIRST)
SHORT = Shape("far-short", 400_000, 1 / 900, 2, end=FIRST)
PEERS = {"peer": "The peer on plain zarr", "peer_blosc2": "The peer with Blosc2 as its decoder"}


def link_store(source: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, copy_function=os.link)


def append_month(store: Path) -> None:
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


def _run_peer(peer: str, url: object, endpoint: str, stores: dict[str, str], work: Path) -> Took:
    """Time a peer's whole command, and hold its scores to those in a working folder."""
    arguments = url, endpoint, FIRST - timedelta(weeks=13), *stores.values()
    took = command("python", "-m", f"benchmarks.{peer}", *arguments, cwd=Path(__file__).parents[1])
    ours: dict[str, list[float]] = {name: [] for name in stores.values()}
    with (work / f"results/{FIRST}/weekly_science.csv").open() as file:
        for row in csv.DictReader(file):
            ours[stores[row["refDes"]]].append(float(row["pct_science"]))
    assert ours == json.loads(took.result.splitlines()[-1])
    return took


def run(folder: Path, small: bool) -> Iterator[Row]:
    long, short, bucket = LONG.build(folder, small), SHORT.build(folder, False), folder / "bucket"
    sources = [long] * (1 if small else 45) + [short] * (1 if small else 36)
    stores = {f"SY01BNCH-LJ01A-{n:02}-CTDPFB9{n:02}": f"s{n}" for n in range(len(sources))}
    for name, source in zip(stores.values(), sources, strict=True):
        link_store(source, bucket / name)
    axes = sum(path.stat().st_size for source in sources for path in source.glob("time/[0-9]*"))

    with far_server(bucket) as (endpoint, take_counts):

        def start(**settings: object) -> Path:
            far = {"zarr_url": "s3://bucket", "s3_endpoint": endpoint}
            return new_working_folder(folder / "far", stores, **far | settings)

        def describe_traffic() -> str:
            counts = take_counts()
            traffic = f"{counts['requests']:,} requests, for {counts['bytes'] / 1e9:.2f} GB"
            return traffic if counts["requests"] else ""

        def scan(work: Path, day: date = FIRST) -> tuple[Took, str, bytes]:
            took = command("crawl_science", "--date", day, cwd=work)
            flags = work / f"results/{day}/capture/zarr/flags.csv.gz"
            return took, describe_traffic(), flags.read_bytes()

        def compare(ours: Took, url: object) -> Iterator[Row]:
            for peer, title in PEERS.items():
                theirs = _run_peer(peer, url, endpoint, stores, work)
                remark = f"kpibook is {theirs.seconds / ours.seconds:.1f} times as fast"
                yield title, theirs, f"{remark}, with the same scores. {describe_traffic()}"

        took, _, flags = scan(work := start(zarr_url=str(bucket)))
        yield f"`crawl_science`, {len(stores)} stores in a local folder", took, ""
        yield from compare(took, bucket)
        took, said, found = scan(work := start())
        assert found == flags
        yield "`crawl_science`, the same from the far server", took, said
        yield from compare(took, "s3://bucket")
        floor = axes / BYTES_A_SECOND
        remark = f"{axes / 1e9:.0f} GB, which is {floor / took.seconds:.1f} times as long"
        yield "xarray's floor: only fetching the time axes", Took(floor, 0), remark
        if small:
            return
        took, said, again = scan(work)
        assert again == flags
        yield "`crawl_science` again, with its capture at hand", took, said

        _seal(work, list(stores))
        for source in (long, short):
            link_store(source, later := folder / "far-later")
            append_month(later)
            for name in (
                name for name, kind in zip(stores.values(), sources, strict=True) if kind is source
            ):
                link_store(later, bucket / name)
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
