PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
BIN := $(VENV)/bin

.PHONY: install quickstart test test-cluster lint benchmarks

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/simtune run quickstart

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Needs root on Linux, iproute2, OpenSSH, rsync, and SeaweedFS 4.18 as `weed`.
test-cluster: install
	tests/rig/isolated $(abspath $(BIN))/python -m pytest tests/cluster

$(PEERS)/installed: benchmarks/peers/requirements.txt constraints.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --requirement $< $$(grep '^torch==' constraints.txt)
# It asks for torch 1.13. It runs on ours, so that all three have the same kernels.
	$(PEERS)/bin/python -m pip install --quiet --no-deps sockeye==3.1.34
	touch $@

# The figures of docs/speed.md. It wants two idle cores, 14 GB of memory and a few hours.
benchmarks: install $(PEERS)/installed
	$(BIN)/python benchmarks/training.py --peers $(PEERS)/bin/python
	$(BIN)/simtune run multi30k-baseline
	set -e; for name in updates evaluation study startup trials report preparation growth; do \
		$(BIN)/python benchmarks/$$name.py; done

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
