PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
BIN := $(VENV)/bin

# Python compiles a module when it is first imported, which is much quicker than compiling all at the
# install. It has to keep the result, or each of Ray's processes would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
ISOLATED := tests/rig/isolated $(abspath $(BIN))/python -m pytest
CLUSTER_FIRST := $(addprefix tests/cluster/,test_slurm.py test_autoscaling.py test_cards.py)

.PHONY: install quickstart test test-quick test-cluster lint benchmarks

# simtune with its extras and the test tools, all compiled ahead, for commands outside make.
# Libraries ship a few files for other versions of Python, which do not compile.
install: $(VENV)/installed
	$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/tests/' $(VENV)/lib || true

$(BIN)/activate:
	$(PYTHON) -m venv $(VENV)

# simtune alone.
$(VENV)/runnable: pyproject.toml constraints.txt | $(BIN)/activate
	$(BIN)/python scripts/install.py .
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/activate
	$(BIN)/python scripts/install.py '.[dev]'
	touch $(VENV)/runnable $@

quickstart: $(VENV)/runnable
	$(BIN)/simtune run quickstart

test: $(VENV)/installed
	$(PYTEST)

# tests/quick.py has the rule that chooses these tests. Those on real corpora skip.
test-quick: $(VENV)/installed
	SIMTUNE_DATA= $(PYTEST) -p quick

# Needs root on Linux, iproute2, OpenSSH, rsync, Slurm, munge, and SeaweedFS 4.18 as `weed`.
# Two groups run at once, and both run to their end.
test-cluster: $(VENV)/installed
	$(ISOLATED) $(CLUSTER_FIRST) & first=$$!; \
	$(ISOLATED) tests/cluster $(addprefix --ignore=,$(CLUSTER_FIRST)); second=$$?; \
	wait $$first && exit $$second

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
	set -e; for name in updates evaluation study startup estimates trials report preparation growth; do \
		$(BIN)/python benchmarks/$$name.py; done

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
