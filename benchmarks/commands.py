"""Every command and API call, on the demo and on a quarter of an array ten times the real one."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import httpx

from benchmarks.crawl import CLASSES, archive_server, instruments
from benchmarks.measure import Row, Took, call, command, new_working_folder
from benchmarks.report import write_hourly_store
from benchmarks.team import RCA
from kpibook.api import open_history, open_report
from kpibook.model.tables import ALERTS

DATE, PERIOD, DAY = "2026-08-03", "2026-07", "2026-07-15"
WORKBOOK = RCA / "handoff/funder_workbook.xlsx"
_COMMANDS = f"""
    kpibook dates
    kpibook run
    kpibook backfill {DATE}
    kpibook period {PERIOD}
    compute_kpi --status trial.csv
    compute_kpi --period {PERIOD} --status trial.csv
    plot_kpi
    kpibook summary --under 90
    kpibook explain REFDES {DAY}
    kpibook explain REFDES {DAY} --files
    kpibook diagnose REFDES
    kpibook investigate REFDES --no-lab
    kpibook alerts
    kpibook diff {DATE} {PERIOD}
    kpibook sent {PERIOD}
    kpibook bundle {PERIOD} --out bundle.zip
    kpibook verify bundle.zip
    kpibook restore bundle.zip restored
    kpibook publish ../site
    kpibook maintain
    kpibook prune
    kpibook recover
    kpibook init fresh
"""
_CALLS = f"""
    open_report()
    open_history()
    report.cells_dataset()
    report.delivery_dataset()
    report.flags_dataset()
    report.summary()
    report.what_if("instrument_status.csv", refdes + ",failed,2026-07-06,,,")
    instrument.scores()
    instrument.explain("{DAY}")
    instrument.findings()
    instrument.gaps(with_node=True)
    instrument.files()
    instrument.missing_files("{DAY}")
    instrument.failures()
    instrument.neighbours()
    instrument.measurements("{DAY}", "{DAY}")
"""


def time_calls(work: str, refdes: str) -> dict[str, float]:
    """Each on a report that was just opened, so that none gains from the one before."""
    import xarray  # noqa: F401

    os.chdir(work)
    found = {}
    for text in map(str.strip, _CALLS.strip().splitlines()):
        report = open_report()
        names = {"report": report, "instrument": report.instrument(refdes), "refdes": refdes}
        started = time.perf_counter()
        eval(text, names | {"open_report": open_report, "open_history": open_history})
        found[text.partition("(")[0]] = time.perf_counter() - started
    return found


def _time_serving(work: Path) -> Iterator[tuple[str, Took]]:
    line, started = (
        [Path(sys.executable).with_name("kpibook"), "serve", "--port", "0"],
        time.perf_counter(),
    )
    with subprocess.Popen(line, cwd=work, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[1]
            httpx.get(url, timeout=60, follow_redirects=True).raise_for_status()
            yield "kpibook serve, to the first page", Took(time.perf_counter() - started, 0)
            yield "kpibook check-site URL", command("kpibook", "check-site", url, cwd=work)
        finally:
            server.kill()


def _time_all(work: Path, refdes: str) -> Iterator[tuple[str, Took]]:
    status = work / "config/instrument_status.csv"
    (work / "trial.csv").write_text(f"{status.read_text()}{refdes},failed,2026-07-13,,,\n")
    for line in map(str.strip, _COMMANDS.strip().splitlines()):
        yield line, command(*line.replace("REFDES", refdes).split(), cwd=work)
    if WORKBOOK.exists():
        line = "kpibook", "handover", PERIOD, WORKBOOK, "--out", "filled.xlsx"
        yield f"kpibook handover {PERIOD} WORKBOOK", command(*line, cwd=work)
    yield from _time_serving(work)
    yield "kpibook health", command("kpibook", "health", cwd=work, may_fail=True)
    alerts = ALERTS.read(work / "results" / DATE)
    ready = alerts[(alerts.curated_row != "") & (alerts.incident != "")].id.iloc[0]
    for line in ("kpibook adopt ID --dry-run", "kpibook acknowledge ID synthetic"):
        yield line, command(*line.replace("ID", ready).split(), cwd=work)
    status.write_text((work / "trial.csv").read_text())
    yield "kpibook run, after an edit", command("kpibook", "run", cwd=work)
    for name, seconds in call(time_calls, work, refdes).result.items():
        yield name, Took(seconds, 0)


def _keep_copies(work: Path) -> None:
    for name in ("site", "one", "two"):
        shutil.rmtree(work.parent / name, ignore_errors=True)
    with (work / "config/config.yaml").open("a") as file:
        file.write("\narchives: [{url: ../one}, {url: ../two}]\n")


def _build_large(work: Path) -> tuple[str, Took]:
    names = instruments(False, 10)
    stores = {it: it * ("CTD" in it) for it in names}
    with archive_server(91, False, 10) as url:
        new_working_folder(work, stores, archive_url=url, start="2026-05-04")
        write_hourly_store(first := work / names[-1], values=True)
        for store in filter(None, list(stores.values())[:-1]):
            shutil.copytree(first, work / store, copy_function=os.link)
        sizes = (CLASSES[it.rpartition("-")[2][:5]] for it in names)
        rows = [
            f"{it},{7 * files * mib * 2**20 * 85 // 100}"
            for it, (_, files, mib) in zip(names, sizes, strict=True)
        ]
        rows[-2] += "000"  # So that one instrument has all but stopped.
        (work / "config/original_expected.csv").write_text(
            "\n".join(["refDes,original_p95_weekly_bytes", *rows])
        )
        return names[-1], command("kpibook", "run", cwd=work)


def run(folder: Path, small: bool) -> Iterator[Row]:
    if small:  # The tests run every command.
        return
    demo, large = folder / "commands/demo", folder / "commands/large"
    shutil.rmtree(demo, ignore_errors=True)
    first = command("kpibook", "demo", demo)
    _keep_copies(demo)
    on_demo = dict(_time_all(demo, "SY03RISE-SF03A-2A-PHSENA903"))
    refdes, took = _build_large(large)
    yield "The first run, which reads the sources", took, f"{first.seconds:.1f} s on the demo"
    _keep_copies(large)
    for name, took in _time_all(large, refdes):
        yield f"`{name}`", took, f"{on_demo[name].seconds:.2f} s on the demo"
