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
        rules.prepare.output,
        tables=build.ask(derived_tables),
        curated=build.curated_files(*CURATED_FILES),
        template=NOTEBOOKS / "compute_kpi.ipynb",
    output:
        *SCORES,
        [REPORT / "config" / name for name in CURATED_FILES],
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
        options=build.options("ignore", "decompose"),
        content=build.content("compute_kpi", dag.captured, dag.curated(*CURATED_FILES)),
    shell:
        NOTEBOOK


rule compute_period:
    input:
        build.trust_only_records(REPORT / "cells.csv"),
        cells=build.ask(build.sealed_cells),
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
        options=build.options("year_start_month"),
        content=build.content("compute_period", dag.sealed_reports),
    shell:
        NOTEBOOK
