PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# Bytecode is compiled when a module is first imported, and must be kept for the next process.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest

demo: .venv/.installed
	$(BIN)/bandwise classify indian-pines --out demo --overwrite

test: lint pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/mkdocs build --strict --quiet

pytest: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

$(BIN)/python:
	$(PYTHON) -m venv --upgrade-deps .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]" --no-compile
	touch $@ .venv/.installed
