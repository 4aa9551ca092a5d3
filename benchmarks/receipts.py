"""Synthetic captures of the real array's size, written with no source to read."""

import random
from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache
from itertools import chain, product, starmap
from pathlib import Path

from benchmarks.crawl import CLASSES
from kpibook.model.metrics import CLIMATOLOGY, GROSS_RANGE
from kpibook.model.tables import FILES, FLAGS, LISTINGS, RECORDS, STORES, encode_frames
from kpibook.sources import ARCHIVE, ZARR
from kpibook.sources.capture import CATALOG, Capture
from kpibook.weeks import Window


@lru_cache(maxsize=20_000)  # Three reports list each day.
def _list_files(refdes: str, day: date) -> list[tuple[str, ...]]:
    """The files of a day, which are the same in every report. One day in fifty has none."""
    code, chance = refdes.rpartition("-")[2], random.Random(f"{refdes}{day}")
    _, files, mib = CLASSES[code[:5]]
    folder, stem = f"{day:%Y/%m/%d/}"[: 11 if files > 1 else 8], f"{code}_192.0.2.1_{day:%Y%m%d}T"
    return [
        (refdes, folder, f"{stem}{number:04}_UTC.dat", f"{mib * chance.uniform(0.9, 1):.1f}M")
        for number in range(files * (chance.random() > 0.02))
    ]


def _count_flags(refdes: str, day: date) -> Iterator[tuple[object, ...]]:
    chance = random.Random(f"{refdes}{day}")
    for name in (f"parameter_{number}" for number in range(5)):
        bad = int(86400 * min(chance.expovariate(40), 1))
        yield refdes, str(day), name, CLIMATOLOGY, 1, 86400 - bad, 0, bad, 0, 0, 0, 0
        yield refdes, str(day), name, GROSS_RANGE, 1, 86400 - bad, 0, 0, bad, 0, 0, 0


def place_receipts(work: Path, name: str, names: Sequence[str], weeks: Sequence[str]) -> None:
    """Both captures of a date, with a baseline to match."""
    window, stored = Window.of(weeks), [refdes for refdes in names if "CTD" in refdes]
    files = FILES.frame(chain(*starmap(_list_files, product(names, window.days))))
    listed, stored_days = files.refDes.value_counts(), list(product(stored, window.days))
    outcomes = {refdes: "read" if refdes in stored else "no_store" for refdes in names}
    receipts = {
        ARCHIVE: {
            LISTINGS: LISTINGS.frame(
                (refdes, "", "read", listed.get(refdes, 0), 0, "", 1, "", "") for refdes in names
            ),
            FILES: files,
        },
        ZARR: {
            STORES: STORES.frame((*pair, "", None, None, "", "", "") for pair in outcomes.items()),
            RECORDS: RECORDS.frame((refdes, str(day), 86400, 0) for refdes, day in stored_days),
            FLAGS: FLAGS.frame(chain(*starmap(_count_flags, stored_days))),
        },
    }
    for source, frames in receipts.items():
        capture = Capture(
            source=source, kind="receipts", window=window, instruments=list(names), synthetic=True
        )
        catalog = {CATALOG: (work / "catalog.csv").read_bytes()}
        capture.commit(work / "results" / name, encode_frames(frames) | catalog)
    rows = ["refDes,original_p95_weekly_bytes"]
    for refdes in names:
        _, count, mib = CLASSES[refdes.rpartition("-")[2][:5]]
        rows.append(f"{refdes},{7 * count * mib * 2**20}")
    (work / "config/original_expected.csv").write_text("\n".join(rows))
