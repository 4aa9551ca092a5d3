# kpibook holds its own lock, which a kill frees. Snakemake's would outlive it.
nolock: true
rerun-incomplete: true
# Without `input`: a job's list of inputs also has the seals that it waits for in this run alone.
rerun-triggers: [mtime, params, code, software-env]
# The sources are shared servers: one read of each at a time, however many dates are being built.
resources:
  crawls: 1
  scans: 1
scheduler: greedy
