"""The first thing that every notebook opens."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kpibook.captures.capture import Capture, Source
from kpibook.captures.earlier import Earlier, list_earlier
from kpibook.captures.policy import Decision, decide
from kpibook.config.curated import Curated
from kpibook.config.rows import STATUS
from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.evidence.document import Options
from kpibook.evidence.kept import list_sealed_captures
from kpibook.evidence.manifest import Manifest
from kpibook.progress import log_to
from kpibook.stages.request import Request
from kpibook.weeks import Period, is_date

if TYPE_CHECKING:
    from kpibook.captures.record import Recorder

CONFIG = Path("config")
DECOMPOSE_MARK = ".stamps/decompose"
"""Present while a date's science table has `pct_climatology`, so that later runs keep it."""
STARTED_MARK = ".stamps/started"
"""Left by a run that was refused before its first job, so that `health` can tell."""


def insist_working_folder() -> None:
    if not CONFIG.is_dir():
        above = next((it for it in Path.cwd().parents if (it / CONFIG / STATUS).exists()), None)
        mend = f"Run this in {above}." if above else "Run `kpibook init` to start one here."
        raise UserError(f"This is not a working folder: it has no config/. {mend}")


def enter_working_folder() -> None:
    """JupyterLab starts a kernel beside its notebook, which may be deep inside `results/`."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / CONFIG).is_dir() and not (folder / "report.json").exists():
            os.chdir(folder)
            return
    insist_working_folder()


@dataclass
class Stage:
    name: str
    """A date or a period."""
    request: Request

    @classmethod
    def open(cls, name: str, **settings: Any) -> "Stage":
        enter_working_folder()
        stage = cls(name, Request.receive().with_config(settings))
        log_to(stage.output)
        return stage

    @property
    def settings(self) -> Settings:
        return self.request.settings

    @property
    def is_period(self) -> bool:
        return not is_date(self.name)

    @property
    def is_what_if(self) -> bool:
        return self.request.goal == "what_if"

    @property
    def folder(self) -> Path:
        return self.settings.results_dir / self.name

    @property
    def output(self) -> Path:
        return self.folder / "what-if" if self.is_what_if else self.folder

    @cached_property
    def curated(self) -> Curated:
        return Curated.read(CONFIG, self.request.instead)

    @property
    def options(self) -> Options:
        decompose = self.settings.decompose
        if decompose is None:
            decompose = (self.folder / DECOMPOSE_MARK).exists()
        return Options(ignore=self.settings.ignore, decompose=decompose)

    def period_weeks(self, manifest: Manifest) -> list[str]:
        return Period.parse(self.name, self.settings.year_start_month).weeks(manifest.weeks)

    def capture(self, source: Source) -> Capture | None:
        return Capture.find(self.folder, source)

    def list_earlier(self, decision: Decision) -> list[Earlier]:
        """The captures that a new one for this window is held against, latest first."""
        sealed = list_sealed_captures(
            self.settings.results_dir / "published", decision.window.weeks
        )
        return list_earlier(self.folder, sealed)

    def recorder(self, decision: Decision) -> "Recorder":
        from kpibook.captures.record import Recorder  # It needs pandas, and the plan does not.

        earlier = self.list_earlier(decision)
        return Recorder(self.folder, decision, self.settings, self.curated.check(), earlier)

    def decide(self, source: Source) -> Decision:
        offline = self.request.is_offline(source)
        return decide(self.folder, source, self.settings, self.curated, offline=offline)
