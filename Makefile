PYTHON ?= python3
PORT ?= 8000
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet --constraint constraints.txt --editable
# Or every process that the tests start compiles the product again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint bench chaos pins

demo: .venv/runtime
	@$(BIN)/mirrordeck demo --port $(PORT)

# The quick tier: no real processes, browsers or external tools.
test: .venv/dev
	$(BIN)/pytest --numprocesses auto --dist worksteal --quiet -m "not slow"

# More workers than cores, since many slow tests wait for real processes.
test-all: test
	$(BIN)/pytest --numprocesses 3 --maxschedchunk 1 --quiet -m slow

# mypy loads the settings, which must not touch a real data directory.
lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MIRRORDECK_DATA_DIR=.venv/mypy-data $(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python -m benchmarks

chaos: .venv/dev
	$(BIN)/python -m tests.chaos

# Record what is installed, after an upgrade.
pins: .venv/dev
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/runtime: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Mirrordeck needs Python 3.15 or later. Name one with PYTHON=.")'
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

.venv/dev: .venv/runtime
	$(INSTALL) '.[dev]'
	@touch $@
