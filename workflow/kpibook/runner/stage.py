"""The first thing that every notebook opens."""

import json
import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from kpibook.config import settings
from kpibook.config.curated import Curated
from kpibook.config.settings import (
    PRIVATE_VARIABLE,
    READABLE,
    Options,
    Settings,
    load_settings,
    read_name,
)
from kpibook.errors import UserError
from kpibook.files import write_all
from kpibook.model.tables import Files
from kpibook.model.workspace import CONFIG, PUBLISHED, Workspace, enter_working_folder
from kpibook.progress import log, log_to
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.runner.reading import ask_witnesses, read_source
from kpibook.sources import ARCHIVE
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.weeks import describe_runs, timestamp

SCRATCH_PREFIX = "kpibook-"
TICKET = "kpibook.ticket"
"""A job leaves its ticket here, in its kernel's temporary folder, for as long as it runs."""


def load_job_settings(parameters: dict[str, Any], config: Path = CONFIG) -> Settings:
    """A parameter that is None takes the value in `config.yaml`."""
    private = json.loads(os.environ.get(PRIVATE_VARIABLE, "{}"))
    values = {key: value for key, value in private.items() if value is not None}
    values |= {
        key: value for key in Settings.model_fields if (value := parameters.get(key)) is not None
    }
    return load_settings(values, config / settings.FILE.name)


@dataclass
class Stage(Inputs):
    """A report's inputs, and a new folder for what is made of them.

    No parameter can lead a notebook's writes elsewhere. Only `kpibook.runner` moves them on.
    """

    read_source: bool = False

    @classmethod
    def open(
        cls, report: str, workspace: str = ".", config: str = "config", **given: Any
    ) -> "Stage":
        name, start = read_name(report), Path(workspace).expanduser().resolve()
        if not start.is_dir():
            raise UserError(f"The workspace {workspace} does not exist. Give a working folder.")
        is_asked = given.get("read_source") is True
        bag = next(
            (folder for folder in (start, *start.parents) if (folder / "bagit.txt").exists()), None
        )
        if bag and not is_asked and (packet := Report(bag / "data")).document.name == name:
            # A notebook in a packet works from that packet's own inputs, wherever it lies.
            results = bag.parents[2] if bag.parent.parent.name == PUBLISHED else bag
            place = Workspace(results, packet.folder / config)
            stage = cls(name, load_job_settings(given, place.config), place)
            stage.folder, stage.captures = packet.folder, packet.captures
            stage.witnesses, stage.sealed = packet.witnesses, None
            stage.curated = Curated.read(place.config, sealed=True)
            own = packet.document.options.model_dump()
            stage.options = Options(
                **own | stage.settings.export(*own.keys() & stage.settings.model_fields_set)
            )
        else:
            enter_working_folder(start, "Set the parameter `workspace` to one, or to a packet.")
            given |= {"refresh": True, "may_read": READABLE} if is_asked else {}
            chosen = load_job_settings(given, Path(config))
            stage = cls(name, chosen, Workspace(chosen.results_dir, Path(config)), is_asked)
        if not stage.workspace.config.is_dir() and config != CONFIG.name:
            raise UserError(
                f"{stage.workspace.config.resolve()} does not exist. Set `config` to a folder, "
                "by its full path or from the working folder."
            )
        log_to(stage.scratch)
        if Path(tempfile.gettempdir(), TICKET).is_file():
            print(f"The workflow ran this at {timestamp()}, to build {stage.folder}.")
        else:
            print(
                f"Run by hand, this reads {stage.folder} and {stage.workspace.config}/, "
                f"and writes only to {stage.scratch}"
            )
        stage._name_overridden()
        return stage

    def _name_overridden(self) -> None:
        """An executed notebook keeps its job's settings, whatever `config.yaml` has come to say."""
        try:
            filed = load_job_settings({}, self.workspace.config)
        except UserError:  # The file's slip is in a value that a parameter has replaced.
            return
        for key in (key for key in settings.RECORDED if key in filed.model_fields_set):
            if getattr(filed, key) != getattr(self.settings, key):
                print(f"The parameter `{key}` overrides config.yaml. Set it to None to use that.")

    @cached_property
    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{SCRATCH_PREFIX}{self.name}-"))

    @cached_property
    def built(self) -> Report:
        """What the stages before this one have made."""
        if not (built := Report(self.folder)).is_built:
            raise UserError(f"{self.name} is not built. Run Snakemake for it first.")
        return built

    def holds(self, ticket: str | None) -> bool:
        """Whether a job is running this. The ticket in a notebook that it left is spent."""
        path = Path(tempfile.gettempdir(), TICKET)
        return path.is_file() and path.read_text() == ticket

    def capture(self, source: Source, ticket: str | None, threads: int = 1) -> Capture:
        """The date's receipts. They are read anew only if a job's ticket or a person asks."""
        decision, kept = self.decide(source), self.captures.get(source)
        window, is_job = decision.window, self.holds(ticket)
        if decision.reads and (self.read_source or (is_job and ticket != (kept and kept.ticket))):
            log.info("%s: reading %s to %s, as %s", source, window.start, window.end, decision.why)
            capture = read_source(self, source, self.scratch, ticket or "", threads)
        elif kept is None or not kept.has_receipts:
            raise self.refuse(f"{source} receipts")
        elif is_job or not (self.settings.start or self.settings.end):
            log.info("%s: not read, as the capture of %s stands", source, kept.captured_at)
            capture = kept
        elif set(window.weeks) <= set(kept.weeks):
            capture = kept.model_copy(update={"window": window})
        else:
            raise self.refuse(f"{source} receipts for all of {window.start} to {window.end}")
        for refdes, weeks in capture.withheld().items():
            log.warning("%s: unobserved in %s", refdes, describe_runs(weeks))
        return capture

    def hear_witnesses(self, ticket: str | None) -> dict[Source, Capture]:
        """What the witnesses have said. They are asked only by a job, or if a person asks."""
        if ARCHIVE not in self.captures:
            raise UserError(f"{self.name} has no delivery capture. Run Snakemake for it first.")
        is_asking = self.read_source or self.holds(ticket)
        return ask_witnesses(self, self.scratch) if is_asking else self.witnesses

    def refuse(self, lacking: str) -> UserError:
        return UserError(
            f"{self.name} has no {lacking}. A notebook reads no source unless asked: set "
            "read_source = True to read it into the scratch folder."
        )

    def write(self, files: Files) -> list[PurePath]:
        write_all(self.scratch, files)
        log.info("wrote %s", ", ".join(files))
        return list(map(PurePath, files))
