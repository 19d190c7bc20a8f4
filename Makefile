# Needs only Python 3.11 or later and make. Everything else goes into .tools/ and .venv/.
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python3.14; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
PYTEST := $(BIN)/pytest
JOBS ?= 2

.DEFAULT_GOAL := help
.PHONY: help demo install test test-long test-brokers lint format wheel

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /|/' | sort | awk -F'|' '{printf "%-16s %s\n", $$1, $$2}'

demo: .venv/.runtime ## Run the refund demo; ARGS="--port 8001" passes options
	@exec $(BIN)/controlplane demo $(ARGS)

install: .venv/.development ## Install every extra and the development tools into .venv

test: install ## Run the tests; ARGS="tests/worker" picks some
	@$(BIN)/python -m compileall -q audit sessions controlplane  # the tests start many processes
	$(PYTEST) -n $(JOBS) --dist loadfile $(ARGS)

test-long: install ## Run the longer journeys, in the browser and on real workers
	$(PYTEST) -n $(JOBS) --dist loadfile -m "long and not slow" $(ARGS)

test-brokers: install ## Run the broker's tests, with RabbitMQ too
	$(PYTEST) -m "" tests/worker/test_broker.py

lint: install ## Check style, types, imports and migrations
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.check_migrations

format: install ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

wheel: | $(UV) ## Build the wheel into dist/
	$(UV) build --wheel

.venv/.runtime: pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --inexact --no-dev --compile-bytecode --python $(or $(PYTHON),3.11)
	@touch $@

.venv/.development: pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --inexact --all-extras --compile-bytecode --python $(or $(PYTHON),3.11)
	@touch $@ .venv/.runtime

.tools/bin/uv:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is needed. Name yours with PYTHON=/path/to/python."; exit 1; }
	$(PYTHON) -m venv .tools >/dev/null 2>&1 && .tools/bin/python -m pip install --quiet uv \
		|| $(PYTHON) -m pip install --quiet --upgrade --target .tools uv \
		|| { echo "Could not install uv. On Debian or Ubuntu, try: apt-get install python3-venv"; exit 1; }

-include make/*.mk
