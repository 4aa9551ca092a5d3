"""Periods, the site and a month's work, over ten years of monthly reports."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.crawl import instruments
from benchmarks.measure import THREADS, Row, Took, cached, call, command, new_working_folder
from benchmarks.receipts import place_receipts
from benchmarks.report import open_page, place_tables
from kpibook.config.rows import HEADERS, STATUS
from kpibook.config.settings import load_settings
from kpibook.files import write_all
from kpibook.model.tables import CHECKS, Files
from kpibook.record.derive import replay_report
from kpibook.record.report import Report
from kpibook.record.seal import seal
from kpibook.runner.inputs import Inputs
from kpibook.runner.packing import gather_packet
from kpibook.runner.site import write_site
from kpibook.runner.startup import spare_collections
from kpibook.weeks import DAY, Window, shift_month, week_of

Placer = Callable[[Path, str, Sequence[str], Sequence[str]], None]
_BASELINE = "config/original_expected.csv"
_TOUCHED = ("2026-08", "fy-2026-q4", "fy-2026", "all")
_QUESTIONS = """
    kpibook period all
    kpibook period 2026-07
    compute_kpi --period all --status trial.csv
    kpibook summary all --under 80
    kpibook alerts --date all
    kpibook investigate REFDES --no-lab
"""


def _place_month(work: Path, names: list[str], place: Placer, number: int) -> str:
    """Place the captures of the report `number` months after August 2026, and name it."""
    day = date.fromisoformat(week_of(shift_month(date(2026, 8, 1), number) - DAY))
    place(work, str(day), names, Window.between(shift_month(day, -3), day, day).weeks)
    return str(day)


def _pack_month(names: list[str], place: Placer, number: int) -> Files:
    """A packet with no notebooks, pages or checks: a period reads none of those."""
    with TemporaryDirectory() as scratch:
        work = new_working_folder(Path(scratch, "work"), dict.fromkeys(names, ""))
        with chdir(work):
            inputs = Inputs.of(_place_month(work, names, place, number), load_settings())
            files = replay_report(inputs.name, inputs.captures, inputs.curated, inputs.options, {})
            files |= inputs.curated.copies | {CHECKS.file: CHECKS.encode(CHECKS.frame())}
            files |= {"metrics.json": b'{"context": {"sent": null}}'}
            inputs.prepare()
            write_all(inputs.folder, files)
            return gather_packet(Report(inputs.folder), inputs.settings, {})


def seal_history(work: Path, names: list[str], months: int, place: Placer) -> None:
    new_working_folder(work, dict.fromkeys(names, ""))
    with ProcessPoolExecutor(THREADS) as pool, patch("kpibook.record.seal.check_headline"):
        for packet in pool.map(partial(_pack_month, names, place), range(1 - months, 1)):
            seal(work / "results/published", packet)
    (work / _BASELINE).write_bytes(packet[_BASELINE])


def _ask(work: Path, refdes: str) -> Iterator[Row]:
    (work / "trial.csv").write_text(f"{HEADERS[STATUS]}\n{refdes},failed,2026-06-01,,,\n")
    for line in map(str.strip, _QUESTIONS.strip().splitlines()):
        yield f"`{line}`", command(*line.replace("REFDES", refdes).split(), cwd=work), ""
    for page in (work / f"results/instruments/{refdes}.html", work / "results/index.html"):
        size = f"{page.stat().st_size / 1e6:.1f} MB"
        yield f"`{page.name}` in Chromium, to the first frame", Took(open_page(page), 0), size


def draw_site(work: str) -> None:
    spare_collections()  # As every command does.
    with chdir(work):
        write_site(Inputs.of("", load_settings()))


def _add_month(work: Path, names: list[str], year: str) -> Iterator[Row]:
    """One more report and the periods that it touches, with the jobs that read the whole record."""
    day = _place_month(work, names, place_receipts, 1)
    for line in (f"run --date {day}", *(f"period {name}" for name in _TOUCHED)):
        took = command("kpibook", *line.split(), cwd=work)
        jobs = re.findall(r"(?:reconcile|front_door) \(.*\)", took.result)
        yield f"`kpibook {line}` in the {year} year", took, ", ".join(jobs)


def _copy_history(folder: Path, label: str, names: list[str], months: int, place: Placer) -> Path:
    build = partial(seal_history, names=names, months=months, place=place)
    shutil.rmtree(work := folder / "periods", ignore_errors=True)
    return Path(shutil.copytree(cached(folder / f"history-{label}", build), work))


def run(folder: Path, small: bool) -> Iterator[Row]:
    names = instruments(small)
    work = _copy_history(folder, "receipts", names, 2 if small else 120, place_receipts)
    yield f"The site from nothing, {len(names)} instruments", call(draw_site, work), "from receipts"
    yield (
        "`kpibook period all`",
        command("kpibook", "period", "all", cwd=work),
        "with the site drawn",
    )
    if small:
        return
    yield from _ask(work, names[-1])
    yield from _add_month(work, names, "tenth")
    call(draw_site, work := _copy_history(folder, "first-year", names, 11, place_receipts))
    yield from _add_month(work, names, "first")
    for times in (1, 10):
        names = instruments(small, times)
        work = _copy_history(folder, str(times), names, 120, place_tables)
        took, remark = (
            command("kpibook", "period", "all", cwd=work),
            "from weekly tables, with the site",
        )
        yield f"`kpibook period all`, {len(names):,} instruments", took, remark
        yield from _ask(work, names[-1])
