"""Moving the team over: importing its published reports, and building every period."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.measure import Row, command

RCA = Path(__file__).parents[2] / "shared/rca"
SEPTEMBER = "2026-09-30"


def _copy(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        shutil.copyfile(path, target / path.name)


def _time(work: Path, *arguments: object) -> Row:
    """The jobs are forks of a process that nobody waits for, so the whole machine's time counts."""
    before, started = psutil.cpu_times(), time.perf_counter()
    took, after = command("kpibook", *arguments, cwd=work), psutil.cpu_times()
    busy = after.user + after.system - before.user - before.system
    cores = busy / (time.perf_counter() - started)
    return (
        f"`kpibook {arguments[0]}`",
        took,
        f"{busy:.0f} s of processor time, on {cores:.1f} cores",
    )


def run(folder: Path, small: bool) -> Iterator[Row]:
    """Two of the team's seven reports are not to be had, so copies of the next stand in."""
    if small or not RCA.is_dir():
        return
    shutil.rmtree(folder / "team", ignore_errors=True)
    old, work = folder / "team/kpis", folder / "team/work"
    _copy(RCA / "config-windowed", old / "config")
    reports = {path.name: path for path in (RCA / "reports").iterdir()}
    for name, source in (
        dict.fromkeys(["2026-06-25", "2026-06-26"], reports["2026-06-29"]) | reports
    ).items():
        _copy(source, old / "reports" / name)
    work.mkdir()
    yield _time(work, "import", old)
    _copy(RCA / "september/reconstructed", work / "results" / SEPTEMBER)
    (work / "config/config.yaml").write_text("may_read: []\n")
    yield _time(work, "run", "--date", SEPTEMBER)
    yield _time(work, "period")
