"""The Snakemake side: the plan that the Snakefile reads, and the job that every rule runs."""
