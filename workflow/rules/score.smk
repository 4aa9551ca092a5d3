# Needs a date's captures and config/, or a period's sealed reports. Yields every KPI table.

SCORES = [
    shown("summary.csv", "table"),
    shown("kpi.csv", "table"),
    *(shown(pivot_file(metric), "table") for metric in METRICS),
    shown("drivers.csv", "table"),
    REPORT / "cells.csv",
    REPORT / "report.json",
]


rule compute_kpi:
    input:
        if_due("compute_kpi"),
        rules.prepare.output,
        tables=derived_tables,
        curated=curated_files(*KEPT_FILES),
        template=NOTEBOOKS / "compute_kpi.ipynb",
    output:
        *SCORES,
        [REPORT / "config" / name for name in KEPT_FILES],
    log:
        **executed("compute_kpi"),
    wildcard_constraints:
        report=DATE,
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        options=options("ignore", "decompose"),
    shell:
        NOTEBOOK


rule compute_period:
    input:
        if_due("compute_period"),
        cells=sealed_cells,
        template=NOTEBOOKS / "compute_period.ipynb",
    output:
        *SCORES,
        shown("comparison.csv", "table"),
        REPORT / "sources.csv",
    log:
        **executed("compute_period"),
    wildcard_constraints:
        report=PERIOD,
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        options=options("year_start_month"),
    shell:
        NOTEBOOK
