"""The settings that say where something is: URLs, folders and EarthScope's stations."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from kpibook.config.values import parse_refdes

SERVICES = {
    "nereus_url": "https://nereus.ooirsn.uw.edu/api/public/v1/instruments/operational-status",
    "mustang_url": "https://service.earthscope.org/mustang/measurements/1/query",
    "qc_lookup_url": "https://raw.githubusercontent.com/oceanobservatories/qc-lookup/master/qartod",
}
"""The public services that only explain. No score rests on them."""
OFF = "null"


def _http_url(url: str) -> str:
    with suppress(ValueError):  # As from a port that is no number.
        parts = urlsplit(url)
        has_host = parts.hostname and parts.port != 0 and " " not in parts.netloc
        if parts.scheme in ("http", "https") and has_host and url.isprintable():
            return url
    raise ValueError("is not a URL such as https://HOST/PATH.")


def _location(text: str) -> str:
    if "://" in text and not re.match(r"(s3|https?)://[^/]|file:///", text):
        raise ValueError("is not s3://BUCKET, an HTTP(S) URL or a folder.")
    return _http_url(text) if text.startswith(("http://", "https://")) else text


def _turn_off(value: object) -> object:
    return OFF if str(value).strip().lower() in (OFF, "none", "off", "false", "~", "") else value


def _service(text: str) -> str:
    if text.startswith("s3://"):
        raise ValueError("is not an HTTP(S) URL, a local path or null.")
    return _location(text)


def local_path(location: str) -> Path:
    """The path of a location that names no server."""
    if location.startswith("file://"):
        location = unquote(location.removeprefix("file://"))
    return Path(os.path.expanduser(location))


HttpUrl = Annotated[str, AfterValidator(_http_url)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_location)]
Service = Annotated[str, BeforeValidator(_turn_off), AfterValidator(_service)]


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
