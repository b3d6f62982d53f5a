PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# Bytecode is compiled when a module is first imported, and must be kept for the next process.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest pictures test-lowest

demo: .venv/.installed
	$(BIN)/bandwise example demo --overwrite >/dev/null
	$(BIN)/bandwise classify demo/flight.tif --labels demo/fields.gpkg --mask demo/area.geojson --out demo --overwrite
	$(BIN)/bandwise evaluate demo/map.tif --labels demo/reference.tif --report demo/check.html --overwrite

test: lint pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/mkdocs build --strict --quiet

pytest: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

pictures: .venv/.installed-dev
	$(BIN)/python -m docs.pictures.make

# Each dependency at the lowest version allowed. Exporting has higher floors, so it comes second.
LOWEST := $(BIN)/uv pip install --quiet --python .venv-lowest
test-lowest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(LOWEST) --resolution lowest-direct --editable ".[cluster,label,text,xarray]"
	$(LOWEST) geopandas hypothesis markdown playwright pytest pytest-xdist spectral statsmodels
	.venv-lowest/bin/pytest --numprocesses auto --ignore tests/workflows/test_export.py -k "not export"
	$(LOWEST) --resolution lowest-direct --editable ".[onnx]"
	.venv-lowest/bin/pytest -k export

$(BIN)/python:
	$(PYTHON) -m venv --upgrade-deps .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[label]"
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]" --no-compile
	touch $@ .venv/.installed
