PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo notebooks test lint docs bench

demo: $(VENV)/.installed
	$(BIN)/tracemill run --batch sample_traces --compare distilgpt2_fp32:distilgpt2_fault --compare etdump_fp32:etdump_int8

notebooks: $(VENV)/.notebooks
	$(BIN)/jupyter lab notebooks

test: $(VENV)/.installed
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 8

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python tools/write_reference.py

bench: $(VENV)/.installed
	$(BIN)/python benchmarks/run.py

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tracemill needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

$(VENV)/.notebooks: $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[notebooks]'
	@touch $@
