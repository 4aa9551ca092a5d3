# kpibook: sources -> captures -> tables and pages -> a sealed revision.
#
#     snakemake --cores all --config date=2026-08-03
#     snakemake --cores all results/2026-08-03/kpi.csv results/fy-2026-q3/index.html

from contextlib import suppress

from kpibook.dag import Build

# This checks the command line's settings and the file's together, and names the line of a slip.
build = Build(workflow, dict(config))
settings, workspace = build.settings, build.workspace

# The file is optional, and may be empty or UTF-16. Snakemake's own reader refuses all three.
with suppress(WorkflowError, UnicodeError):

    configfile: "config/config.yaml"


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/capture.smk"
include: "workflow/rules/score.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/seal.smk"


onstart:
    build.lock()


onsuccess:
    build.unlock()


onerror:
    build.unlock()


rule all:
    default_target: True
    input:
        expand(rules.seal.output, report=build.report),
        rules.front_door.output.page,
