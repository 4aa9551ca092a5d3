# Needs the whole report. Yields a packet in published/, and the front door with its pages.
# Neither a packet nor the manifest is an output, so nothing that Snakemake does can delete them.


# Its output is temporary, so that every seal comes straight after a replay.
rule evidence:
    input:
        if_due("evidence"),
        rules.reconcile.output,
        tables=scores,
        template=NOTEBOOKS / "evidence.ipynb",
    output:
        temp(REPORT / ".jobs/replayed.json"),
    log:
        **executed("evidence"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=15,
    params:
        options=options("ignore", "decompose"),
        switches=switches("refresh", "may_read", "allow_incomplete"),
    shell:
        NOTEBOOK


rule seal:
    input:
        if_due("seal"),
        rules.evidence.output,
        files=whole_report,
    output:
        note=REPORT / "sealed.json",
    log:
        REPORT / ".jobs/seal.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(),
        switches=switches(*RECORDED),
    shell:
        JOB


# It rewrites only those pages and series that are out of date, so they are no outputs.
rule front_door:
    input:
        if_front_door_due,
        seals=seals,
    output:
        page=workspace.front_door,
    log:
        workspace.results / ".jobs/front_door.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=lambda wildcards: json.dumps(
            settings.export("lenses", "targets", "year_start_month")
        ),
    shell:
        JOB
