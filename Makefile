PYTHON ?= python3
DAY ?= 2013-01-15
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test lint java constraints

demo: $(READY)
	@$(BIN)/python scripts/demo.py $(DAY)

test: java
	$(BIN)/pytest $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

java: $(READY)
	@$(BIN)/python -c 'from airflow_dq._launch.installation import java_problem; raise SystemExit(java_problem())'

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Pins what is installed now.
constraints:
	$(BIN)/pip freeze --exclude-editable --exclude airflow-provider-dq > constraints.txt
