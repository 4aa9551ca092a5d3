# Some jobs keep things that may be no rule's output, such as a capture or a packet. One of their
# params is a ticket. It is new when the job has work to do, and says why. Otherwise it is the one
# that the job last recorded, so Snakemake sees no change.

import uuid
from pathlib import Path

from snakemake.io import IOFile
from snakemake.settings.enums import RerunTrigger

from kpibook.files import read_json
from kpibook.record.report import is_as_run
from kpibook.config.settings import read_day
from kpibook.weeks import require_not_ahead

FRONT_DOOR = workspace.results / ".jobs/front_door.json"
RUN_ID = uuid.uuid4().hex[:8]


def issue(why, recorded=""):
    return json.dumps({"ticket": f"{why} (run {RUN_ID})" if why else recorded})


def read_note(path):
    with suppress(FileNotFoundError, ValueError):
        return read_json(path)
    return {"ticket": ""}


def capture_ticket(source):
    """The capture decides whether a read is due, and keeps the ticket of the job that made it."""

    @per_report
    def choose(inputs):
        decision, kept = inputs.decide(source), inputs.captures.get(source)
        return issue(decision.reads and decision.why, kept.identity if kept else "")

    return choose


@per_report
def witness_ticket(inputs):
    why = "; ".join(f"{witness}: {it}" for witness, it in list_due(inputs).items())
    return issue(why, read_note(inputs.folder / ".jobs/ask_witnesses.json")["ticket"])


@per_report
def baseline_ticket(inputs):
    require_not_ahead(read_day(inputs.name))
    return issue("a baseline is wanted")


@per_report
def first_baseline_ticket(inputs):
    """Asked again just before the job, when a run that this one waited for may have crawled it."""
    return issue(inputs.needs_baseline and "there is no baseline")


@per_report
def prepare_ticket(inputs):
    chores = inputs.list_chores(is_dry_run=workflow.dryrun)
    return issue(", ".join(chores), read_note(inputs.folder / ".jobs/prepare.json")["ticket"])


@per_report
def seal_ticket(inputs):
    # Snakemake leaves a deleted file alone until a job needs it, and a report needs them all.
    files = [*whole_report(inputs), *expand(rules.evidence.log, report=inputs.name)]
    why = not all(map(os.path.exists, files)) and "a file of the report is missing"
    why = why if inputs.is_sealed else "this build is not the current revision"
    return issue(why, read_note(inputs.folder / "sealed.json")["ticket"])


def front_door_ticket(wildcards):
    note = read_note(FRONT_DOOR)
    is_whole = note.get("files") == len(workspace.list_drawn())
    return issue(not is_whole and "pages or series are missing", note["ticket"])


def recorded(name):
    """An input function that adds no file. It has a job run again unless its files are its own.

    Snakemake takes a file to be up to date if it has no record of making it, as in a clone, or if
    another has been put in its place. Nor would it compare params under the profile of kpibook 0.1.
    """

    def is_foreign(path):
        if path.endswith(".ipynb"):
            return not is_as_run(Path(path))
        if path.endswith((".html", ".log", ".md", ".xlsx")):  # People may save these as they read.
            return False
        record = workflow.persistence.metadata(IOFile(path))
        return record is None or record.endtime != os.path.getmtime(path)

    def check(wildcards):
        workflow.dag_settings.rerun_triggers = {*workflow.rerun_triggers, RerunTrigger.PARAMS}
        chosen = getattr(rules, name)
        files = expand([*chosen.output, *chosen.log], **wildcards)
        if workflow.is_main_process and any(map(is_foreign, filter(os.path.exists, files))):
            workflow.dag.forcefiles.add(files[0])
        return []

    return check
