# Needs a date's weekly tables and config/, or a period's sealed reports. Yields every KPI table.


rule compute_kpi:
    input:
        plan.kpi_inputs,
        template=plan.template("compute_kpi"),
    output:
        plan.path("cells.csv"),
        plan.path("kpi.csv"),
        [plan.path(f"kpi_pivot_{metric}.csv") for metric in plan.metrics],
        plan.path("summary.csv"),
        plan.path("drivers.csv"),
        plan.path("report.json"),
        plan.path(".stamps/compute_kpi"),
    log:
        **plan.logs("compute_kpi"),
    wildcard_constraints:
        report=plan.only("compute_kpi"),
    threads: 1
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        job=plan.job("compute_kpi"),
    shell:
        "{params.job:q} {wildcards.report:q} {input.template:q}"


# The same notebook on other curated files. It reads the captures, and writes only in what-if/.
use rule compute_kpi as what_if with:
    input:
        template=plan.template("compute_kpi"),
    output:
        plan.path("what-if/.stamps/compute_kpi"),
    log:
        **plan.logs("compute_kpi", "{report}/what-if"),
    wildcard_constraints:
        report=plan.only("what_if"),
