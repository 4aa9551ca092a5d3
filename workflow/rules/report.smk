# Needs the KPI tables, the receipts and earlier revisions.
# Yields the checks, changes, verdicts, incidents and alerts, then the page, heatmaps, slide, workbook and note.


# It also writes restatement.csv, but only once a revision has been sent, so that is no output.
rule reconcile:
    input:
        if_due("reconcile"),
        tables=scores,
        earlier=per_report(earlier_seals),
        template=NOTEBOOKS / "reconcile.ipynb",
    output:
        shown("incidents.csv", "table"),
        shown("alerts.csv", "table"),
        shown("witness.csv", "table"),
        shown("annotations.csv", "table"),
        shown("review.csv", "table"),
        shown("changes.csv", "table"),
        shown("checks.csv", "table"),
        REPORT / "metrics.json",
    log:
        **executed("reconcile"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        options=options("year_start_month"),
    shell:
        NOTEBOOK


rule report:
    input:
        if_due("report"),
        rules.reconcile.output,
        tables=scores,
        template=NOTEBOOKS / "report.ipynb",
    output:
        *(shown(heatmap_file(name), "heatmap", metric=METRICS[name].title) for name in METRICS),
        shown("kpi_slide.png", "slide"),
        REPORT / "index.html",
        REPORT / "kpi.xlsx",
        REPORT / "kpi_notes.md",
    log:
        **executed("report"),
    # Ahead of `evidence`, so that a report that may not be sealed still gets its page.
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        options=options("year_start_month"),
    shell:
        NOTEBOOK
