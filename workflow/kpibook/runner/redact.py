"""The places and secrets that never go into a notebook, a page or a packet."""

import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from kpibook.bundled import PACKAGE, ROOT
from kpibook.config.locations import local_path
from kpibook.config.settings import LOCATIONS, RECORDED, Settings
from kpibook.config.sheet import decode

_HOME = re.compile(
    r"(?:file://|(?<![\w.~/-]))(?:(?:/[\w.-]+){0,4}/(?:home|Users)/[^\s/:,;\"')]+|/root\b)"
    r"|\b[A-Za-z]:[\\/]+Users[\\/]+(?:[^\\/\n\"':]+(?=[\\/])|[^\s\"']+)"
)
"""Anybody's home folder, on Linux, macOS or Windows."""
_NAMED_SECRET = re.compile(
    r"(?i)((?:password|passwd|secret|token|auth|authorization|(?:api|access|secret)[-_]?key(?:_id)?|_pat)"
    r"[\"']?[ \t]*[=:][ \t]*(?:bearer |basic |token )?|--(?:password|token) |\bbearer )"
    r"(?:\"[^\"\n]*\"|'[^'\n]*'|\([^)\n]*\)|\S+)"
)
_KEY = re.compile(r"\b(?:gh[opsu]_|github_pat_|pn[ub]_|AKIA|ASIA)\w{16,}")
"""The keys of GitHub, Prefect and AWS, which the earlier tool ran with."""


def _spellings(location: str) -> list[str]:
    """The ways in which a message may name a location. A bare file name gives nothing away."""
    if "://" in location and not location.startswith("file:"):
        return [location, urlsplit(location).hostname or location]
    path = local_path(location)
    return [
        str(spelling)
        for spelling in (path, path.resolve())
        if len(spelling.parts) > 1 and spelling != Path.cwd()
    ]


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
    secrets = re.compile(r"(\w://)(?:[^\s/\"'<>]*@)?([^\s?\"'<>]*)(?:\?[^\s\"'<>]*)?")
    return lambda text: secrets.sub(r"\1\2", pattern.sub(lambda m: words[m[0]], text))


def redact_log(data: bytes, settings: Settings) -> bytes:
    """A log may come from another machine, and from programs that print their secrets."""
    text = _HOME.sub("~", make_redactor(settings)(decode(data)))
    return _KEY.sub("<hidden>", _NAMED_SECRET.sub(r"\1<hidden>", text)).encode()


def hide_settings(arguments: Sequence[str]) -> list[str]:
    """A command line without the value of any setting that may hold a secret."""
    private = Settings.model_fields.keys() - {*RECORDED, "refresh", "may_read"}
    setting = re.compile(rf"({'|'.join(sorted(private))})\s*=.*", re.DOTALL)
    return [setting.sub(r"\1=<hidden>", argument) for argument in arguments]
