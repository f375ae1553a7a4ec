PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench peers test test-all lint pins

bench: .venv/installed
	$(BIN)/pytest benchmarks/ --benchmark-compare $(ARGS)

peers: .venv/installed
	$(BIN)/python experiments/peers/compare.py results/peers $(ARGS)

test: .venv/installed
	$(BIN)/pytest -m "not exhaustive" $(ARGS)

test-all: .venv/installed
	$(BIN)/pytest $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pins: .venv/installed
	$(BIN)/python -m samestep.environments.repinning

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@
