# kpibook holds its own lock, which a kill frees. Snakemake's would outlive it.
nolock: true
rerun-incomplete: true
# Stamps cover settings, code and content, and unlike Snakemake's records they survive a clone.
rerun-triggers: mtime
# The archive is a shared server: one crawl at a time, however many dates are being built.
resources:
  crawls: 1
scheduler: greedy
