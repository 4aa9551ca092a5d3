"""The scan, beside the ordinary xarray way and beside the floor of only decoding its chunks."""

import csv
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

from numcodecs import blosc

from benchmarks.measure import THREADS, Row, call, command, new_working_folder
from benchmarks.stores import Shape
from kpibook.config.settings import Settings
from kpibook.sources.zarr.objects import Objects
from kpibook.sources.zarr.origin import Origin
from kpibook.sources.zarr.scan import scan_stores, scan_survey
from kpibook.sources.zarr.store import read_layout
from kpibook.weeks import Window

CTD = Shape("ctd", 320_000_000)
SHAPES = {
    "8 Hz, 8 parameters, 2.4 billion records": Shape("fast", 2_400_000_000, 8, 8),
    "2-D, 7 bins, 1 Hz": Shape("spectra", 60_000_000, parameters=1, bins=7),
    "padded OPTAA, 92 bins, 0.25 Hz": Shape("optaa", 10_000_000, 0.25, 2, 92, padded=True),
    "2-D added late, chunks of 1.9 GB": Shape("late", 40_000_000, 1, 1, 20, late=True),
    "doubled, 1 Hz, 5 parameters": Shape("doubled", 80_000_000, doubled=True),
}


def window(weeks: int) -> Window:
    return Window.of(str(date(2026, 8, 3) - timedelta(weeks=n)) for n in range(weeks))


def scan_alone(path: str, weeks: int) -> int:
    store = Path(path)
    found = scan_stores(
        {"x": store.name}, window(weeks), Settings(zarr_url=str(store.parent)), THREADS
    )
    assert found.stores.outcome[0] == "read", found.stores.cause[0]
    return int(found.records.records.sum())


def decode_only(paths: list[str]) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda path: len(blosc.decompress(Path(path).read_bytes())), paths))


def with_xarray(paths: list[str]) -> dict[str, float]:
    """It reads only the aggregate flags, as the earlier tool did: digits are slower still."""
    import dask
    import xarray as xr

    for path in paths:
        dataset = xr.open_zarr(path)
        names = [name for name in dataset.data_vars if str(name).endswith("_qartod_results")]
        flags = dataset[names].sel(time=slice("2026-05-04", "2026-08-02"))
        weekly = (flags != 4).resample(time="W-MON", closed="left", label="right").mean()
        with dask.config.set(num_workers=THREADS), xr.set_options(use_flox=True):
            scores = (100 * weekly.to_dataarray().mean("variable")).compute().to_series()
        del dataset, flags, weekly
    return {f"{week:%Y-%m-%d}": round(score, 1) for week, score in scores.items()}


def _what_is_fetched(store: Path) -> tuple[list[Path], float]:
    """The chunks that hold the window, and the share of the time axis's bytes that is fetched."""
    objects = Objects(Origin(str(store.parent)), store.name)
    scan_survey("x", read_layout(objects, window(13).days), window(13))
    read = [store / key for key in objects.versions]
    whole = [path for path in read if path.name != ".zmetadata"]
    fetched = sum(objects.fetched)
    fetched -= sum(path.stat().st_size for path in read if path.parent.name != "time")
    return whole, fetched / sum(path.stat().st_size for path in store.glob("time/[0-9]*"))


def whole(folder: Path, small: bool) -> Iterator[Row]:
    store, short = CTD.build(folder, small), Shape("short", 32_000_000).build(folder, small)
    chunks, share = _what_is_fetched(store)
    floor = call(decode_only, chunks, repeats=7)
    yield f"Floor: fetch and decode the {len(chunks)} chunks that hold the window", floor, ""
    long = call(scan_alone, store, 13, repeats=7)
    yield (
        "The scan alone, 320 million records",
        long,
        f"{long.seconds / floor.seconds:.2f} times the floor; fetches {share:.1%} of the time axis",
    )
    brief = call(scan_alone, short, 13, repeats=7)
    yield (
        "The scan alone, 32 million records",
        brief,
        f"ten times the history takes {long.seconds / brief.seconds:.2f} times as long",
    )

    stores = {f"SY01BNCH-LJ01A-{n:02}-CTDPFB9{n:02}": f"s{n}" for n in range(2 if small else 16)}
    work = new_working_folder(folder / "scan", stores)
    for name in stores.values():
        shutil.copytree(store, work / name, copy_function=os.link)
    ours = command("crawl_science", cwd=work)
    theirs = call(with_xarray, [work / name for name in stores.values()])
    with (work / "results/2026-08-03/weekly_science.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 13 * len(stores)
    assert all(float(row["pct_science"]) == theirs.result[row["week"]] for row in rows)
    yield f"xarray with flox, {len(stores)} such stores", theirs, ""
    yield (
        "`crawl_science` on them, whole command",
        ours,
        f"{theirs.seconds / ours.seconds:.1f} times as fast, with the same scores",
    )


def shapes(folder: Path, small: bool) -> Iterator[Row]:
    for title, shape in list(SHAPES.items())[2:3] if small else SHAPES.items():
        store = shape.build(folder, small)
        quarter, year = (call(scan_alone, store, weeks) for weeks in (13, 52))
        yield f"{title}, 13 weeks", quarter, f"{quarter.result:,} records"
        yield f"{title}, 52 weeks", year, f"{year.seconds / quarter.seconds:.1f} times as long"
