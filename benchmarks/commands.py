"""Every command and API call, on the demo and on a quarter of an array ten times the real one."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import httpx

from benchmarks.crawl import archive_server, instruments, write_baseline
from benchmarks.measure import Row, Took, call, command, new_working_folder
from benchmarks.report import write_hourly_store
from benchmarks.team import RCA
from kpibook.api import open_history, open_report
from kpibook.config.curated import BASELINE_FILE
from kpibook.config.rows import HEADERS
from kpibook.files import write_all
from kpibook.model.tables import ALERTS
from kpibook.record.derive import PUBLISHED_TABLES
from kpibook.record.manifest import Manifest

DATE, PERIOD, DAY = "2026-08-03", "2026-07", "2026-07-15"
WORKBOOK = RCA / "handoff/funder_workbook.xlsx"
_COMMANDS = f"""
    kpibook dates
    kpibook run
    kpibook backfill {DATE}
    kpibook period {PERIOD}
    kpibook period
    kpibook update --date FIRST_DATE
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
    kpibook diff fy-2026-q3 fy-2026-q4
    kpibook outlook
    kpibook sent {PERIOD}
    kpibook bundle {PERIOD} --out bundle.zip
    kpibook verify bundle.zip
    kpibook restore bundle.zip restored
    kpibook publish site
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
    report.scores("C1")
    report.incidents
    report.witness
    report.annotations
    report.review
    report.what_if("instrument_status.csv", refdes + ",failed,2026-07-06,,,")
    instrument.scores()
    instrument.explain("{DAY}")
    instrument.findings()
    instrument.lowest_week()
    instrument.delivery()
    instrument.flags()
    instrument.gaps(with_node=True)
    instrument.files()
    instrument.missing_files("{DAY}")
    instrument.failures()
    instrument.neighbours()
    instrument.measurements("{DAY}", "{DAY}")
    instrument.diagnose()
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


def _time_import(work: Path) -> Took:
    """Import a report's own tables, which are laid out as the earlier tool's are."""
    old = work / "importing/old"
    tables = [*PUBLISHED_TABLES, "weekly_delivery.csv", "weekly_science.csv"]
    files = {f"reports/{DATE}/{name}": work / "results" / DATE / name for name in tables}
    files[f"config/{BASELINE_FILE}"] = work / "config" / BASELINE_FILE
    write_all(old / "config", {name: header.encode() for name, header in HEADERS.items()})
    write_all(old, {name: path.read_bytes() for name, path in files.items()})
    return command("kpibook", "import", old, cwd=old.parent)


def _time_all(work: Path, refdes: str) -> Iterator[tuple[str, Took]]:
    status = work / "config/instrument_status.csv"
    (work / "trial.csv").write_text(f"{status.read_text()}{refdes},failed,2026-07-13,,,\n")
    first = min(Manifest.read(work / "results/published").reports)  # On that day nothing is due.
    for line in map(str.strip, _COMMANDS.strip().splitlines()):
        if line == "kpibook maintain":  # Not before, or `update` would have done its work.
            _keep_copies(work)
        words = line.replace("REFDES", refdes).replace("FIRST_DATE", first).split()
        yield line, command(*words, cwd=work)
    yield "kpibook import, of one report", _time_import(work)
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
    with (work / "config/config.yaml").open("a") as file:
        file.write("\narchives: [{url: one}, {url: two}]\n")


def _build_large(work: Path) -> tuple[str, Took]:
    names = instruments(False, 10)
    stores = {refdes: refdes * ("CTD" in refdes) for refdes in names}
    with archive_server(91, False, 10) as url:
        new_working_folder(work, stores, archive_url=url, start="2026-05-04")
        write_hourly_store(first := work / names[-1], values=True)
        for store in filter(None, list(stores.values())[:-1]):
            shutil.copytree(first, work / store, copy_function=os.link)
        write_baseline(work, names, all_but_stopped=names[-2])
        return names[-1], command("kpibook", "run", cwd=work)


def run(folder: Path, small: bool) -> Iterator[Row]:
    if small:  # The tests run every command.
        return
    demo, large = folder / "commands/demo", folder / "commands/large"
    shutil.rmtree(demo, ignore_errors=True)
    first = command("kpibook", "demo", demo)
    on_demo = dict(_time_all(demo, "SY03RISE-SF03A-2A-PHSENA903"))
    refdes, took = _build_large(large)
    yield "The first run, which reads the sources", took, f"{first.seconds:.1f} s on the demo"
    for name, took in _time_all(large, refdes):
        yield f"`{name}`", took, f"{on_demo[name].seconds:.2f} s on the demo"
