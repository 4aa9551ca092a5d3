# Needs the KPI tables, the receipts and earlier revisions. Yields checks, changes and alerts.


rule reconcile:
    input:
        rules.compute_kpi.output,
        plan.earlier_seal,
        template=plan.template("reconcile"),
    output:
        plan.path("checks.csv"),
        plan.path("changes.csv"),
        plan.path("alerts.csv"),
        plan.path("metrics.json"),
        plan.path(".stamps/reconcile"),
    log:
        **plan.logs("reconcile"),
    threads: 1
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        job=plan.job("reconcile"),
    shell:
        "{params.job:q} {wildcards.report:q} {input.template:q}"
