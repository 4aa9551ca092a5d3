"""Which EarthScope station each seismometer and low-frequency hydrophone is at."""

import re
from typing import Annotated

from pydantic import AfterValidator

from kpibook.model.values import parse_refdes

STATIONS: dict[str, str | None] = {
    "OBSSPA301": "AXAS1",
    "OBSSPA302": "AXAS2",
    "OBSSPA303": "AXEC1",
    "OBSSPA304": "AXEC3",
    "OBSSPA305": "AXID1",
    "OBSSPA101": "HYS11",
    "OBSSPA102": "HYS12",
    "OBSSPA103": "HYS13",
    "OBSBBA303": "AXBA1",
    "OBSBBA301": "AXCC1",
    "OBSBBA302": "AXEC2",
    "OBSBBA101": "HYS14",
    "OBSBBA102": "HYSB1",
    "HYDLFA301": "AXBA1",
    "HYDLFA305": "AXCC1",
    "HYDLFA304": "AXEC2",
    "HYDLFA104": "HYS14",
    "HYDLFA101": "HYSB1",
}


def _station(code: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]{1,8}", code):
        raise ValueError("is not a station's code, such as AXCC1.")
    return code.upper()


def _instrument(name: str) -> str:
    return name.upper() if name.isalnum() else parse_refdes(name)


Stations = dict[
    Annotated[str, AfterValidator(_instrument)], Annotated[str, AfterValidator(_station)] | None
]
