# Needs the catalog, the archive and the stores, unless the date has its captures.
# Yields bytes and flags by day and week, and what the witnesses say.
#
# Snakemake deletes outputs, so a capture, a placed table and the baseline are none. A rerun of
# these rules reads a source only if its capture says that a read is due.

ASKING = ["start", "end", "refresh", "may_read", "synthetic", "timeout_seconds"]
READING = [*ASKING, "allow_incomplete", "accept_removals"]
CRAWLING = ["path_overrides", "connections"]
# A window in config.yaml is a report's, and not the baseline's.
BASELINE_WINDOW = settings.export(*(key for key in ("start", "end") if key in given))


# Adopts a table that was placed by hand, and brings a pruned date's captures back from its packet.
rule prepare:
    input:
        if_due("prepare"),
    output:
        note=REPORT / ".jobs/prepare.json",
    log:
        REPORT / ".jobs/prepare.log",
    wildcard_constraints:
        report=DATE,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        options=options(),
        switches=switches(*READING),
    shell:
        JOB


rule crawl_archive:
    input:
        if_due("crawl_archive"),
        rules.prepare.output,
        receipts_of(ARCHIVE),
        # The denominators decide whether a folder that is 404 means 0 bytes.
        curated=curated_files(BASELINE_FILE, CORRECTIONS),
        template=NOTEBOOKS / "crawl_archive.ipynb",
    output:
        [REPORT / table.file for table in ARCHIVE.derived],
    log:
        **executed("crawl_archive"),
    wildcard_constraints:
        report=DATE,
    # A first report's scan waits for this. See `follows_crawl`.
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1000,
        runtime=30,
        crawls=1,
    params:
        options=options("ignore"),
        switches=switches(*READING, *CRAWLING, ticket=TICKET),
    shell:
        NOTEBOOK


rule score_qartod:
    input:
        if_due("score_qartod"),
        rules.prepare.output,
        receipts_of(ZARR),
        template=NOTEBOOKS / "score_qartod.ipynb",
    output:
        [REPORT / table.file for table in ZARR.derived],
    log:
        **executed("score_qartod"),
    wildcard_constraints:
        report=DATE,
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        mem_mb=lambda wildcards, threads: 700 + 400 * threads,
        runtime=120,
        scans=1,
        crawls=follows_crawl,
    params:
        options=options("decompose"),
        switches=switches(*READING, "s3_region", ticket=TICKET),
        threads=lambda wildcards, threads: json.dumps({"threads": threads}),
    shell:
        NOTEBOOK


# Nereus, MUSTANG and the annotations. They only explain, so one that fails stops nothing.
rule ask_witnesses:
    input:
        if_due("ask_witnesses"),
        rules.prepare.output,
        # The archive's capture says which instruments and weeks to ask about.
        delivery=delivery_tables,
        template=NOTEBOOKS / "ask_witnesses.ipynb",
    output:
        note=REPORT / ".jobs/ask_witnesses.json",
    log:
        **executed("ask_witnesses"),
    wildcard_constraints:
        report=DATE,
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1000,
        runtime=15,
    params:
        options=options(),
        switches=switches(*ASKING, "s3_region", "stations", ticket=TICKET),
    shell:
        NOTEBOOK


# Replaces config/original_expected.csv, and runs only when asked: snakemake -c1 crawl_baseline
rule crawl_baseline:
    input:
        template=NOTEBOOKS / "crawl_baseline.ipynb",
    log:
        **executed("crawl_baseline", workspace.report(settings.day)),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1500,
        runtime=60,
        crawls=1,
    params:
        options=options("ignore"),
        ticket=baseline_ticket,
        switches=switches(*CRAWLING, "synthetic", "timeout_seconds", **BASELINE_WINDOW),
    shell:
        NOTEBOOK


# The same for a report that finds no baseline.
use rule crawl_baseline as first_baseline with:
    input:
        rules.prepare.output,
        template=NOTEBOOKS / "crawl_baseline.ipynb",
    output:
        temp(touch(REPORT / ".jobs/baseline")),
    log:
        **executed("crawl_baseline"),
    priority: 2
    params:
        ticket=per_report(first_baseline_ticket, is_live=True),
        switches=switches(*CRAWLING, "synthetic", "timeout_seconds"),
