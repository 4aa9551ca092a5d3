"""Periods over ten years of monthly reports."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from datetime import date
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.crawl import instruments
from benchmarks.measure import Row, Took, cached, command, new_working_folder
from benchmarks.receipts import place_receipts
from benchmarks.report import open_page, place_tables
from kpibook.config.rows import HEADERS, STATUS
from kpibook.config.settings import load_settings
from kpibook.files import write_all
from kpibook.model.tables import CHECKS
from kpibook.record.derive import replay_report
from kpibook.record.report import Report
from kpibook.record.seal import seal
from kpibook.runner.inputs import Inputs
from kpibook.runner.packing import gather_packet
from kpibook.weeks import DAY, Window, shift_month, week_of

Placer = Callable[[Path, str, Sequence[str], Sequence[str]], None]
_QUESTIONS = """
    kpibook period all
    kpibook period 2026-07
    compute_kpi --period all --status trial.csv
    kpibook summary all --under 80
    kpibook alerts --date all
    kpibook investigate REFDES --no-lab
"""


def _seal_history(work: Path, names: list[str], months: int, place: Placer) -> None:
    """With no notebooks, pages or checks: a period reads none of those."""
    new_working_folder(work, dict.fromkeys(names, ""))
    with chdir(work):
        for number in range(1 - months, 1):
            day = date.fromisoformat(week_of(shift_month(date(2026, 8, 1), number) - DAY))
            place(work, str(day), names, Window.between(shift_month(day, -3), day, day).weeks)
            inputs = Inputs.of(str(day), load_settings())
            files = replay_report(inputs.name, inputs.captures, inputs.curated, inputs.options, {})
            files |= inputs.curated.copies | {CHECKS.file: CHECKS.encode(CHECKS.frame())}
            files |= {"metrics.json": b'{"context": {"sent": null}}'}
            inputs.prepare()
            write_all(inputs.folder, files)
            packet = gather_packet(Report(inputs.folder), inputs.settings, {})
            with patch("kpibook.record.seal.check_headline"):
                seal(inputs.workspace.published, packet)
            shutil.rmtree(inputs.folder)


def _ask(work: Path, refdes: str) -> Iterator[Row]:
    (work / "trial.csv").write_text(f"{HEADERS[STATUS]}\n{refdes},failed,2026-06-01,,,\n")
    for line in map(str.strip, _QUESTIONS.strip().splitlines()):
        yield f"`{line}`", command(*line.replace("REFDES", refdes).split(), cwd=work), ""
    for page in (work / f"results/instruments/{refdes}.html", work / "results/index.html"):
        size = f"{page.stat().st_size / 1e6:.1f} MB"
        yield f"`{page.name}` in Chromium, to the first frame", Took(open_page(page), 0), size


def run(folder: Path, small: bool) -> Iterator[Row]:
    histories = {"receipts": (1, place_receipts), "1": (1, place_tables), "10": (10, place_tables)}
    for label, (times, place) in histories.items():
        names, work = instruments(small, times), folder / "periods"
        build = partial(_seal_history, names=names, months=2 if small else 120, place=place)
        history = cached(folder / f"history-{label}", build)
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(history, work)
        took = command("kpibook", "period", "all", cwd=work)
        kind = "receipts" if place is place_receipts else "weekly tables"
        yield (
            f"`kpibook period all`, {len(names):,} instruments",
            took,
            f"from {kind}, with the site",
        )
        if small:
            return
        yield from _ask(work, names[-1])
