PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install quickstart test test-cluster lint

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/simtune run quickstart

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# Needs root on Linux, iproute2, OpenSSH, rsync, and SeaweedFS 4.18 as `weed`. CI does not run it.
test-cluster: install
	tests/rig/isolated $(abspath $(BIN))/python -m pytest tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
