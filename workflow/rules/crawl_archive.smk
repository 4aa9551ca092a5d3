# Needs the catalog and the archive, unless the date has a capture. Yields bytes by day and week.
# The capture itself is no output: Snakemake deletes outputs, and a capture cannot be made again.


rule crawl_archive:
    input:
        template=plan.template("crawl_archive"),
        baseline=plan.baseline,
    output:
        plan.path("weekly_delivery.csv"),
        plan.path("daily_delivery.csv"),
        plan.path("file_outcomes.csv"),
        plan.path("skipped_files.csv"),
        plan.path(".stamps/crawl_archive"),
    log:
        **plan.logs("crawl_archive"),
    wildcard_constraints:
        report=plan.only("crawl_archive"),
    threads: 1
    resources:
        mem_mb=1000,
        runtime=30,
        crawls=1,
    params:
        job=plan.job("crawl_archive"),
    shell:
        "{params.job:q} {wildcards.report:q} {input.template:q}"
