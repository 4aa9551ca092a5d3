"""The crawl of 112 instruments in the real layouts, beside requests with BeautifulSoup."""

import multiprocessing
import random
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import requests
from bs4 import BeautifulSoup

from benchmarks.measure import Row, call, command, new_working_folder
from benchmarks.stores import Shape
from kpibook.config.settings import Settings
from kpibook.extras.demo.archive import Archive, Handler, serve
from kpibook.model.layout import size_range
from kpibook.sources.archive.crawl import crawl, file_receipts, instrument_path
from kpibook.weeks import Window, weeks_between

QUARTER = Window.of(weeks_between("2026-05-11", "2026-08-03"))
CLASSES = {
    "HYDBB": (6, 288, 37),
    "CAMDS": (6, 144, 17),
    "CAMHD": (1, 24, 5000),
    "OBSSP": (19, 0, 0),
    "CTDPF": (80, 1, 4),
}
"""Instruments, files a day, and MiB a file."""


def instruments(small: bool, times: int = 1) -> list[str]:
    return [
        f"SY{n % 12:02}BNCH-LJ{n % 30:02}A-{n % 10:02}-{kind}A{n:03}"
        for kind, (number, _, _) in CLASSES.items()
        for n in range((1 if small else number) * times)
    ]


def write_baseline(work: Path, names: list[str], all_but_stopped: str = "") -> None:
    """The full rate of each instrument, which its weeks fall a few percent short of."""
    rates = {refdes: CLASSES[refdes.rpartition("-")[2][:5]][1:] for refdes in names}
    rows = [
        f"{refdes},{7 * files * mib * 2**20 * (1000 if refdes == all_but_stopped else 1)}"
        for refdes, (files, mib) in rates.items()
    ]
    (work / "config/original_expected.csv").write_text(
        "\n".join(["refDes,original_p95_weekly_bytes", *rows])
    )


def _serve(names: list[str], days: list[date], small: bool, delay: float, pipe: Any) -> None:
    archive, chance = Archive(), random.Random(5)
    for refdes in names:
        code, home = refdes.rpartition("-")[2], instrument_path(refdes, {})
        _, files, mib = CLASSES[code[:5]]
        for day in days:
            size = int(mib * 2**20 * chance.uniform(0.9, 1))
            archive.add_day(home, code, day, [size] * (min(files, 2) if small else files))
            if code.startswith("HYDBB"):
                archive.add(f"{home}/{day:%Y/%m/%d}/addendum/OO-{code}-{day}T00:00:01.mseed", 4096)
    archive.page = cache(archive.page)
    for folder in archive.folders:  # Ahead of time, so that the server takes little of the CPU.
        archive.page(folder)
    with serve(archive, type("Slow", (Handler,), {"delay": delay})) as url:
        pipe.send(url)
        pipe.recv()


@contextmanager
def archive_server(
    length: int, small: bool, times: int = 1, stop: date = QUARTER.stop_day, delay: float = 0.02
) -> Iterator[str]:
    """Serve the `length` days before `stop`, with each reply `delay` seconds late."""
    ours, theirs = multiprocessing.Pipe()
    days = [stop - timedelta(back + 1) for back in range(length)]
    process = multiprocessing.get_context("spawn").Process(
        target=_serve, args=(instruments(small, times), days, small, delay, theirs)
    )
    process.start()
    try:
        yield ours.recv()
    finally:
        process.kill()


def crawl_alone(url: str, small: bool) -> list[int]:
    listings = crawl(
        [(refdes, "") for refdes in instruments(small)], QUARTER, Settings(archive_url=url)
    )
    sizes = [size_range(size)[0] for size in file_receipts(listings)["size"]]
    return [len(sizes), sum(sizes)]


def with_soup(url: str, small: bool) -> list[int]:
    def walk(session: requests.Session, address: str) -> Iterator[int]:
        reply = session.get(address, timeout=60)
        for link in BeautifulSoup(reply.text, "html.parser").pre.find_all("a") if reply.ok else ():
            name = unquote(link["href"])
            if re.fullmatch(r"\w+/", name):
                yield from walk(session, address + name)
            elif not name.startswith(("?", "/")):
                yield size_range(link.next_sibling.split()[2])[0]

    def one(refdes: str) -> list[int]:
        with requests.Session() as session:
            return list(walk(session, f"{url}{instrument_path(refdes, {})}/"))

    with ThreadPoolExecutor(16) as pool:
        sizes = [size for found in pool.map(one, instruments(small)) for size in found]
    return [len(sizes), sum(sizes)]


def _time_commands(folder: Path, url: str) -> Iterator[Row]:
    names, store = instruments(False), Shape("short", 32_000_000).build(folder, False)
    stores = dict.fromkeys(names, "") | dict.fromkeys(names[-80:], store.name)
    work = new_working_folder(folder / "doctor", stores, archive_url=url, zarr_url=str(folder))
    write_baseline(work, names)
    yield "`kpibook doctor`, with 80 stores", command("kpibook", "doctor", cwd=work), ""
    yield "`crawl_archive`, with no earlier capture", command("crawl_archive", cwd=work), ""
    yield "The same again, held against that capture", command("crawl_archive", cwd=work), ""


def run(folder: Path, small: bool) -> Iterator[Row]:
    with archive_server(7 if small else 91, small) as url:
        theirs, ours = call(with_soup, url, small), call(crawl_alone, url, small, repeats=3)
        commands = [] if small else list(_time_commands(folder, url))
    assert ours.result == theirs.result
    yield f"requests with BeautifulSoup, {theirs.result[0]:,} files", theirs, ""
    yield (
        "The crawl alone",
        ours,
        f"{theirs.seconds / ours.seconds:.1f} times as fast, with the same bytes",
    )
    if small:
        return
    yield from commands
    with archive_server(728, small) as url:
        work = new_working_folder(
            folder / "crawl", dict.fromkeys(instruments(small), ""), archive_url=url
        )
        one, two = (
            command("crawl_baseline", "--start", date(2026, 8, 3) - timedelta(days), cwd=work)
            for days in (364, 728)
        )
    yield "`crawl_baseline`, one year", one, ""
    yield "`crawl_baseline`, two years", two, f"{two.seconds / one.seconds:.1f} times as long"
