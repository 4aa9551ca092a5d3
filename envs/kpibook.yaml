# The rules' environment, for `snakemake --sdm conda`. conda-forge lacks some of the libraries, so
# Python comes from there, and kpibook.post-deploy.sh adds the rest.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
