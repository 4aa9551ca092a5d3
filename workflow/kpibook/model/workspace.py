"""Where everything is in a working folder."""

import os
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from kpibook.errors import UserError
from kpibook.files import RUN, hold_lock

CONFIG = Path("config")
INVESTIGATIONS = Path("investigations")
PUBLISHED = "published"
SERIES, INSTRUMENTS, LENSES, RECEIPTS, CURRENT = DRAWN_FOLDERS = (
    "series",
    "instruments",
    "lenses",
    "receipts",
    "current",
)
"""With the front door, these are the parts of the site that are drawn from the packets."""
STANDING = f"{CURRENT}/standing.css"
"""This stylesheet tells each sealed page whether its revision was sent, or has been replaced."""
PAGE, NOTE, WORKBOOK, SLIDE = "index.html", "kpi_notes.md", "kpi.xlsx", "kpi_slide.png"
DOCUMENT = "report.json"
TEAM_NOTE = f"as-published/{NOTE}"
"""The note that came with an imported report. No rule writes here, so every rerun keeps it."""
SEALED = "sealed.json"
"""In a report's folder, this file names the packet that the report was sealed as."""
JOBS = ".jobs"
"""What the jobs note for their next run. It may be deleted, at the cost of an offline rebuild."""
_START_ONE = "Go to one, or run `kpibook init` to start one."
_DRAWN = re.compile(
    rf"({'|'.join(DRAWN_FOLDERS)})(/\w[-\w]*)+\.(html|json|css)|{CURRENT}/\w[-\w]*-bundle\.zip"
)


def is_drawn(name: str) -> bool:
    """Whether a path in the site is one of kpibook's own, and not a file that somebody left."""
    return _DRAWN.fullmatch(name) is not None


def name_bundle(name: str, revision: str) -> str:
    return f"{name}-{revision}-bundle"


def locate_bundle(name: str, revision: str) -> str:
    """The path in the site of a period's bundle."""
    return f"{CURRENT}/{name_bundle(name, revision)}.zip"


def name_download(path: str) -> str | None:
    """What a file of a packet, by its path in the site, is saved as. A page has no such name."""
    match = re.fullmatch(rf"{PUBLISHED}/([-\w]+)/(?:.*/)?([-\w.]+)(?<!\.html)", path, re.ASCII)
    return match and f"{match[1]}-{match[2]}"


@dataclass(frozen=True)
class Workspace:
    results: Path
    config: Path = CONFIG

    @property
    def published(self) -> Path:
        return self.results / PUBLISHED

    @property
    def front_door(self) -> Path:
        return self.results / PAGE

    def report(self, name: str) -> Path:
        return self.results / name

    def packet(self, name: str, revision: str) -> Path:
        return self.published / name / revision

    def list_drawn(self) -> list[str]:
        """The files of `DRAWN_FOLDERS`, by their paths in the site."""
        names: list[str] = []
        for top in DRAWN_FOLDERS:
            for folder, _, files in os.walk(self.results / top):
                below = os.path.relpath(folder, self.results)
                names += [f"{below}/{file}" for file in files]
        return sorted(filter(is_drawn, names))

    def lock(self, name: str = RUN) -> AbstractContextManager[None]:
        return hold_lock(self.results, name)


def require_working_folder() -> None:
    if not CONFIG.is_dir():
        marker = CONFIG / "instrument_status.csv"
        above = [folder for folder in Path.cwd().parents if (folder / marker).exists()]
        mend = f"Run this in {above[0]}." if above else "Run `kpibook init` to start one here."
        raise UserError(f"This is not a working folder: it has no config/. {mend}")


def enter_working_folder(start: Path = Path(), mend: str = _START_ONE) -> None:
    """JupyterLab starts a kernel beside its notebook, which may be deep inside `results/`."""
    for folder in (start.resolve(), *start.resolve().parents):
        if (folder / CONFIG).is_dir() and not (folder / DOCUMENT).exists():
            os.chdir(folder)
            return
    raise UserError(f"{start.resolve()} is not in a working folder, which has config/. {mend}")
