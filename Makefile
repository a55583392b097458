PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help demo programs test test-operators quick lint up down bench bench-replay bench-policy bench-controller bench-faults

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' Makefile

demo: $(INSTALLED) ## Watch fairtime share GPUs on real Kueue, with time compressed
	@$(BIN)/python -m e2e.demo

test: lint programs ## Lint, then run every test that needs no operator but Kueue
	@# The tests start the command hundreds of times, and where Python may not cache bytecode each start would compile it.
	@$(BIN)/python -m compileall -q controller e2e
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

test-operators: $(INSTALLED) ## Test JobSet, TrainJob, Ray, LeaderWorkerSet, Karpenter and Slurm on the real programs
	@$(BIN)/python -m e2e.stack prepare-operators
	@$(BIN)/python -m compileall -q controller e2e
	$(BIN)/python -m pytest tests/operators

programs: $(INSTALLED) ## Install and build the programs that the tests run
	@$(BIN)/python -m e2e.stack prepare

quick: lint ## Lint, then run the unit tests
	$(BIN)/python -m pytest tests/unit

lint: $(INSTALLED) ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

up: $(INSTALLED) ## Start a local cluster with the controller, in the background
	@$(BIN)/python -m e2e.stack up

down: $(INSTALLED) ## Stop that cluster
	@$(BIN)/python -m e2e.stack down

bench: bench-policy bench-controller bench-faults bench-replay ## Run every benchmark

bench-policy: $(INSTALLED) ## Time a cycle of the policy, the estimates, the web page, the usage query and the command's start
	@$(BIN)/python -m bench.policy_pass
	@$(BIN)/python -m bench.estimates
	@$(BIN)/python -m bench.page
	@$(BIN)/python -m bench.usage_query
	@$(BIN)/python -m bench.startup

bench-controller: $(INSTALLED) ## Measure admission times, CPU, writes, memory and `fairtime jobs` on real Kueue
	@$(BIN)/python -m bench.controller
	@$(BIN)/python -m bench.memory
	@$(BIN)/python -m compileall -q controller
	@$(BIN)/python -m bench.jobs

bench-faults: $(INSTALLED) ## Kill, freeze and mislead the controller under load, and judge the history
	@$(BIN)/python -m bench.faults

bench-replay: $(INSTALLED) ## Replay a day on fairtime, Kueue alone and Slurm, and check the simulator
	@$(BIN)/python -m bench.replay

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "fairtime needs Python 3.11 or newer, and $(PYTHON) is not. Name one: make PYTHON=python3.12 ..." >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv

# The stamp is written last, so an interrupted install is done again.
$(INSTALLED): requirements/dev.txt pyproject.toml | $(BIN)/pip
	@echo "Installing the pinned Python packages into .venv"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement requirements/dev.txt
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --editable .
	@touch $@
