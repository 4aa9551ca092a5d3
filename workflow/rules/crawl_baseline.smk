# Needs the catalog and the archive. Yields config/original_expected.csv.
# It runs when that file is missing, or when asked: `snakemake --cores 1 crawl_baseline`.


rule crawl_baseline:
    input:
        template=plan.template("crawl_baseline"),
    output:
        plan.baseline_to_make,
    log:
        **plan.logs("crawl_baseline", plan.baseline_date),
    threads: 1
    resources:
        mem_mb=1500,
        runtime=60,
        crawls=1,
    params:
        job=plan.job("crawl_baseline"),
        report=plan.baseline_date,
    shell:
        "{params.job:q} {params.report:q} {input.template:q}"
