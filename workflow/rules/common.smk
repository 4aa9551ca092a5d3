# What the rules share: their paths, inputs and params. Nothing here waits or reads a source.

import json
import os
import re
import shlex
import sys
import uuid
from functools import cache

from kpibook.bundled import NOTEBOOKS, PACKAGE, ROOT
from kpibook.config.curated import BASELINE_FILE, KEPT_FILES
from kpibook.config.rows import CORRECTIONS
from kpibook.config.settings import PRIVATE, PRIVATE_VARIABLE, RECORDED, read_day, read_name
from kpibook.model.metrics import METRICS, heatmap_file, pivot_file
from kpibook.runner.inputs import Inputs
from kpibook.runner.staleness import flag_if_due
from kpibook.sources import ARCHIVE, SOURCES, WITNESSES, ZARR
from kpibook.weeks import is_date, require_not_ahead

DATE = r"\d{4}-\d\d-\d\d"
PERIOD = r"\d{4}-\d\d|fy-\d{4}|fy-\d{4}-q[1-4]|all"
REPORT = workspace.report("{report}")
ENVIRONMENT = str(ROOT / "envs/kpibook.yaml")
# A job's permission to read a source, if a read is due. It holds only while that job runs.
TICKET = f"run {uuid.uuid4().hex[:8]}"

# Each param is a JSON object, and together they are the parameters of the notebook or the job.
USES_CONDA = "conda" in map(str, workflow.deployment_settings.deployment_method)
PYTHON = "KPIBOOK_WARM= python" if USES_CONDA else shlex.quote(sys.executable)
RUNNER = f"{PYTHON} -P -m kpibook.runner"
NOTEBOOK = f"{RUNNER} notebook {{input.template:q}} {{log.notebook:q}} {{params:q}}"
JOB = f"{RUNNER} job {{log:q}} {{params:q}}"

# A location may hold a secret, so it is no param. The package's path is for envs/*.post-deploy.sh.
os.environ.update(
    {PRIVATE_VARIABLE: json.dumps(settings.export(*PRIVATE)), "KPIBOOK_PACKAGE": str(PACKAGE)}
)


wildcard_constraints:
    report=f"{DATE}|{PERIOD}",


def executed(stage, folder=REPORT):
    """The executed notebook and its page are logs, so that they outlive a failure."""
    stem = folder / "notebooks" / stage
    return {"notebook": f"{stem}.ipynb", "page": f"{stem}.html"}


def shown(name, kind, **labels):
    """An output that `snakemake --report` shows."""
    caption, labels = f"../report/{kind}.rst", labels or {"file": name}
    return report(REPORT / name, caption, "{report}", f"{kind.capitalize()}s", labels)


@cache
def as_planned(name):
    """A report's `Inputs` before any job has run. Planning asks for them dozens of times."""
    return Inputs.of(name, settings)


def per_report(function, is_live=False):
    """Give a rule's function a report's `Inputs` for its wildcards: as planned, or as they are now."""

    def call(wildcards):
        with plain_errors():
            name = read_name(wildcards.get("report", settings.day))
            return function(Inputs.of(name, settings) if is_live else as_planned(name))

    return call


# Inputs


def if_due(job):
    """One more input, which is new, if `kpibook.runner.staleness` finds that the job is due."""
    return per_report(lambda inputs: flag_if_due(inputs, job, workflow.dryrun))


def if_front_door_due(wildcards):
    with plain_errors():
        return flag_if_due(as_planned(""), "front_door", workflow.dryrun)


def made_by(inputs, stages, logs=False):
    chosen = [getattr(rules, stage) for stage in stages]
    files = [file for job in chosen for file in [*job.output, *(job.log if logs else [])]]
    return expand(files, report=inputs.name)


def scoring_stages(inputs):
    if inputs.is_period:
        return ["compute_period"]
    inputs.require_scorable()
    sources = (SOURCES | WITNESSES).values()
    stages = [source.stage for source in sources if inputs.decide(source).gives_receipts]
    return [*dict.fromkeys(stages), "compute_kpi"]


@per_report
def delivery_tables(inputs):
    return made_by(inputs, [ARCHIVE.stage] if inputs.decide(ARCHIVE).gives_receipts else [])


@per_report
def derived_tables(inputs):
    return made_by(inputs, scoring_stages(inputs)[:-1])


@per_report
def scores(inputs):
    return made_by(inputs, scoring_stages(inputs))


@per_report
def whole_report(inputs):
    return made_by(inputs, [*scoring_stages(inputs), "reconcile", "report"], logs=True)


def receipts_of(source):
    """Adds no file, but keeps a rule from taking a placed table for its own output."""
    return per_report(
        lambda inputs: inputs.require_receipts(source, workflow.executor_plugin) or []
    )


def curated_files(*names):
    """With no baseline yet, that includes the job that crawls one for this run's latest date."""

    @per_report
    def find(inputs):
        files = [workspace.config / name for name in names if name in inputs.curated.data]
        date = max(filter(is_date, asked_for()), default=inputs.name)
        if inputs.needs_baseline:
            files.append(workspace.report(date) / ".jobs/baseline")
        return files

    return find


def asked_for(file=r".*"):
    """The reports that have this file among the run's targets. A user's rule may mean `all`."""
    targets = [os.path.relpath(target) for target in workflow.dag_settings.targets]
    pattern = f"{re.escape(os.path.relpath(workspace.results))}/({DATE}|{PERIOD})/{file}"
    names = {match[1] for path in targets if (match := re.fullmatch(pattern, path))}
    rule_names = {path for path in targets if os.sep not in path} - {"front_door"}
    is_default = rule_names or not targets
    return sorted(names | {settings.choose_report(given)} if is_default else names)


def seals(wildcards):
    return [workspace.report(name) / "sealed.json" for name in asked_for("sealed.json")]


def earlier_seals(inputs):
    """A report is compared with earlier ones, or made of them, so it waits for their seals."""
    last = inputs.name if is_date(inputs.name) else "9999"
    return [path for path in seals(inputs) if is_date(path.parent.name) and path.parent.name < last]


@per_report
def sealed_cells(inputs):
    waiting = earlier_seals(inputs)
    reports = inputs.list_reports(may_be_none=bool(waiting))
    return waiting + [report.packet.bag.folder / "data/cells.csv" for report in reports]


# Params and resources


@per_report
def follows_crawl(inputs):
    """1 if the scan waits for the crawls, which alone can tell a first report what is new."""
    has_earlier = any(name < inputs.name for name in inputs.manifest.reports)
    return int(inputs.needs_baseline or not has_earlier)


def options(*keys):
    """The report's name, and the settings that the rule's outputs depend on."""

    def describe(inputs):
        values = {"report": inputs.name} | settings.export(*keys)
        if "decompose" in keys:  # Unset, it is as the date was last built.
            values["decompose"] = inputs.options.decompose
        results = os.path.relpath(workspace.results)
        # A folder elsewhere is a local path, which a kept notebook must not show.
        return json.dumps(values if results.startswith("..") else values | {"results_dir": results})

    return per_report(describe, is_live=True)


def switches(*keys, **values):
    """Settings for this run alone. Snakemake reruns nothing for a param that takes `threads`."""
    return lambda wildcards, threads: json.dumps(settings.export(*keys) | values)


@per_report
def baseline_ticket(inputs):
    require_not_ahead(read_day(inputs.name))
    return json.dumps({"ticket": TICKET})


def first_baseline_ticket(inputs):
    """Asked again just before the job, when a run that this one waited for may have crawled it."""
    return json.dumps({"ticket": TICKET if inputs.needs_baseline else ""})
