# Each target sets up .venv first, if it is missing or older than the lock.
PYTHON ?= python3
BIN := .venv/bin
SNAKEFILES := Snakefile workflow/rules workflow/kpibook/scaffold/Snakefile

.PHONY: setup demo doctor report check lint test bench format lock dag

setup: .venv/.installed

.venv/.installed: envs/requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kpibook needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint envs/requirements.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirement envs/requirements.txt --editable .
	$(BIN)/python -m compileall -q workflow/kpibook
	touch $@

demo: setup
	$(BIN)/kpibook demo

# Tries the live sources with a few requests, and captures nothing.
doctor: setup
	$(BIN)/kpibook doctor

# On the live sources. For another day than today: make report DATE=2026-08-03
report: setup
	$(BIN)/kpibook run $(if $(DATE),--date '$(DATE)')

check: lint test

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check $(SNAKEFILES)
	$(BIN)/snakemake --lint

# Three workers even on two cores, since the tests that start servers and kernels often wait.
test: setup
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# Some of them: make bench ONLY="scan crawl"
bench: setup
	$(BIN)/python -m benchmarks $(ONLY)

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/snakefmt $(SNAKEFILES)

lock: setup
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate --python-version 3.11 --all-extras pyproject.toml --output-file envs/requirements.txt

# The picture in docs/design.md. It needs Graphviz.
dag: setup
	$(BIN)/snakemake results/2026-08-03/sealed.json results/2026-07/cells.csv results/index.html \
		--rulegraph | tred | dot -Tsvg -Grankdir=LR > docs/dag.svg
