PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench test test-all lint

bench: .venv/installed
	$(BIN)/pytest benchmarks/ --benchmark-compare $(ARGS)

test: .venv/installed
	$(BIN)/pytest -m "not exhaustive" $(ARGS)

test-all: .venv/installed
	$(BIN)/pytest $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@
