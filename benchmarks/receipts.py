"""Synthetic captures of the real array's size, written with no source to read."""

import random
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

from benchmarks.crawl import CLASSES
from kpibook.model.metrics import CLIMATOLOGY, GROSS_RANGE
from kpibook.model.tables import FILES, FLAGS, LISTINGS, RECORDS, STORES, encode_frames
from kpibook.sources import ARCHIVE, ZARR
from kpibook.sources.capture import CATALOG, Capture
from kpibook.weeks import Window


def _list_files(refdes: str, day: date) -> Iterator[tuple[str, ...]]:
    """Every report lists the same for a day. One day in fifty has nothing."""
    code, chance = refdes.rpartition("-")[2], random.Random(f"{refdes}{day}")
    _, files, mib = CLASSES[code[:5]]
    folder, stem = f"{day:%Y/%m/%d/}"[: 11 if files > 1 else 8], f"{code}_192.0.2.1_{day:%Y%m%d}T"
    for number in range(files * (chance.random() > 0.02)):
        yield refdes, folder, f"{stem}{number:04}_UTC.dat", f"{mib * chance.uniform(0.9, 1):.1f}M"


def _count_flags(refdes: str, day: date) -> Iterator[tuple[object, ...]]:
    chance = random.Random(f"{refdes}{day}")
    for name in (f"parameter_{number}" for number in range(5)):
        bad = int(86400 * min(chance.expovariate(40), 1))
        yield refdes, str(day), name, CLIMATOLOGY, 1, 86400 - bad, 0, bad, 0, 0, 0, 0
        yield refdes, str(day), name, GROSS_RANGE, 1, 86400 - bad, 0, 0, bad, 0, 0, 0


def place_receipts(work: Path, name: str, names: Sequence[str], weeks: Sequence[str]) -> None:
    """With a baseline to match."""
    window, stored = Window.of(weeks), [it for it in names if "CTD" in it]
    files = FILES.frame(row for it in names for day in window.days for row in _list_files(it, day))
    listed = files.refDes.value_counts()
    outcomes = {it: "read" if it in stored else "no_store" for it in names}
    receipts = {
        ARCHIVE: {
            LISTINGS: LISTINGS.frame(
                (it, "", "read", listed.get(it, 0), 0, "", 1, "", "") for it in names
            ),
            FILES: files,
        },
        ZARR: {
            STORES: STORES.frame((*it, "", None, None, "", "", "") for it in outcomes.items()),
            RECORDS: RECORDS.frame(
                (it, str(day), 86400, 0) for it in stored for day in window.days
            ),
            FLAGS: FLAGS.frame(
                row for it in stored for day in window.days for row in _count_flags(it, day)
            ),
        },
    }
    for source, frames in receipts.items():
        capture = Capture(
            source=source, kind="receipts", window=window, instruments=list(names), synthetic=True
        )
        catalog = {CATALOG: (work / "catalog.csv").read_bytes()}
        capture.commit(work / "results" / name, encode_frames(frames) | catalog)
    sizes = (CLASSES[it.rpartition("-")[2][:5]] for it in names)
    rows = [
        f"{it},{7 * count * mib * 2**20}" for it, (_, count, mib) in zip(names, sizes, strict=True)
    ]
    (work / "config/original_expected.csv").write_text(
        "\n".join(["refDes,original_p95_weekly_bytes", *rows])
    )
