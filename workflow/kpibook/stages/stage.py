"""The first thing that every notebook opens."""

import json
import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kpibook.captures.inputs import Inputs
from kpibook.captures.record import read_source
from kpibook.errors import UserError
from kpibook.files import read_json, write_all
from kpibook.folder import ReportFolder
from kpibook.model import document, settings
from kpibook.model.curated import Curated
from kpibook.model.document import Document
from kpibook.model.settings import READABLE, Settings, load_settings, read_name
from kpibook.model.tables import Files
from kpibook.model.workspace import CONFIG, PUBLISHED, Workspace, enter_working_folder
from kpibook.progress import log, log_to
from kpibook.sources.capture import Capture
from kpibook.sources.source import Source
from kpibook.weeks import is_date, name_weeks

PRIVATE_VARIABLE = "KPIBOOK_LOCATIONS"
"""Gives a job the settings that may hold a secret. All else reaches it as parameters."""
SCRATCH_PREFIX = "kpibook-"
TICKET = "kpibook.ticket"
"""A job leaves its ticket here, in its kernel's temporary folder, for as long as it runs."""


def load_job_settings(parameters: dict[str, Any], config: Path = CONFIG) -> Settings:
    """A parameter that is None takes the value in `config.yaml`."""
    given = {
        key: it for key, it in parameters.items() if key in Settings.model_fields and it is not None
    }
    private = json.loads(os.environ.get(PRIVATE_VARIABLE, "{}"))
    return load_settings(private | given, config / settings.FILE.name)


@dataclass
class Stage(Inputs):
    """A report's inputs, and a new folder for what is made of them.

    No parameter can lead a notebook's writes elsewhere. Only `kpibook.runner` moves them on.
    """

    scratch: Path
    read_source: bool

    @staticmethod
    def open(
        report: str,
        workspace: str = ".",
        config: str = "config",
        read_source: bool = False,
        **given: Any,
    ) -> "Stage":
        name, start = read_name(report), Path(workspace).expanduser().resolve()
        if not start.is_dir():
            raise UserError(f"The workspace {workspace} does not exist. Give a working folder.")
        if not isinstance(read_source, bool):
            raise UserError(f"read_source is {read_source!r}. Write True or False.")
        bag = next((it for it in (start, *start.parents) if (it / "bagit.txt").exists()), None)
        if bag and not read_source and Document.read(bag / "data").name == name:
            stage = _InPacket.of_bag(bag, config, given)
        else:
            enter_working_folder(start)
            given |= {"refresh": True, "may_read": list(READABLE)} if read_source else {}
            chosen = load_job_settings(given, Path(config))
            place = Workspace(chosen.results_dir, Path(config))
            stage = Stage(name, chosen, place, _make_scratch(name), read_source)
        log_to(stage.scratch)
        print(f"Reads {stage.folder}, and writes only to {stage.scratch}")
        return stage

    @cached_property
    def built(self) -> ReportFolder:
        """What the stages before this one have made."""
        if not (built := ReportFolder(self.folder)).is_built:
            raise UserError(
                f"{self.folder / document.FILE} does not exist. Build it with Snakemake first."
            )
        return built

    def holds(self, ticket: str | None) -> bool:
        """Whether a job is running this. The ticket in a notebook that it left is spent."""
        path = Path(tempfile.gettempdir(), TICKET)
        return path.is_file() and path.read_text() == ticket

    def capture(self, source: Source, ticket: str | None, threads: int = 1) -> Capture:
        """The date's receipts. They are read anew only if a job's ticket or a person asks."""
        insist_dated(self.name)
        decision, kept = self.decide(source), self.captures.get(source)
        window, is_job = decision.window, self.holds(ticket)
        if decision.reads and (self.read_source or (is_job and ticket != (kept and kept.identity))):
            log.info("%s: reading %s to %s, as %s", source, window.start, window.end, decision.why)
            capture = read_source(self, source, self.scratch, ticket or "", threads)
        elif kept is None or not kept.has_receipts:
            raise self.refuse(
                f"{source} receipts"
                + (f", only a {source.weekly_file} that was {kept.kind}" if kept else "")
            )
        elif is_job or not (self.settings.start or self.settings.end):
            log.info("%s: not read, as the capture of %s stands", source, kept.captured_at)
            capture = kept
        elif set(window.weeks) <= set(kept.weeks):
            capture = kept.model_copy(update={"window": window})
        else:
            raise self.refuse(
                f"{source} receipts for {name_weeks(sorted({*window.weeks} - {*kept.weeks}))}"
            )
        for refdes, weeks in capture.withheld().items():
            log.warning(
                "%s: data have gone, so %s count as unobserved", refdes, name_weeks(sorted(weeks))
            )
        return capture

    def refuse(self, lacking: str) -> UserError:
        return UserError(
            f"{self.name} has no {lacking}. A notebook reads no source unless asked: set "
            "read_source = True to read it into the scratch folder."
        )

    def write(self, files: Files) -> list[str]:
        write_all(self.scratch, files)
        log.info("wrote %s", ", ".join(files))
        return list(files)


class _InPacket(Stage):
    """A notebook in a packet works from that packet's own inputs, wherever it lies."""

    @classmethod
    def of_bag(cls, bag: Path, config: str, given: dict[str, Any]) -> "Stage":
        data = bag / "data"
        report, recorded = Document.read(data), read_json(data / "settings.json")
        own = {
            key: recorded[key] for key in ("synthetic", "year_start_month")
        } | report.options.model_dump()
        chosen = load_job_settings(
            own | {k: it for k, it in given.items() if it is not None}, data / config
        )
        results = bag.parents[2] if bag.parent.parent.name == PUBLISHED else data
        stage = cls(
            report.name,
            chosen,
            Workspace(results, data / config),
            _make_scratch(report.name),
            False,
        )
        stage.built = ReportFolder(data)
        stage.captures = stage.built.captures
        stage.curated = Curated.read(data / config, sealed=True)
        return stage

    @property
    def folder(self) -> Path:
        return self.built.folder


def _make_scratch(name: str) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"{SCRATCH_PREFIX}{name}-"))


def insist_dated(name: str) -> None:
    if not is_date(name):
        raise UserError(
            f"{name} is a period, which has no receipts. Its notebook is compute_period."
        )
