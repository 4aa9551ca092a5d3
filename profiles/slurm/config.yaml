# snakemake --profile profiles/slurm --config date=2026-08-03
# Needs the `slurm` extra, and the working folder and Python environment on a shared file system.
executor: slurm
jobs: 8
cores: 32
latency-wait: 60
# Uncomment what your cluster asks for.
# default-resources:
#   slurm_account: my-account
#   slurm_partition: short
