# Needs the whole report. Yields a sealed packet in published/, and the manifest that lists it.
# Neither is an output, so nothing that Snakemake does can delete a revision.


rule evidence:
    input:
        rules.report.output,
        template=plan.template("evidence"),
    output:
        plan.path(".stamps/evidence"),
    log:
        **plan.logs("evidence"),
    threads: 1
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        job=plan.job("evidence"),
    shell:
        "{params.job:q} {wildcards.report:q} {input.template:q}"
