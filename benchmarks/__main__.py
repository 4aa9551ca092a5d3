"""python -m benchmarks [--small] [SUITE ...]"""

import argparse
import os
import platform
from pathlib import Path

import psutil

from benchmarks import commands, crawl, diagnose, far, periods, report, scan, team, weight

SUITES = {
    "far": far.run,
    "scan": scan.whole,
    "shapes": scan.shapes,
    "diagnose": diagnose.run,
    "crawl": crawl.run,
    "report": report.run,
    "periods": periods.run,
    "weight": weight.run,
    "team": team.run,
    "commands": commands.run,
}

parser = argparse.ArgumentParser()
parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
parser.add_argument("--small", action="store_true", help="tiny sizes, to check that they run")
parser.add_argument("--folder", type=Path, default=Path(".bench"), help="keeps the built inputs")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"no such suite: {min(unknown)}")

memory = psutil.virtual_memory().total / 2**30
print(
    f"{platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
    f"Python {platform.python_version()}\n"
)
print("| Work | Seconds | Peak GiB | |\n|---|--:|--:|---|", flush=True)
for name in arguments.suites or SUITES:
    folder = arguments.folder.resolve() / ("small" if arguments.small else "full")
    folder.mkdir(parents=True, exist_ok=True)
    for work, took, remark in SUITES[name](folder, arguments.small):
        gib = f"{took.gib:.2f}" if took.gib else ""
        print(f"| {work} | {took.seconds:.2f} | {gib} | {remark} |", flush=True)
