"""The places and secrets that never go into a notebook, a page or a packet."""

import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from kpibook.bundled import PACKAGE, ROOT
from kpibook.model.locations import local_path
from kpibook.model.settings import LOCATIONS, RECORDED, Settings


def _spellings(location: str) -> list[str]:
    """The ways in which a message may name a location. A bare file name gives nothing away."""
    if "://" in location and not location.startswith("file:"):
        return [location, urlsplit(location).hostname or location]
    path = local_path(location)
    return [str(it) for it in (path, path.resolve()) if len(it.parts) > 1 and it != Path.cwd()]


def make_redactor(settings: Settings) -> Callable[[str], str]:
    """An error or a warning may name a place. That helps in a terminal, but must not be kept."""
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
    for key in (*LOCATIONS, "dask_scheduler"):
        if settings.is_own(key):
            words |= dict.fromkeys(_spellings(getattr(settings, key)), f"<{key}>")
    known = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w+/.<])(?:{known})(?:(?<=/)|(?![\w-]))")
    secrets = re.compile(r"(\w://)(?:[^\s/@\"'<>]*@)?([^\s?\"'<>]*)(?:\?[^\s\"'<>]*)?")
    return lambda text: secrets.sub(r"\1\2", pattern.sub(lambda m: words[m[0]], text))


def hide_settings(arguments: Sequence[str]) -> list[str]:
    """A command line without the value of any setting that may hold a secret."""
    private = Settings.model_fields.keys() - {*RECORDED, "refresh", "may_read"}
    setting = re.compile(rf"({'|'.join(sorted(private))})\s*=.*", re.DOTALL)
    return [setting.sub(r"\1=<hidden>", it) for it in arguments]
