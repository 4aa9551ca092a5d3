"""The offline stages, as somebody who has edited a curated file waits for them."""

import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.crawl import archive_server, instruments
from benchmarks.measure import Row, Took, command, new_working_folder
from kpibook.extras.demo.stores import join_digits, seconds, write_store
from kpibook.weeks import Window, weeks_between


def place_tables(work: Path, name: str, names: Sequence[str], weeks: Sequence[str]) -> None:
    """Weekly tables with a baseline to match. Most cells are healthy, and no two are the same."""
    random, folder = np.random.default_rng(list(name.encode())), work / "results" / name
    folder.mkdir(parents=True)
    keys = [f"{refdes},{week}" for refdes in names for week in weeks]
    shares = 1 - random.exponential(0.03, (2, len(keys))).clip(0, 1)
    tables = {
        folder / "weekly_delivery.csv": [
            "refDes,week,delivered_bytes",
            *(f"{key},{share * 1e9:.0f}" for key, share in zip(keys, shares[0], strict=True)),
        ],
        folder / "weekly_science.csv": [
            "refDes,week,pct_science",
            *(
                f"{key},{share * 100:.1f}"
                for key, share in zip(keys[: len(keys) // 2], shares[1], strict=False)
            ),
        ],
        work / "config/original_expected.csv": [
            "refDes,original_p95_weekly_bytes",
            *(f"{refdes},1000000000" for refdes in names),
        ],
    }
    for path, lines in tables.items():
        path.write_text("\n".join(lines))


def _after_an_edit(work: Path, refdes: str) -> Took:
    with (work / "config/instrument_status.csv").open("a") as file:
        file.write(f"{refdes},failed,2026-07-01,,,\n")
    return command("kpibook", "run", cwd=work)


def open_page(page: Path) -> float:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        tab, started = browser.new_page(), time.perf_counter()
        tab.goto(page.as_uri())
        tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return time.perf_counter() - started


def write_hourly_store(path: Path, values: bool = False) -> None:
    random = np.random.default_rng(list(path.name.encode()))
    times = seconds(Window.of(["2025-08-11"]).first_day) + 3600.0 * np.arange(24 * 364)
    digits = (
        join_digits(
            *(random.choice([1, 3, bad], len(times), p=[0.9, 0.05, 0.05]) for bad in (4, 3))
        )
        for _ in range(5)
    )
    arrays = {f"sea_water_parameter_{n}_qartod_executed": flags for n, flags in enumerate(digits)}
    for name in list(arrays) if values else ():
        fails = np.char.startswith(arrays[name], "4")
        arrays[name.removesuffix("_qartod_executed")] = (
            random.uniform(8, 12, len(times)) + 6 * fails
        )
    write_store(path, {"time": times, **arrays}, rows=10_000)


def _try_an_edit(work: Path, refdes: str) -> Took:
    rows = (work / "config/instrument_status.csv").read_text()
    (work / "trial.csv").write_text(f"{rows}{refdes},failed,2026-06-01,,,\n")
    return command("compute_kpi", "--status", "trial.csv", cwd=work)


def run(folder: Path, small: bool) -> Iterator[Row]:
    names = instruments(small)
    work = new_working_folder(folder / "placed", dict.fromkeys(names, ""))
    place_tables(work, "2026-08-03", names, weeks_between("2026-05-11", "2026-08-03"))
    yield (
        f"`compute_kpi`, {len(names)} by 13 weeks, from weekly tables",
        command("compute_kpi", cwd=work),
        "",
    )
    yield "A what-if", _try_an_edit(work, names[1]), ""
    if small:
        return
    command("kpibook", "run", cwd=work)
    yield "That whole report after a config edit", _after_an_edit(work, names[0]), ""
    yield "The same with nothing to do", command("kpibook", "run", cwd=work), ""

    stores = {refdes: refdes * ("CTD" in refdes) for refdes in names}
    for weeks, start in ((13, "2026-05-04"), (52, "2025-08-04")):
        with archive_server(7 * weeks, small) as url:
            work = new_working_folder(folder / "receipts", stores, archive_url=url, start=start)
            for store in filter(None, stores.values()):
                write_hourly_store(work / store)
            command("kpibook", "run", cwd=work)
        yield (
            f"A report from receipts after a config edit, 112 by {weeks} weeks",
            _after_an_edit(work, names[0]),
            "",
        )
        yield "A what-if", _try_an_edit(work, names[1]), ""
        packet = next(work.glob("results/published/*/*.zip"))
        yield (
            "`kpibook verify` on its ZIP",
            command("kpibook", "verify", packet),
            f"{packet.stat().st_size / 1e6:.0f} MB",
        )
    page = work / "results/2026-08-03/index.html"
    if shutil.which("chromium"):
        yield (
            "Its `index.html` in Chromium, to the first frame",
            Took(open_page(page), 0),
            f"{page.stat().st_size / 1e6:.1f} MB",
        )
