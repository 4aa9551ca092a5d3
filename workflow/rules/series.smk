# Needs the sealed reports. Yields the front door, and whatever is out of date under series/.


rule series:
    input:
        expand(rules.evidence.output, report=plan.wants("evidence")),
    output:
        plan.results / "index.html",
        plan.results / ".stamps/series",
    localrule: True
    threads: 1
    resources:
        mem_mb=1500,
    params:
        job=plan.job("series"),
    shell:
        "{params.job:q}"
