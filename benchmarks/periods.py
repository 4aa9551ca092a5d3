"""Periods over ten years of monthly reports."""

import shutil
from collections.abc import Iterator
from contextlib import chdir
from datetime import date
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.crawl import instruments
from benchmarks.measure import Row, Took, cached, command, new_working_folder
from benchmarks.report import open_page, place_tables
from kpibook.captures.inputs import Inputs
from kpibook.derive import replay_report
from kpibook.files import write_all
from kpibook.folder import ReportFolder
from kpibook.model.settings import load_settings
from kpibook.model.tables import CHECKS
from kpibook.packets.packet import gather_packet
from kpibook.packets.seal import seal
from kpibook.weeks import DAY, Window, shift_month, week_of


def _seal_history(work: Path, names: list[str], months: int) -> None:
    """With no notebooks, pages or checks: a period reads none of those."""
    new_working_folder(work, dict.fromkeys(names, ""))
    with chdir(work):
        for number in range(1 - months, 1):
            day = date.fromisoformat(week_of(shift_month(date(2026, 8, 1), number) - DAY))
            place_tables(
                work, str(day), names, Window.between(shift_month(day, -3), day, day).weeks
            )
            inputs = Inputs.of(str(day), load_settings())
            files = replay_report(inputs.name, inputs.captures, inputs.curated, inputs.options)
            files |= inputs.curated.copies | {CHECKS.file: CHECKS.encode(CHECKS.frame())}
            files |= {"metrics.json": b'{"context": {"sent": null}}'}
            inputs.prepare()
            write_all(inputs.folder, files)
            packet = gather_packet(ReportFolder(inputs.folder), inputs.settings)
            with patch("kpibook.packets.seal.check_shown"):
                seal(inputs.workspace.published, packet)
            shutil.rmtree(inputs.folder)


def run(folder: Path, small: bool) -> Iterator[Row]:
    first = None
    for times in (1, 10):
        names, work = instruments(small, times), folder / "periods"
        history = cached(
            folder / f"history-{times}",
            partial(_seal_history, names=names, months=2 if small else 120),
        )
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(history, work)
        took = command("kpibook", "period", "all", cwd=work)
        growth = (
            f"{took.seconds / first.seconds:.1f} times the time, "
            f"{took.gib / first.gib:.1f} times the memory"
            if first
            else "with every series"
        )
        yield f"`kpibook period all`, {len(names):,} instruments", took, growth
        if small:
            return
        yield "The same with nothing to do", command("kpibook", "period", "all", cwd=work), ""
        for question in (("summary", "all", "--under", "80"), ("alerts", "--date", "all")):
            yield f"`kpibook {' '.join(question)}`", command("kpibook", *question, cwd=work), ""
        if times == 1:
            yield "`kpibook period 2026-07`", command("kpibook", "period", "2026-07", cwd=work), ""
            yield (
                "`kpibook investigate`",
                command("kpibook", "investigate", names[-1], "--no-lab", cwd=work),
                "",
            )
            for page in (
                work / f"results/instruments/{names[-1]}.html",
                work / "results/index.html",
            ):
                size = f"{page.stat().st_size / 1e6:.1f} MB"
                yield (
                    f"`{page.name}` in Chromium, to the first frame",
                    Took(open_page(page), 0),
                    size,
                )
        first = took
