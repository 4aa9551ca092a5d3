# What the rules share: their paths, inputs and params. Nothing here writes, waits or reads a source.

import json
import os
import re
import shlex
import sys

from kpibook.bundled import NOTEBOOKS, PACKAGE, ROOT, code_digest
from kpibook.runner.hearing import list_due
from kpibook.runner.inputs import Inputs
from kpibook.files import digest, sha256, sha256_file
from kpibook.record.report import ReportFolder
from kpibook.config.causes import CAUSES_FILE
from kpibook.config.curated import BASELINE_FILE, CURATED_FILES, KEPT_FILES
from kpibook.model.metrics import METRICS, heatmap_file, pivot_file
from kpibook.config.rows import CORRECTIONS
from kpibook.config.settings import PRIVATE, PRIVATE_VARIABLE, RECORDED, read_name
from kpibook.sources import ARCHIVE, SOURCES, ZARR
from kpibook.weeks import Period, is_date

DATE = r"\d{4}-\d\d-\d\d"
PERIOD = r"\d{4}-\d\d|fy-\d{4}|fy-\d{4}-q[1-4]|all"
REPORT = workspace.report("{report}")
ENVIRONMENT = str(ROOT / "envs/kpibook.yaml")

# Each param is a JSON object, and together they are the parameters of the notebook or the job.
USES_CONDA = "conda" in map(str, workflow.deployment_settings.deployment_method)
PYTHON = "KPIBOOK_WARM= python" if USES_CONDA else shlex.quote(sys.executable)
RUNNER = f"{PYTHON} -P -m kpibook.runner"
NOTEBOOK = f"{RUNNER} notebook {{input.template:q}} {{log.notebook:q}} {{params:q}}"
JOB = f"{RUNNER} job {{output.note:q}} {{log:q}} {{params:q}}"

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


def per_report(function):
    """Give an input or params function a report's `Inputs`, as they stand now, for its wildcards."""

    def call(wildcards):
        with plain_errors():
            if isinstance(wildcards, Inputs):  # One such function is calling another.
                return function(wildcards)
            return function(Inputs.of(read_name(wildcards.get("report", settings.day)), settings))

    return call


# Inputs


def made_by(inputs, stages, logs=False):
    chosen = [getattr(rules, stage) for stage in stages]
    files = [file for it in chosen for file in [*it.output, *(it.log if logs else [])]]
    return expand(files, report=inputs.name)


def scoring_stages(inputs):
    if not is_date(inputs.name):
        return ["compute_period"]
    inputs.require_scorable()
    stages = [it.stage for it in SOURCES.values() if inputs.decide(it).gives_receipts]
    has_witnesses = bool(inputs.testimonies or list_due(inputs))
    return [*stages, *["ask_witnesses"] * has_witnesses, "compute_kpi"]


@per_report
def delivery_tables(inputs):
    return made_by(inputs, [ARCHIVE.stage] * inputs.decide(ARCHIVE).gives_receipts)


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
    return per_report(lambda inputs: inputs.require_receipts(source, workflow.executor_plugin) or [])


def curated_files(*names):
    """With no baseline yet, that includes the job that crawls one for this run's latest date."""

    @per_report
    def find(inputs):
        files = [workspace.config / name for name in names if name in inputs.curated.data]
        date = max(filter(is_date, asked_for()), default=inputs.name)
        return files + [workspace.report(date) / ".jobs/baseline"] * inputs.needs_baseline

    return find


def asked_for(file=r".*"):
    """The reports that have this file among the run's targets. A user's rule may mean `all`."""
    targets = [os.path.relpath(it) for it in workflow.dag_settings.targets]
    pattern = f"{re.escape(os.path.relpath(workspace.results))}/({DATE}|{PERIOD})/{file}"
    names = {match[1] for it in targets if (match := re.fullmatch(pattern, it))}
    is_default = not targets or any(os.sep not in it and it != "front_door" for it in targets)
    return sorted(names | {settings.choose_report(given)} if is_default else names)


def seals(wildcards):
    return [workspace.report(name) / "sealed.json" for name in asked_for("sealed.json")]


@per_report
def earlier_seals(inputs):
    """A report is compared with earlier ones, or made of them, so it waits for their seals."""
    last = inputs.name if is_date(inputs.name) else "9999"
    return [it for it in seals(inputs) if is_date(it.parent.name) and it.parent.name < last]


@per_report
def sealed_cells(inputs):
    waiting = earlier_seals(inputs)
    return waiting + [
        it.bag.folder / "data/cells.csv" for it in inputs.list_reports(may_be_none=bool(waiting))
    ]


# Params


def options(*keys):
    """The report's name, and the settings that the rule's outputs depend on."""

    @per_report
    def describe(inputs):
        values = {"report": inputs.name} | settings.export(*keys)
        if "decompose" in keys:  # Unset, it is as the date was last built.
            values["decompose"] = inputs.options.decompose
        results = os.path.relpath(workspace.results)
        # A folder elsewhere is a local path, which a kept notebook must not show.
        return json.dumps(values if results.startswith("..") else values | {"results_dir": results})

    return describe


def switches(*keys, **values):
    """Settings for this run alone. Snakemake reruns nothing for a param that takes `threads`."""
    return lambda wildcards, threads: json.dumps(settings.export(*keys) | values)


def content(template, *parts):
    """A hash of the code and of what else a job rests on. A file's time can hide a change."""
    code = code_digest(), template and sha256_file(NOTEBOOKS / f"{template}.ipynb")

    @per_report
    def describe(inputs):
        # What --touch records is no true hash, so the next run still brings each table up to date.
        parts_now = "touched" if workflow.touch else [part(inputs) for part in parts]
        return json.dumps({"content": digest([code, parts_now])})

    return describe


def curated(*names):
    return lambda inputs: [sha256(inputs.curated.data.get(name, b"")) for name in names]


def captured(inputs):
    kept = inputs.captures | inputs.testimonies
    return {str(name): it.model_dump(mode="json") for name, it in kept.items()}


def revisions(inputs):
    """Those that a period is made of, and those of the period before it."""
    before = Period.parse(inputs.name, settings.year_start_month).previous()
    return inputs.basis, before and inputs.manifest.basis(before.weeks(()))


def history(inputs):
    """What a report is compared with. A period is held to today's curated files too."""
    built = ReportFolder(inputs.folder)
    before = inputs.manifest.find_predecessor(
        inputs.name, built.is_built and built.document.revision
    )
    rules = None if is_date(inputs.name) else curated(*CURATED_FILES)(inputs)
    sent = inputs.manifest.list_sent(inputs.name if is_date(inputs.name) else None)
    return before, [it.id for it in sent], rules
