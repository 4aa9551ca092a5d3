# kpibook: sources -> captures -> tables and pages -> a sealed revision.
#
#     snakemake --cores all --config date=2026-08-03
#
# Each rule runs one notebook. The plan loads and checks config/, adopts weekly tables that were
# placed by hand, and asks each capture whether its source must be read.

from kpibook.dag.plan import Plan

plan = Plan(config, workflow.is_main_process)


wildcard_constraints:
    report=r"[-0-9a-z]+",


include: "workflow/rules/crawl_baseline.smk"
include: "workflow/rules/crawl_archive.smk"
include: "workflow/rules/score_qartod.smk"
include: "workflow/rules/compute_kpi.smk"
include: "workflow/rules/reconcile.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/evidence.smk"
include: "workflow/rules/series.smk"


onstart:
    plan.check_sources()


rule all:
    default_target: True
    input:
        [expand(getattr(rules, name).output, report=plan.wants(name)) for name in plan.rules],
        rules.series.output if "evidence" in plan.steps else [],
