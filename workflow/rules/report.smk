# Needs the KPI tables and the reconciliation. Yields the page, heatmaps, workbook and draft note.


rule report:
    input:
        rules.compute_kpi.output,
        rules.reconcile.output,
        template=plan.template("report"),
    output:
        plan.path("index.html"),
        [plan.path(f"kpi_heatmap_{metric}.png") for metric in plan.metrics],
        plan.path("kpi.xlsx"),
        plan.path("kpi_notes.md"),
        plan.path(".stamps/report"),
    log:
        **plan.logs("report"),
    threads: 1
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        job=plan.job("report"),
    shell:
        "{params.job:q} {wildcards.report:q} {input.template:q}"
