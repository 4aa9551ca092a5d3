# kpibook: sources -> captures -> tables and pages -> a sealed revision.
#
#     snakemake --cores all --config date=2026-08-03
#     snakemake --cores all results/2026-08-03/kpi.csv results/fy-2026-q3/index.html

import sys
from contextlib import suppress
from pathlib import Path

# Snakemake has put each Snakefile's folder first, where a file such as csv.py would hide a library.
sys.path.sort(key=lambda folder: Path(folder, "Snakefile").is_file())

from kpibook.errors import plain_errors
from kpibook.files import RUN, take_lock
from kpibook.config.settings import load_settings
from kpibook.model.workspace import require_working_folder
from kpibook.runner.catch_up import catch_up
from kpibook.runner.redact import hide_settings
from kpibook.runner import outcome, startup, warm

# Snakemake is about to print its command line, and to log it.
sys.argv = hide_settings(sys.argv)

# Check the command line's settings and the file's together, and name the line of any slip.
with plain_errors():
    require_working_folder()
    given = dict(config)
    settings = load_settings(given)
    workspace = settings.workspace

# The file may be missing, empty or in UTF-16. Snakemake's own reader refuses all three.
with suppress(WorkflowError, UnicodeError):

    configfile: "config/config.yaml"


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/capture.smk"
include: "workflow/rules/score.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/seal.smk"


# One run at a time. Snakemake's own lock is off, since it would outlive a kill.
locks = []


onstart:
    warm.start()
    locks.append(take_lock(workspace.results, RUN))
    with plain_errors():
        catch_up(settings)


onsuccess:
    locks.pop().release()
    startup.cancel_timers()
    # Name the gaps of what was sealed. With the stores down, the run then ends with status 1.
    if not outcome.LEFT_TO_COMMAND.is_set():
        with plain_errors():
            dates = [
                job.wildcards.report for job in workflow.dag.jobs if job.rule.name == "seal"
            ]
            outcome.conclude(
                Inputs.of(date, settings) for date in sorted(filter(is_date, dates))
            )


onerror:
    locks.pop().release()


rule all:
    default_target: True
    input:
        expand(rules.seal.output, report=settings.choose_report(given)),
        rules.front_door.output.page,
