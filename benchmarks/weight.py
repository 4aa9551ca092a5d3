"""`kpibook update` from far-away sources, in a folder's first year and in its tenth.

The tenth year's folder has 120 reports, and one revision of each month, quarter and year. A real
one would also hold about 800 revisions that were replaced, and notebooks and pages in each packet.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.crawl import archive_server, instruments, write_baseline
from benchmarks.far import FIRST, LONG, NEXT, SHORT, append_month, link_store
from benchmarks.far_s3 import DELAY_SECONDS, far_server
from benchmarks.measure import Row, Took, cached, command, new_working_folder
from benchmarks.periods import seal_history
from benchmarks.receipts import place_receipts
from kpibook.config.settings import load_settings
from kpibook.extras.demo.observatory import build_witnesses
from kpibook.files import write_all
from kpibook.model.tables import CHECKS
from kpibook.record.derive import encode_period
from kpibook.record.history import History
from kpibook.record.manifest import Manifest
from kpibook.record.report import Report
from kpibook.record.seal import seal
from kpibook.runner.inputs import Inputs
from kpibook.runner.packing import gather_packet

NAMES = instruments(False)
STORES = {refdes: LONG if number < 45 else SHORT for number, refdes in enumerate(NAMES[-80:])}
_JULY, _QUIET_DAY = "2026-07-06", "2026-08-17"
_NO_SITE = "with no site to publish"
_WITNESSES = {"nereus_url": "nereus.json", "mustang_url": "mustang.txt", "qc_lookup_url": "limits"}


def _git(work: Path, *arguments: object) -> None:
    who = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
    subprocess.run(["git", *who, *map(str, arguments)], cwd=work, check=True, capture_output=True)


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _commit_and_weigh(work: Path) -> tuple[float, float, int]:
    """Megabytes in `results/` and in packed git objects, and the number of revisions."""
    for arguments in ("init", "add --all", "commit --message month", "gc --quiet --prune=now"):
        _git(work, *arguments.split())
    revisions = Manifest.read(work / "results/published").every_revision()
    return _megabytes(work / "results"), _megabytes(work / ".git/objects"), len(revisions)


def _update(work: Path, day: object, servers: dict[str, str]) -> Took:
    """The servers have other ports than when the folder was built."""
    text = (settings := work / "config/config.yaml").read_text()
    for key, url in servers.items():
        text = re.sub(f"(?m)^{key}: .*", f"{key}: {url}", text)
    settings.write_text(text)
    return command("kpibook", "update", "--date", day, cwd=work)


def _build_first_year(servers: dict[str, str], work: Path) -> None:
    stores = {refdes: refdes if refdes in STORES else "" for refdes in NAMES}
    new_working_folder(work, stores, zarr_url="s3://bucket", **servers, **_WITNESSES)
    write_all(work, build_witnesses())
    write_baseline(work, NAMES)
    command("kpibook", "init", cwd=work)
    for day in (_JULY, FIRST):
        _update(work, day, servers)


def _seal_period(name: str, history: History) -> None:
    """Seal a period's tables, with no notebooks, pages or checks."""
    inputs = Inputs.of(name, load_settings())
    cells, sources = history.assemble(weeks := inputs.period_weeks)
    files = encode_period(name, weeks, cells, sources, history.list_captures(sources), None, ())
    files |= {CHECKS.file: CHECKS.encode(CHECKS.frame())}
    write_all(inputs.folder, files | {"metrics.json": b'{"context": {"sent": null}}'})
    packet = gather_packet(Report(inputs.folder), inputs.settings, {})
    with patch("kpibook.record.seal.check_headline"):
        seal(inputs.workspace.published, packet, basis=inputs.basis)
    shutil.rmtree(inputs.folder)


def _share(source: str, target: str) -> None:
    """Copy a file, or link it if it is never rewritten. Ten years weigh 5 GB."""
    if not re.search(r"/results/(published/|receipts/.*/|.*\.(zip|gz)$)", source):
        shutil.copy2(source, target)
    elif not Path(target).exists():
        os.link(source, target)


_copy = partial(shutil.copytree, copy_function=_share, dirs_exist_ok=True)


def _clone(source: Path, work: Path, *leave_out: str) -> Path:
    """Add what git would bring to a folder."""
    _copy(source, work, ignore=shutil.ignore_patterns("results", ".snakemake", ".built"))
    skip = shutil.ignore_patterns("manifest.json", *leave_out)
    _copy(source / "results/published", work / "results/published", ignore=skip)
    return work


def _build_tenth_year(first: Path, decade: Path, work: Path) -> None:
    """The first year's two reports take the place of the decade's last two."""
    _clone(decade, work, f"*{_JULY}*", f"*{FIRST}*")
    with chdir(work):
        history = History(load_settings().workspace)
        for name in history.manifest.periods_behind(10):
            if name != "all":
                _seal_period(name, history)
    (_clone(first, work) / "results/published/manifest.json").unlink()
    command("kpibook", "update", "--date", FIRST, cwd=work)


def _clear(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def run(folder: Path, small: bool) -> Iterator[Row]:
    if small:  # Two months of reports and periods take minutes at any size.
        return
    bucket, work = folder / "update-bucket", folder / "update"
    for refdes, shape in STORES.items():
        link_store(shape.build(folder, False), bucket / refdes)
    with (
        archive_server(161, False, stop=NEXT, delay=DELAY_SECONDS) as url,
        far_server(bucket) as (endpoint, _),
    ):
        servers = {"archive_url": url, "s3_endpoint": endpoint}
        first = cached(folder / "first-year", partial(_build_first_year, servers))
        build = partial(seal_history, names=NAMES, months=120, place=place_receipts)
        decade = cached(folder / "history-receipts", build)
        tenth = cached(folder / "tenth-year", partial(_build_tenth_year, first, decade))
        for shape in (LONG, SHORT):
            link_store(shape.build(folder, False), later := folder / "far-later")
            append_month(later)
            for refdes in (refdes for refdes in STORES if STORES[refdes] is shape):
                link_store(later, bucket / refdes)

        for label, source in {"first": first, "tenth": tenth}.items():
            took = _update(_clone(source, _clear(work)), _QUIET_DAY, servers)
            yield (
                f"`kpibook update` with nothing due, in a fresh clone, {label} year",
                took,
                _NO_SITE,
            )
        late = _update(_copy(tenth, _clear(work)), NEXT, servers)
        before = _commit_and_weigh(_copy(first, _clear(work)))
        took = _update(work, NEXT, servers)
    disk, git, count = (new - old for new, old in zip(_commit_and_weigh(work), before, strict=True))
    weight = f"{count} revisions add {disk:.0f} MB on disk and {git:.1f} MB in git"
    yield f"`kpibook update` of a month, {len(NAMES)} instruments, first year", took, weight
    yield "The same in the tenth year", late, f"{late.seconds / took.seconds:.2f} times as long"
    quarter, bundle = "fy-2026-q4", work / "bundle.zip"
    took = command("kpibook", "bundle", quarter, "--out", bundle, cwd=work)
    yield f"`kpibook bundle {quarter}`", took, f"{bundle.stat().st_size / 1e6:.1f} MB"
    yield "`kpibook verify` on that bundle", command("kpibook", "verify", bundle), ""
