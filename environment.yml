# From this folder: micromamba create --yes --file environment.yml && micromamba activate kpibook
# conda-forge lacks some of the libraries, so Python comes from there and the rest from the lock.
name: kpibook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - pip:
      - --requirement envs/requirements.txt
      - --editable .
variables:
  # Libraries from `pip install --user` would otherwise hide the locked ones.
  PYTHONNOUSERSITE: "1"
