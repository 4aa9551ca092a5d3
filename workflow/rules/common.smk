# What the rules share. `build` is described in kpibook/dag.py.

import json
import os
import shlex
import sys

from kpibook import dag
from kpibook.bundled import NOTEBOOKS, PACKAGE, ROOT
from kpibook.model.curated import BASELINE_FILE, CURATED_FILES
from kpibook.model.metrics import METRICS, heatmap_file, pivot_file
from kpibook.model.rows import CORRECTIONS
from kpibook.model.settings import RECORDED
from kpibook.sources import ARCHIVE, ZARR
from kpibook.weeks import is_date

DATE = r"\d{4}-\d\d-\d\d"
PERIOD = r"\d{4}-\d\d|fy-\d{4}|fy-\d{4}-q[1-4]|all"
REPORT = workspace.report("{report}")

ENVIRONMENT = str(ROOT / "envs/kpibook.yaml")
os.environ.update(KPIBOOK_PACKAGE=str(PACKAGE))  # For its post-deploy script.
USES_CONDA = "conda" in map(str, workflow.deployment_settings.deployment_method)

# Each param is a JSON object, and together they are the notebook's or the job's parameters.
RUNNER = f"{'python' if USES_CONDA else shlex.quote(sys.executable)} -m kpibook.runner"
NOTEBOOK = f"{RUNNER} notebook {{input.template:q}} {{log.notebook:q}} {{params:q}}"


wildcard_constraints:
    report=f"{DATE}|{PERIOD}",


def job(name):
    """One that has no notebook. Its output keeps its ticket."""
    return f"{RUNNER} {name} {{output.note:q}} {{log:q}} {{params:q}}"


def executed(stage, folder=REPORT):
    """The executed notebook and its page are logs, so that they outlive a failure."""
    return {
        "notebook": folder / f"notebooks/{stage}.ipynb",
        "page": folder / f"notebooks/{stage}.html",
    }


def shown(name, kind, **labels):
    """An output that `snakemake --report` shows."""
    caption, labels = f"../report/{kind}.rst", labels or {"file": name}
    return report(REPORT / name, caption, "{report}", f"{kind.capitalize()}s", labels)


def made_by(inputs, *stages, logs=False):
    files = [
        [*getattr(rules, it).output, *(getattr(rules, it).log if logs else [])] for it in stages
    ]
    return expand(sum(files, []), report=inputs.name)


def scoring_stages(inputs):
    return [
        *dag.list_capturing_stages(inputs),
        "compute_kpi" if is_date(inputs.name) else "compute_period",
    ]


def derived_tables(inputs):
    return made_by(inputs, *dag.list_capturing_stages(inputs))


def scores(inputs):
    return made_by(inputs, *scoring_stages(inputs))


def whole_report(inputs):
    return made_by(inputs, *scoring_stages(inputs), "reconcile", "report", logs=True)


def why_seal(inputs):
    """Snakemake leaves a deleted file alone until a job needs it, and a report needs them all."""
    files = [*whole_report(inputs), *expand(rules.evidence.log, report=inputs.name)]
    if not inputs.is_sealed:
        return "this build is not the current revision"
    return "" if all(map(os.path.exists, files)) else "a file of the report is missing"
