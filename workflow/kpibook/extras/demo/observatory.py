"""The demo's observatory: fourteen made-up instruments, most with a fault."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpibook.config.rows import CORRECTIONS, HEADERS, OVERRIDES, STATUS
from kpibook.extras.demo.archive import Archive
from kpibook.extras.demo.stores import join_digits, seconds, write_store
from kpibook.extras.demo.witnesses import format_annotations, format_availability, format_limits
from kpibook.files import encode_json, write_all, write_atomic
from kpibook.model.instruments import class_of
from kpibook.weeks import DAY

DATE = date(2026, 8, 3)
EARLIER_DATE = date(2026, 6, 1)
"""With its report, the demo has a whole quarter, and figures to compare the latest with."""
FIRST_DAY = date(2026, 2, 2)
DAYS = [FIRST_DAY + n * DAY for n in range((DATE - FIRST_DAY).days)]
SEED = 2026
RECORDS_A_DAY = 96
KIB, MIB = 2**10, 2**20

Share = Callable[[date], float]


def steady(day: date) -> float:
    return 1.0


def never(day: date) -> float:
    return 0.0


def during(start: str, stop: str, share: float, otherwise: float = 1.0) -> Share:
    return lambda day: share if start <= str(day) < stop else otherwise


def ramp(start: str, first: float, last: float) -> Share:
    span = (DATE - date.fromisoformat(start)).days
    return lambda day: last + (first - last) * min((DATE - day).days / span, 1)


@dataclass(frozen=True)
class Device:
    refdes: str
    file_bytes: int
    files_a_day: int = 1
    delivers: Share = steady
    """The share of a day's usual bytes that arrives."""
    parameters: tuple[str, ...] | None = None
    """None for no store, and empty for a store with no flags."""
    fails: Share = never
    """The share of the first parameter's values that is out of range."""
    bins: int = 1
    limits: tuple[float, float] = (-10, 13)
    """The limits as they are published today. The flags were made with an upper limit of 13."""


_OUTAGE = during("2026-06-08", "2026-06-29", 0)
_FLOODED = during("2026-04-27", "2026-06-15", 0)
_GAP = during("2026-07-15", "2026-07-18", 0)
_DRIFT = ramp("2026-06-01", 0, 0.9)
_CTD = ("temperature", "salinity", "pressure")
INSTRUMENTS = [
    Device("SY01BASE-LJ01A-01-CTDPFB901", 4500 * KIB, parameters=_CTD),
    Device("SY01BASE-LJ01A-02-PRESTA901", 1400 * KIB, parameters=("pressure",)),
    # A 2-D store, whose farthest bin is out of the beams' reach.
    Device(
        "SY01BASE-LJ01A-03-ADCPTE901", 90 * MIB, parameters=("velocity",), bins=20, limits=(7, 13)
    ),
    # A fixed score hides this hydrophone's outage.
    Device("SY01BASE-LJ01A-04-HYDBBA901", 37 * MIB, 6, during("2026-07-13", "2027", 0)),
    # A seismometer has no folder in the archive. Its gaps are in `_CHANNELS`.
    Device("SY01BASE-LJ01A-05-OBSBBA901", 0, 0),
    # An outage of a whole node, which nobody has entered.
    Device("SY02VENT-MJ02B-01-CTDPFB902", 3300 * KIB, 1, _OUTAGE, _CTD),
    Device("SY02VENT-MJ02B-02-TMPSFA902", 2500 * KIB, 1, _OUTAGE, ("temperature",)),
    # A failure and its repair, both entered.
    Device("SY02VENT-MJ02C-03-OPTAAD902", 13 * MIB, 1, _FLOODED, ("absorption",)),
    # A camera that was slowed on purpose.
    Device("SY02VENT-MJ02C-04-CAMDSB902", 17 * MIB, 6, during("2026-06-01", "2027", 0.5)),
    Device("SY02VENT-MJ02C-05-BOTPTA902", 16 * MIB, parameters=()),
    # A failing sensor: its data arrive, and more and more of them are out of range.
    Device("SY03RISE-SF03A-2A-PHSENA903", 31 * KIB, parameters=("ph",), fails=_DRIFT),
    # A lamp that is wearing out.
    Device("SY03RISE-SF03A-2B-NUTNRA903", 9 * MIB, 1, ramp("2026-05-04", 1, 0.6), ("nitrate",)),
    # A test with wrong limits, which a curated row excludes. They have since been mended.
    Device(
        "SY03RISE-SF03A-3A-PARADA903", 10 * MIB, parameters=("par",), fails=steady, limits=(0, 30)
    ),
    Device("SY03RISE-SF03A-3B-FLORTD903", 5300 * KIB, 1, _GAP, ("chlorophyll", "backscatter")),
]
_CURATED = {
    CORRECTIONS: [],
    STATUS: [
        "SY02VENT-MJ02C-03-OPTAAD902,failed,2026-04-27,2026-06-15,,Synthetic: flooded",
        "SY02VENT-MJ02C-04-CAMDSB902,reduced,2026-06-01,,357 MiB,Synthetic: rate halved",
    ],
    OVERRIDES: [
        "*-OBS*,,,100,100,exclude,Synthetic: delivers to another archive",
        "*-HYDBBA*,,,100,100,exclude,Synthetic: its data may be diverted",
        "SY03RISE-SF03A-3A-PARADA903,,,,,exclude,Synthetic: the gross-range limits are wrong",
    ],
}
_STATION = "SYN01"
_DOWN = during("2026-06-29", "2026-07-04", 0)
_CHANNELS: dict[str, Share] = {
    "MHZ": _DOWN,
    "HHZ": lambda day: _DOWN(day) * during("2026-05-25", "2026-06-08", 0.4)(day),
}
"""The seismometer is diverted for two weeks, and later down for five days."""
_UNCOMPUTED_DAYS = 4
_ANNOTATIONS = [
    (
        *(1, "SY02VENT-MJ02B", "2026-06-08T00:10", "2026-06-28T22:40"),
        "Synthetic: a ground fault cut the power to this node. It was isolated on 28 June.",
    ),
    (2, "SY03RISE-SF03A-2A-PHSENA903", "2026-06-20T00:00", None, "Synthetic: the reagent is low."),
]


def build_witnesses() -> dict[str, bytes]:
    """What the witnesses would answer, as files below `synthetic/`."""
    availability = {
        (_STATION, channel, day): 100 * share(day)
        for channel, share in _CHANNELS.items()
        for day in DAYS[:-_UNCOMPUTED_DAYS]
    }
    files, statuses = {"mustang.txt": format_availability(availability)}, {}
    limits: dict[str, list[tuple[str, str, object]]] = defaultdict(list)
    for instrument in INSTRUMENTS:
        refdes = instrument.refdes
        statuses[refdes] = "OPERATIONAL" if instrument.delivers(DATE) else "FAILED"
        notes: list[Any] = [note for note in _ANNOTATIONS if refdes.startswith(note[1])]
        files[f"zarr/annotations/{refdes}.json"] = format_annotations(notes)
        for name in instrument.parameters or ():
            limits[class_of(refdes).lower()].append((refdes, name, list(instrument.limits)))
    for name, rows in limits.items():
        files[f"limits/{name}/{name}_qartod_gross_range_test_values.csv"] = format_limits(rows)
    return files | {"nereus.json": encode_json(statuses)}


def build_archive() -> Archive:
    archive, random = Archive(), np.random.default_rng(SEED)
    for instrument in INSTRUMENTS:
        subsite, node, _, code = instrument.refdes.split("-")
        for day in DAYS:
            if share := instrument.delivers(day):
                jitter = random.uniform(0.995, 1.005, instrument.files_a_day)
                sizes = (instrument.file_bytes * share * jitter).astype(int).tolist()
                archive.add_day(f"{subsite}/{node}/{code}", code, day, sizes)
        if instrument.files_a_day:
            archive.add(f"{subsite}/{node}/{code}/Calibrations", None)
            archive.add(f"{subsite}/{node}/{code}/readme.rtf", 827)
    return archive


def build_arrays(instrument: Device) -> dict[str, NDArray[Any]]:
    random = np.random.default_rng([SEED, *instrument.refdes.encode()])
    days = [day for day in DAYS if instrument.delivers(day)]
    of_day = np.arange(RECORDS_A_DAY) * 86400 / RECORDS_A_DAY
    time = (np.array([seconds(day) for day in days])[:, None] + of_day).ravel()
    arrays: dict[str, NDArray[Any]] = {"time": time}
    shape = (len(time), instrument.bins)
    for number, name in enumerate(instrument.parameters or ()):
        values = 10 + np.sin(time / 7116)[:, None] + random.normal(0, 0.25, shape)
        chances = [instrument.fails(day) if number == 0 else 0 for day in days]
        chance = np.repeat(chances, RECORDS_A_DAY)
        values[random.random(shape) < chance[:, None]] += 6
        values[:, 19:] += 6
        gross = np.where(values > 13, 4, 1).astype(np.uint8)
        climate = np.where(abs(values - 10) > 1.4, 3, 1).astype(np.uint8)
        arrays[name] = values.round(2)
        arrays[f"{name}_qartod_executed"] = join_digits(gross, climate)
        arrays[f"{name}_qartod_results"] = np.maximum(gross, climate)
    return {name: array.squeeze() for name, array in arrays.items()}


def write_observatory(folder: Path, archive_url: str) -> None:
    """Write the sources, the witnesses and `config/`. A curated file that exists is kept."""
    settings = [
        "# The synthetic observatory. Its archive is served only while `kpibook demo` runs.",
        "synthetic: true",
        f"date: {DATE}",
        "sites: synthetic/catalog.csv",
        "zarr_url: synthetic/zarr",
        f"archive_url: {archive_url}",
        "nereus_url: synthetic/nereus.json",
        "mustang_url: synthetic/mustang.txt",
        "qc_lookup_url: synthetic/limits",
        f"stations: {{OBSBBA901: {_STATION}}}",
    ]
    curated = {name: [HEADERS[name], *rows] for name, rows in _CURATED.items()}
    # `config.yaml` comes first, since it marks the folder as a demo that may be written again.
    for name, rows in {"config.yaml": settings, **curated}.items():
        if not (path := folder / "config" / name).exists():
            write_atomic(path, "\n".join([*rows, ""]).encode())
    catalog = ["refDes,instrument,zarrFile"]
    for instrument in INSTRUMENTS:
        store = "" if instrument.parameters is None else f"{instrument.refdes}-synthetic"
        catalog.append(f"{instrument.refdes},{instrument.refdes[-9:-4]}-SYNTHETIC,{store}")
        if store:
            write_store(folder / "synthetic/zarr" / store, build_arrays(instrument), rows=6000)
    write_atomic(folder / "synthetic/catalog.csv", "\n".join([*catalog, ""]).encode())
    write_all(folder / "synthetic", build_witnesses())
