"""Disclosure version 1: what never goes into a notebook, a page or a packet."""

import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kpibook.bundled import PACKAGE, ROOT
from kpibook.config.settings import Settings

WITHHELD = "(not recorded)"
_LOCATIONS = ("sites", "archive_url", "zarr_url", "s3_endpoint")
_RECORDED = (
    *("date", "start", "end", "period", "decompose", "allow_incomplete", "s3_region"),
    *(
        "path_overrides",
        "ignore",
        "connections",
        "timeout_seconds",
        "synthetic",
        "year_start_month",
    ),
)


def disclose_settings(settings: Settings) -> dict[str, Any]:
    """The settings that bear on a report. A location is told only if it is OOI's public one."""
    values, defaults = settings.model_dump(mode="json"), Settings().model_dump(mode="json")
    located = {key: values[key] if values[key] == defaults[key] else WITHHELD for key in _LOCATIONS}
    return {key: values[key] for key in _RECORDED} | located


def make_redactor(settings: Settings) -> Callable[[str], str]:
    """kpibook prints no path or URL of its own accord, but a library's warning or error may."""
    folders = {
        Path.home(): "~",
        Path(tempfile.gettempdir()): "<temporary>",
        Path(sys.base_prefix): "<python>",
        Path(sys.prefix): "<python>",
        ROOT: "<kpibook>",
        PACKAGE: "<kpibook>",
        settings.results_dir.resolve(): "results",
        Path.cwd(): ".",
    }
    words = {str(folder): word for folder, word in folders.items() if folder != folder.parent}
    for key in (*_LOCATIONS, "dask_scheduler"):
        if (value := getattr(settings, key)) and re.match(r"/.|\w+://", value):
            words[value] = f"<{key}>"
    known = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w+/.<])(?:{known})(?:(?<=/)|(?![\w-]))")
    secrets = re.compile(r"(\w://)(?:[^\s/@\"'<>]*@)?([^\s?\"'<>]*)(?:\?[^\s\"'<>]*)?")
    return lambda text: secrets.sub(r"\1\2", pattern.sub(lambda m: words[m[0]], text))
