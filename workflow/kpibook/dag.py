"""What the rules ask of kpibook. Nothing here writes, waits or reads a source.

Snakemake decides what is stale from each rule's inputs and params. Where a job keeps something that
may be no rule's output, such as a capture or a packet, one of its params is a *ticket*. The ticket
is new when the job has work to do, and is otherwise the one that the job last recorded.
"""

import json
import os
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kpibook.bundled import NOTEBOOKS, code_digest
from kpibook.captures.inputs import Inputs
from kpibook.errors import UserError, plain_errors
from kpibook.files import digest, read_json, sha256, sha256_file
from kpibook.folder import ReportFolder, Sealed
from kpibook.locks import RUN, take_lock
from kpibook.model.curated import BASELINE_FILE, CURATED_FILES
from kpibook.model.document import NAME_PATTERN
from kpibook.model.settings import PRIVATE, load_settings, read_day, read_name
from kpibook.model.tables import CELLS
from kpibook.model.workspace import JOBS, SEALED, insist_working_folder
from kpibook.sources import ARCHIVE, SOURCES
from kpibook.sources.source import Source
from kpibook.stages.stage import PRIVATE_VARIABLE
from kpibook.weeks import Period, insist_not_ahead, is_date

Function = Callable[..., Any]
"""Snakemake calls it with a job's wildcards."""


def _read_note(path: Path) -> dict[str, Any]:
    try:
        return dict(read_json(path))
    except (FileNotFoundError, ValueError):
        return {"ticket": ""}


class Build:
    def __init__(self, workflow: Any, given: dict[str, Any]) -> None:
        """`given` holds the settings from the command line."""
        with plain_errors():
            insist_working_folder()
            self.settings = load_settings(given)
        self._workflow, self._given, self._run = workflow, given, uuid.uuid4().hex[:8]
        self.workspace, self.report = self.settings.workspace, self.settings.choose_report(given)
        os.environ[PRIVATE_VARIABLE] = json.dumps(self.settings.export(*PRIVATE))

    def lock(self) -> None:
        """Snakemake's own lock would outlive a kill."""
        self._lock = take_lock(self.workspace.results, RUN)

    def unlock(self) -> None:
        self._lock.release()

    def ask(self, question: Callable[[Inputs], Any]) -> Function:
        """An input or params function. It keeps nothing: Snakemake asks again before each job."""

        def answer(wildcards: Any) -> Any:
            with plain_errors():
                name = read_name(getattr(wildcards, "report", self.settings.day))
                if is_date(name):
                    insist_not_ahead(read_day(name))
                return question(Inputs.of(name, self.settings))

        return answer

    # Params.

    def options(self, *keys: str) -> Function:
        """The report's name and these settings, as the notebook's parameters."""

        def describe(inputs: Inputs) -> str:
            values = {"report": inputs.name, **self.settings.export(*keys)}
            values |= {"decompose": inputs.options.decompose} if "decompose" in keys else {}
            results = Path(os.path.relpath(self.workspace.results))
            # A folder elsewhere is a local path, which a kept notebook must not show.
            return json.dumps(
                values | ({} if ".." in results.parts else {"results_dir": str(results)})
            )

        return self.ask(describe)

    def switches(self, *keys: str, **values: object) -> Function:
        """Settings for this run alone. A param that takes `threads` triggers no rerun."""
        values |= self.settings.export(*(key for key in keys if key != "threads"))
        return lambda wildcards, threads: json.dumps(
            values | ({"threads": threads} if "threads" in keys else {})
        )

    def content(self, template: str | None, *parts: Callable[[Inputs], object]) -> Function:
        """A hash of the code and of these inputs, since an older copy put back looks unchanged."""
        code = code_digest(), template and sha256_file(NOTEBOOKS / f"{template}.ipynb")
        return self.ask(
            lambda inputs: json.dumps(
                {"content": digest([code, [part(inputs) for part in parts]])[:16]}
            )
        )

    def _issue(self, why: str, recorded: str) -> str:
        return json.dumps({"ticket": f"{why} (run {self._run})" if why else recorded})

    def capture_ticket(self, source: Source) -> Function:
        def choose(inputs: Inputs) -> str:
            decision = inputs.decide(source)
            return self._issue(
                decision.why * decision.reads, decision.current.identity if decision.current else ""
            )

        return self.ask(choose)

    def ticket(self, note: Path, why: Callable[[Inputs], str]) -> Function:
        """For a job that keeps its ticket in its output, `note`."""
        return self.ask(
            lambda it: self._issue(
                why(it), _read_note(Path(str(note).format(report=it.name)))["ticket"]
            )
        )

    def baseline_ticket(self, wildcards: Any) -> str:
        return self._issue("a baseline is wanted", "")

    @property
    def baseline_window(self) -> dict[str, str | None]:
        """A window in `config.yaml` is a report's, and not the baseline's."""
        values = self.settings.export("start", "end")
        return {key: it if key in self._given else None for key, it in values.items()}

    # Inputs.

    def trust_only_records(self, output: Path) -> Function:
        """An input function that adds no file, but keeps Snakemake from guessing.

        It takes a file that it has no record of making, as after a clone, to be up to date. And it
        passes over params under the profile that kpibook 0.1 gave each working folder.
        """

        def distrust(inputs: Inputs) -> list[str]:
            from snakemake.io import IOFile
            from snakemake.settings.enums import RerunTrigger

            workflow, path = self._workflow, str(output).format(report=inputs.name)
            workflow.dag_settings.rerun_triggers = {*workflow.rerun_triggers, RerunTrigger.PARAMS}
            if (
                workflow.is_main_process
                and Path(path).exists()
                and workflow.persistence.metadata(IOFile(path)) is None
            ):
                workflow.dag.forcefiles.add(path)
            return []

        return self.ask(distrust)

    def list_targets(self, file: str = "") -> list[str]:
        """The reports that this run was asked for, or those of which it was asked for this file."""
        targets = [Path(it) for it in self._workflow.dag_settings.targets]
        names = (
            {self.report} if not targets or any(it.parent == Path() for it in targets) else set()
        )
        for target in targets:
            name, _, rest = os.path.relpath(target, self.workspace.results).partition(os.sep)
            if re.fullmatch(NAME_PATTERN, name) and file in ("", rest):
                names.add(name)
        return sorted(names)

    def seals(self, is_wanted: Callable[[str], bool] = bool) -> list[Path]:
        return [
            self.workspace.report(it) / SEALED for it in self.list_targets(SEALED) if is_wanted(it)
        ]

    def earlier_seals(self, inputs: Inputs) -> list[Path]:
        """A report is compared with, or made of, earlier ones, so it waits for their seals."""
        return self.seals(lambda it: is_date(it) and (it < inputs.name or not is_date(inputs.name)))

    def curated_files(self, *names: str) -> Function:
        """With no baseline yet, the job that crawls it for the latest date of this run."""

        def find(inputs: Inputs) -> list[Path]:
            files = [self.workspace.config / it for it in names if it in inputs.curated.data]
            if BASELINE_FILE not in inputs.curated.data and "baseline" in self.settings.may_read:
                date = max(filter(is_date, self.list_targets()), default=inputs.name)
                files.append(self.workspace.report(date) / JOBS / "baseline")
            return files

        return self.ask(find)

    def sealed_cells(self, inputs: Inputs) -> list[Path]:
        """What a period is made of."""
        known, waiting = inputs.manifest.weeks, self.earlier_seals(inputs)
        inputs.curated.check()
        if not (waiting or known):
            raise UserError("Periods are built from sealed reports. Run or import one first.")
        if not (waiting or known & set(inputs.period_weeks)):
            raise UserError(
                f"No sealed report holds a week of {inputs.name}. They hold the weeks labelled "
                f"{min(known)} to {max(known)}."
            )
        reports = inputs.manifest.touching(inputs.period_weeks).items()
        return [*waiting, *(Sealed(self.workspace, *it).folder / CELLS.file for it in reports)]

    def why_prepare(self, inputs: Inputs) -> str:
        """Slips are raised here, unless a job is about to fetch the catalog and find them all."""
        decisions = [inputs.decide(source) for source in SOURCES.values()]
        if any(it.action == "read" for it in decisions):
            if self._workflow.dryrun:
                inputs.curated.check()
            chores = ["check config/ against the catalog"] * inputs.must_check_catalog
        else:
            kept = inputs.captures.get(ARCHIVE) or decisions[0].base
            inputs.curated.check(
                kept.instruments if kept else (), decisions[0].window.weeks if kept else ()
            )
            chores = []
        return ", ".join([*inputs.list_chores(), *chores])

    def why_front_door(self, note: Path) -> Callable[[Inputs], str]:
        return lambda _: (
            "the series have changed"
            * (_read_note(note).get("series") != self.workspace.count_series())
        )


def insist_receipts(source: Source) -> Callable[[Inputs], list[str]]:
    """Keeps a rule from taking a table that was placed or imported for its own output."""

    def check(inputs: Inputs) -> list[str]:
        if not inputs.decide(source).gives_receipts:
            raise UserError(
                f"{inputs.name} has no {source} receipts to derive tables from. To read the "
                f"source, run: kpibook run --date {inputs.name} --refresh"
            )
        return []

    return check


def list_capturing_stages(inputs: Inputs) -> list[str]:
    """The rules that derive this report's tables from receipts."""
    if not is_date(inputs.name):
        return []
    inputs.insist_scorable()
    return [it.stage for it in SOURCES.values() if inputs.decide(it).gives_receipts]


# What a job depends on that is no rule's output, for `Build.content`.


def curated(*names: str) -> Callable[[Inputs], object]:
    return lambda inputs: [sha256(inputs.curated.data.get(name, b"")) for name in names]


def captured(inputs: Inputs) -> object:
    return [it.model_dump(mode="json") for it in inputs.captures.values()]


def sealed_reports(inputs: Inputs) -> object:
    """Those of a period, and of the period before it."""
    before = Period.parse(inputs.name, inputs.settings.year_start_month).previous()
    return inputs.basis, before and inputs.manifest.basis(before.weeks(()))


def history(inputs: Inputs) -> object:
    """What a report is compared with, and for a period the curated files that it is held to."""
    built, entry = ReportFolder(inputs.folder), inputs.manifest.periods.get(inputs.name)
    revision = built.document.revision if built.is_built else ""
    rules = None if is_date(inputs.name) else curated(*CURATED_FILES)(inputs)
    return (
        inputs.manifest.find_predecessor(inputs.name, revision),
        entry.sent[-1:] if entry else [],
        rules,
    )
