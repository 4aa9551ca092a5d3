# Needs the whole report. Yields a packet in published/, and the front door with its series.
# Neither a packet nor the manifest is an output, so nothing that Snakemake does can delete them.


# Its output is temporary, so that every seal comes straight after a replay.
rule evidence:
    input:
        files=build.ask(whole_report),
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
        options=build.options("ignore", "decompose"),
        switches=build.switches("allow_incomplete"),
        content=build.content("evidence"),
    shell:
        NOTEBOOK


rule seal:
    input:
        rules.evidence.output,
        files=build.ask(whole_report),
    output:
        note=REPORT / "sealed.json",
    log:
        REPORT / ".jobs/seal.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=build.options(),
        ticket=build.ticket(REPORT / "sealed.json", why_seal),
        switches=build.switches(*RECORDED),
    shell:
        job("seal")


FRONT_DOOR = workspace.results / ".jobs/front_door.json"


# It rewrites only those files of series/ that are out of date, so they are no outputs.
rule front_door:
    input:
        build.trust_only_records(workspace.front_door),
        seals=lambda wildcards: build.seals(),
    output:
        page=workspace.front_door,
        note=FRONT_DOOR,
    log:
        FRONT_DOOR.with_suffix(".log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=lambda wildcards: json.dumps(settings.export("lenses", "year_start_month")),
        ticket=build.ticket(FRONT_DOOR, build.why_front_door(FRONT_DOOR)),
        content=build.content(None, lambda inputs: inputs.manifest.encode()),
    shell:
        job("front_door")
