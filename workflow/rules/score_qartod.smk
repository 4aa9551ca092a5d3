# Needs the catalog and the zarr stores, unless the date has a capture. Yields flags and C2 by week.


rule score_qartod:
    input:
        template=plan.template("score_qartod"),
        # Only for the order: if the archive is down, the run ends before the long scan starts.
        after=plan.crawl_first,
    output:
        plan.path("weekly_science.csv"),
        plan.path("weekly_flags.csv"),
        plan.path(".stamps/score_qartod"),
    log:
        **plan.logs("score_qartod"),
    wildcard_constraints:
        report=plan.only("score_qartod"),
    threads: 4
    resources:
        mem_mb=lambda wildcards, threads: 700 + 400 * threads,
        runtime=120,
    params:
        job=plan.job("score_qartod"),
    shell:
        "{params.job:q} {wildcards.report:q} {input.template:q} --threads {threads}"
