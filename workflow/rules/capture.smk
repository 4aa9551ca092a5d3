# Needs the catalog, the archive and the stores, unless the date has its captures.
# Yields bytes and flags by day and week.
#
# Snakemake deletes outputs, so a capture, a placed table and the baseline are none. A rerun of these
# rules reads a source only when the ticket is new, and the capture decides that.

READING = [
    *("start", "end", "refresh", "allow_incomplete", "accept_removals"),
    *("synthetic", "timeout_seconds"),
]
CRAWLING = ["path_overrides", "connections"]


# Adopts a table that was placed by hand, and brings a pruned date's captures back from its packet.
rule prepare:
    input:
        build.trust_only_records(REPORT / ".jobs/prepare.json"),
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
        options=build.options(),
        ticket=build.ticket(REPORT / ".jobs/prepare.json", build.why_prepare),
        switches=build.switches(*READING, "may_read"),
    shell:
        job("prepare")


rule crawl_archive:
    input:
        rules.prepare.output,
        build.ask(dag.insist_receipts(ARCHIVE)),
        # The denominators decide whether a folder that is 404 means 0 bytes.
        curated=build.curated_files(BASELINE_FILE, CORRECTIONS),
        template=NOTEBOOKS / "crawl_archive.ipynb",
    output:
        [REPORT / table.file for table in ARCHIVE.tables],
    log:
        **executed("crawl_archive"),
    wildcard_constraints:
        report=DATE,
    # If the archive is down, the run ends before the long scan starts.
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1000,
        runtime=30,
        crawls=1,
    params:
        options=build.options("ignore"),
        ticket=build.capture_ticket(ARCHIVE),
        switches=build.switches(*READING, *CRAWLING),
        content=build.content("crawl_archive", dag.curated(BASELINE_FILE, CORRECTIONS)),
    shell:
        NOTEBOOK


rule score_qartod:
    input:
        rules.prepare.output,
        build.ask(dag.insist_receipts(ZARR)),
        template=NOTEBOOKS / "score_qartod.ipynb",
    output:
        [REPORT / table.file for table in ZARR.tables],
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
        crawls=1,
    params:
        options=build.options("decompose"),
        ticket=build.capture_ticket(ZARR),
        switches=build.switches(*READING, "s3_region", "threads"),
        content=build.content("score_qartod"),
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
        options=build.options("ignore"),
        ticket=build.baseline_ticket,
        switches=build.switches(*CRAWLING, "synthetic", "timeout_seconds", **build.baseline_window),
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
        switches=build.switches(*CRAWLING, "synthetic", "timeout_seconds"),
