"""What each monthly update adds to a working folder and to its repository."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.crawl import archive_server, instruments
from benchmarks.measure import Row, Took, command, new_working_folder
from benchmarks.report import write_hourly_store
from kpibook.record.manifest import Manifest


def _git(work: Path, *arguments: object) -> None:
    who = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
    subprocess.run(["git", *who, *map(str, arguments)], cwd=work, check=True, capture_output=True)


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _weigh(work: Path) -> tuple[float, float, int]:
    """Megabytes in `results/` and in packed git objects, and the number of revisions."""
    _git(work, "gc", "--quiet", "--prune=now")
    revisions = list(Manifest.read(work / "results/published").every_revision())
    return _megabytes(work / "results"), _megabytes(work / ".git/objects"), len(revisions)


def _run_month(work: Path, day: str) -> Took:
    took = command("kpibook", "update", "--date", day, cwd=work)
    _git(work, "add", "--all")
    _git(work, "commit", "--message", day)
    return took


def run(folder: Path, small: bool) -> Iterator[Row]:
    if small:  # Two months of reports and periods take minutes at any size.
        return
    names, work = instruments(small), folder / "next-month"
    stores = {refdes: refdes if refdes in names[-80:] else "" for refdes in names}
    with archive_server(126, small) as url:
        first = new_working_folder(
            folder / "first-month", stores, archive_url=url, zarr_url=str(folder / "hourly")
        )
        shutil.rmtree(folder / "hourly", ignore_errors=True)
        for store in filter(None, stores.values()):
            write_hourly_store(folder / "hourly" / store)
        command("kpibook", "init", cwd=first)
        _git(first, "init")
        _run_month(first, "2026-07-06")
        shutil.rmtree(work, ignore_errors=True)
        _git(folder, "clone", "--no-local", first, work)  # As a hosted runner starts.
        quiet = command("kpibook", "update", "--date", "2026-07-20", cwd=work)
        before = _weigh(work)
        took = _run_month(work, "2026-08-03")
    disk, git, revisions = (new - old for new, old in zip(_weigh(work), before, strict=True))
    yield "`kpibook update` with nothing due, in a fresh clone", quiet, ""
    yield (
        f"`kpibook update` of a month, from receipts, {len(names)} instruments",
        took,
        f"{revisions} revisions add {disk:.0f} MB on disk and {git:.1f} MB in git",
    )
    quarter, bundle = "fy-2026-q3", work / "bundle.zip"
    took = command("kpibook", "bundle", quarter, "--out", bundle, cwd=work)
    yield f"`kpibook bundle {quarter}`", took, f"{bundle.stat().st_size / 1e6:.1f} MB"
    yield "`kpibook verify` on that bundle", command("kpibook", "verify", bundle), ""
