PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test docs bench

demo: $(VENV)/.repro
	@echo "The first run after an install also compiles the solver, for about 30 seconds."
	$(BIN)/python -m paper_repro glass
	$(BIN)/python -m examples.demo

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks --write $(SUITE)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.repro $(VENV)/.test $(VENV)/.docs $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
