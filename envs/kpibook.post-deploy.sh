#!/usr/bin/env bash
# Snakemake runs this once, in the working folder, with the new environment active.
set -euo pipefail

python -m pip install --quiet --requirement envs/requirements.txt
# A link, so that the jobs run the very code that the Snakefile imported.
ln -s "$KPIBOOK_PACKAGE" "$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"
