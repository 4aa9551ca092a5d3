# Each target first sets up .venv, if it is missing or older than the lock. `make demo` and
# `make report` install only what a run needs, and `make check` adds the tools for tests.
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null \
	&& echo $$name && break; done)
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
LOCK := $(BIN)/uv pip compile --quiet --universal --no-header --no-annotate --python-version 3.11
SNAKEFILES := Snakefile workflow/rules workflow/kpibook/scaffold/Snakefile

.PHONY: setup tools demo doctor report check lint test test-long test-conda test-prefect bench format lock dag

setup: .venv/.installed
tools: .venv/.tools

$(BIN)/uv:
	@test -n "$(PYTHON)" || { echo "kpibook needs Python 3.11, 3.12 or 3.13, and found none. Name one, as in: make PYTHON=/path/to/python3.13" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint envs/requirements-dev.txt uv

.venv/.installed: envs/requirements.txt pyproject.toml | $(BIN)/uv
	$(INSTALL) --compile-bytecode --requirement envs/requirements.txt --editable .
	$(BIN)/python -m compileall -q workflow/kpibook
	touch $@

.venv/.tools: envs/requirements-dev.txt .venv/.installed
	$(INSTALL) --requirement envs/requirements-dev.txt
	touch $@

# The environment that environment.yml describes, here and not under its name.
.conda/.installed: environment.yml envs/requirements.txt pyproject.toml
	@test -n "$(CONDA)" || { echo "This needs micromamba, mamba or conda." >&2; exit 1; }
	rm -rf .conda
	$(CONDA) env create --quiet --yes --prefix $(CURDIR)/.conda --file environment.yml
	touch $@

.venv/prefect/.installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/prefect
	$(BIN)/uv pip install --quiet --python .venv/prefect/bin/python 'prefect>=2.20,<3'
	touch $@

demo: setup
	$(BIN)/kpibook demo

# Tries the live sources with a few requests, and captures nothing.
doctor: setup
	$(BIN)/kpibook doctor

# On the live sources. For another day than today: make report DATE=2026-08-03
report: setup
	$(BIN)/kpibook run $(if $(DATE),--date '$(DATE)')

check: tools
	@$(MAKE) --no-print-directory --jobs 2 lint test

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check $(SNAKEFILES)
	$(BIN)/snakemake --lint

# Four workers even on two cores, since the tests that start servers and kernels often wait.
test: tools
	$(BIN)/pytest --numprocesses 4 --dist worksteal

# Where `make test` takes a seeded sample, this takes every case.
test-long: tools
	LONG_TESTS=true $(BIN)/pytest --numprocesses 4 --dist worksteal

# The whole report on real input, in conda's Python, which lacks calls that others have.
test-conda: tools .conda/.installed
	$(BIN)/pytest --commands-from .conda tests/runner/test_whole_array.py tests/runner/test_warm.py

# The flow that `kpibook init` writes, on a local Prefect 2 server. Prefect conflicts with the lock.
test-prefect: tools .venv/prefect/.installed
	$(BIN)/pytest tests/extras/prefect_trial.py

# Some of them: make bench ONLY="scan crawl"
bench: tools
	$(BIN)/python -m benchmarks $(ONLY)

format: tools
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/snakefmt $(SNAKEFILES)

lock: tools
	$(LOCK) --all-extras pyproject.toml --output-file envs/requirements-dev.txt
	$(LOCK) --constraint envs/requirements-dev.txt pyproject.toml --output-file envs/requirements.txt

# The picture in docs/design.md. It needs Graphviz.
dag: setup
	$(BIN)/snakemake results/2026-08-03/sealed.json results/2026-07/cells.csv results/index.html \
		--rulegraph | tred | dot -Tsvg -Grankdir=LR > docs/dag.svg
