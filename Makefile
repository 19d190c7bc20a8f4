# Needs only Python 3.11 or later and make. Everything else goes into .tools/ and .venv/.
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python3.14; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
PYTEST := $(BIN)/pytest
JOBS ?= 2
# Whole files, in the order that tests/conftest.py gives.
PARALLEL := -n $(JOBS) --dist loadfile --no-loadscope-reorder
CSS_FORMAT := $(BIN)/css-beautify --indent-size 2 --end-with-newline --space-around-combinator \
	--disable-selector-separator-newline
JS_FORMAT := $(BIN)/js-beautify --indent-size 2 --end-with-newline -w 120 \
	--brace-style collapse,preserve-inline
CREWAI_QUIET := CREWAI_DISABLE_TELEMETRY=true CREWAI_DISABLE_TRACKING=true \
	CREWAI_DISABLE_VERSION_CHECK=true CREWAI_TRACING_ENABLED=false ANONYMIZED_TELEMETRY=false

.DEFAULT_GOAL := help

# Everyday
.PHONY: help demo install lint format openapi wheel docs docs-serve screenshots

help: ## List these targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /|/' | sort | awk -F'|' '{printf "%-20s %s\n", $$1, $$2}'

demo: .venv/.runtime ## Run the demo; ARGS="--port 8001" passes options
	@exec $(BIN)/controlplane demo $(ARGS)

install: .venv/.development ## Install every extra and the development tools into .venv

lint: install ## Check style, types, imports and migrations
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/djangofmt --check templates
	@for file in static/*.css; do $(CSS_FORMAT) $$file | diff -u $$file - || exit 1; done
	@for file in static/*.js; do $(JS_FORMAT) $$file | diff -u $$file - || exit 1; done
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.check_migrations

format: install ## Format Python, templates, CSS and JavaScript
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/djangofmt templates
	$(CSS_FORMAT) --replace static/*.css
	$(JS_FORMAT) --replace static/*.js

openapi: install ## Write docs/openapi.json from the routes
	$(BIN)/python -m tests.api.openapi > docs/openapi.json.new && mv docs/openapi.json.new docs/openapi.json

wheel: | $(UV) ## Build the wheel into dist/
	$(UV) build --wheel

docs: .tools/docs/.ready ## Build the manual into site/; a broken link or an unlisted page fails it
	.tools/docs/bin/python -m tests.docs.build_site

docs-serve: docs ## Show the manual, with its search, at http://127.0.0.1:8080
	.tools/docs/bin/python -m http.server 8080 --bind 127.0.0.1 --directory site

screenshots: install ## Take the manual's pictures of the demo; needs Chromium
	$(BIN)/python -m tests.screenshots $(ARGS)

# Tests
.PHONY: test test-long test-brokers test-api test-crewai test-django6 test-install test-deployment test-local-model \
	test-claude-agent test-frameworks test-transitions test-rules test-drill test-drill-brokers test-drill-can-fail

test: install ## Run the tests; ARGS="tests/worker" picks some
	@$(BIN)/python -m compileall -q audit sessions controlplane  # the tests start many processes
	$(PYTEST) $(PARALLEL) $(ARGS)

test-long: install ## Run the longer journeys, in the browser and on real workers
	$(PYTEST) $(PARALLEL) -m "long and not slow" $(ARGS)

test-brokers: install ## Run the broker's tests, with RabbitMQ too
	$(PYTEST) -m "" tests/worker/test_broker.py

test-api: install ## Send generated requests to every route, and fail on any 500; FRESH=1 makes new ones
	$(PYTEST) -m slow tests/api/test_generated_requests.py $(ARGS)

test-frameworks: install ## Hold cp.Agent and every framework but CrewAI and Claude's to the shared suite
	$(PYTEST) $(PARALLEL) tests/integrations/frameworks $(ARGS)

test-claude-agent: install ## Test the Claude Agent SDK's integration, with the real Claude Code
	FRAMEWORKS=claude_agent $(PYTEST) -n $(JOBS) -m "" tests/integrations/claude_agent \
		tests/integrations/frameworks/test_suite.py tests/integrations/frameworks/test_suite_on_a_worker.py $(ARGS)

test-crewai: .tools/crewai/.ready ## Test the CrewAI integration, in an environment of its own
	$(CREWAI_QUIET) XDG_DATA_HOME="$(CURDIR)/.tools/crewai/data" \
		FRAMEWORKS=crewai .tools/crewai/bin/pytest -m "" tests/integrations/test_crewai.py \
		tests/integrations/frameworks/test_suite.py tests/integrations/frameworks/test_suite_on_a_worker.py \
		tests/formats/test_v1_unfinished.py::test_a_crew_resumes_and_repeats_nothing \
		tests/surface/test_crewai.py $(ARGS)

test-django6: .tools/django6/.ready ## Run a part of the tests on Django 6, in an environment of its own
	.tools/django6/bin/python -c 'import django; assert django.VERSION[0] == 6'
	.tools/django6/bin/pytest $(PARALLEL) -m "not slow" @tests/django6.txt $(ARGS)

test-install: install ## Run the demo from a wheel and from a git URL, in clean environments
	$(PYTEST) -m slow tests/install

test-deployment: install ## Run behind the system's PostgreSQL with TLS and a standby, PgBouncer, brokers and nginx
	$(PYTEST) -m slow tests/deployment

test-local-model: install ## Kill an agent that runs on llama-server; set LOCAL_MODEL to a GGUF file
	$(PYTEST) -m slow tests/agents/test_local_model.py

test-transitions: install ## Try 300 sequences of transitions; SEED=2 picks others
	$(PYTEST) -m slow tests/faults/test_transitions.py tests/faults/test_families.py

test-rules: install ## Race 1,000 sessions for one limit on workers that are killed; SESSIONS=200 takes fewer
	$(PYTEST) -m slow tests/rules

test-drill: install ## Run short drills on each broker and without safeguards, and the slow outage tests
	$(PYTEST) -n $(JOBS) -m slow tests/drill tests/faults/test_outages.py tests/limits

test-drill-brokers: install ## Run the short drill on Redis and RabbitMQ; `make test-long` has the embedded one
	$(PYTEST) -m slow tests/drill/test_drill.py -k every_fault

test-drill-can-fail: install ## Check that the drill fails when a safeguard is taken out
	$(PYTEST) -m slow tests/drill/test_can_fail.py

# Drills and benchmarks
.PHONY: drill drill-outage soak growth bench bench-audit bench-compaction bench-langgraph bench-masking bench-measures \
	bench-backtest bench-overviews bench-pages bench-remote bench-rules bench-streams bench-up bench-workspace \
	bench-many bench-timers bench-web-load

drill: install ## Drill 5,000 sessions with 300 faults; ARGS="--broker redis" passes options
	$(BIN)/controlplane drill --sessions 5000 --faults 300 --seed 1 $(ARGS)

drill-outage: install ## Stop everything for ten minutes in the middle of a drill
	$(BIN)/controlplane drill --sessions 300 --faults 0 --outage 600 --seed 1 $(ARGS)

soak: install ## Watch memory and connections under 20 minutes of traffic; ARGS="--minutes 2" is shorter
	$(BIN)/python -m tests.benchmarks.soak $(ARGS)

growth: install ## Compare time and memory at the usual size and at ten times that
	$(BIN)/python -m tests.benchmarks.growth

bench: install .tools/peers/.ready ## Measure speed beside DBOS and LangGraph; ARGS="times resume" picks parts
	PYTHONPATH="$(CURDIR)" $(BIN)/python -m tests.benchmarks.speed --peers .tools/peers/bin/python $(ARGS)

bench-audit: install ## Verify and export a million audit events; ARGS="--events 100000" takes fewer
	$(BIN)/python -m tests.benchmarks.audit_trail $(ARGS)

bench-backtest: install ## Try rules on 100,000 past calls; ARGS="--calls 10000" takes fewer
	$(BIN)/python -m tests.benchmarks.backtest $(ARGS)

bench-compaction: install ## Count input tokens with and without compaction
	$(BIN)/python -m tests.benchmarks.compaction

bench-langgraph: install ## Measure the storage of a LangGraph conversation of 400 messages
	$(PYTEST) -m slow -s tests/integrations/test_langgraph_threads.py

bench-many: install ## Time bulk actions, hand-overs and large families; ARGS="--only bulk" picks one
	$(BIN)/python -m tests.benchmarks.many $(ARGS)

bench-masking: install ## Time the masking of one step in sessions of 300 and 3,000 steps
	$(BIN)/python -m tests.benchmarks.masking

bench-measures: install ## The four measures over 100,000 sessions; ARGS="--sessions 10000" takes fewer
	$(BIN)/python -m tests.benchmarks.measures $(ARGS)

bench-overviews: install ## Time a step with and without 50 open overviews; ARGS="--steps 500" is quicker
	$(BIN)/python -m tests.benchmarks.overviews $(ARGS)

bench-pages: install ## Time the pages on 100,000 sessions; ARGS="--sessions 2000" takes fewer, "--teams 50" reads as a member
	$(BIN)/python -m tests.benchmarks.pages $(ARGS)

bench-remote: install ## Time steps that are recorded over HTTP; ARGS="--steps 200" takes fewer
	$(BIN)/python -m tests.benchmarks.remote_step $(ARGS)

bench-streams: install ## Time events to their followers; ARGS="--followers 50 --events 10" takes fewer
	$(BIN)/python -m tests.benchmarks.streams $(ARGS)

bench-rules: install ## Time an effect under 100 rules and a limit; ARGS="--calls 200 --full 10000" is quicker
	$(BIN)/python -m tests.benchmarks.rules $(ARGS)

bench-timers: install ## Time 2,000 timers that fall due together; ARGS="--timers 200" takes fewer
	$(BIN)/python -m tests.benchmarks.timers $(ARGS)

bench-up: install ## Time `controlplane up` and weigh an idle installation; ARGS="--starts 1" is quicker
	$(BIN)/python -m tests.benchmarks.up $(ARGS)

bench-web-load: install ## Load one web process with large calls and many pages; ARGS="--only crowd" picks one
	$(BIN)/python -m tests.benchmarks.web_load $(ARGS)

bench-workspace: install ## Save and restore trees of 4,000 and 40,000 files; ARGS="--files 4000" takes one size
	$(BIN)/python -m tests.benchmarks.workspace $(ARGS)

# Environments

PROJECT := pyproject.toml native/build.py native/speedups.c
# Builds afresh, since uv's cache would give a module that was compiled for another Python.
SYNC := $(UV) sync --frozen --inexact --compile-bytecode --reinstall-package controlplane

.venv/.runtime: $(PROJECT) uv.lock | $(UV)
	$(SYNC) --no-dev --python $(or $(PYTHON),3.11)
	@touch $@

.venv/.development: $(PROJECT) uv.lock | $(UV)
	$(SYNC) --all-extras --python $(or $(PYTHON),3.11)
	@touch $@ .venv/.runtime

.tools/docs/.ready: pyproject.toml uv.lock | $(UV)
	UV_PROJECT_ENVIRONMENT=.tools/docs $(UV) sync --quiet --frozen --only-group docs --python $(or $(PYTHON),3.11)
	@touch $@

.tools/crewai/.ready: tests/integrations/crewai.txt $(PROJECT) | $(UV)
	$(UV) venv --quiet --allow-existing --python ">=3.11,<3.14" .tools/crewai
	$(UV) pip install --quiet --python .tools/crewai/bin/python -e . -r $<
	@touch $@

# Django 6 needs Python 3.12 or later: pyenv's, or else one that uv finds or fetches.
NEWER_PYTHON ?= $(firstword $(wildcard $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions/3.1[23].*/bin/python) >=3.12)
.tools/django6/.ready: $(PROJECT) uv.lock | $(UV)
	$(UV) venv --quiet --clear --python "$(NEWER_PYTHON)" .tools/django6
	$(UV) pip install --quiet --compile-bytecode --python .tools/django6/bin/python -e ".[anthropic]" "django>=6" \
		hypothesis pytest pytest-django pytest-timeout pytest-xdist
	@touch $@

.tools/peers/.ready: tests/benchmarks/speed/peers.txt | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .tools/peers
	$(UV) pip install --quiet --python .tools/peers/bin/python -r $<
	@touch $@

.tools/bin/uv:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is needed. Name yours with PYTHON=/path/to/python."; exit 1; }
	$(PYTHON) -m venv .tools >/dev/null 2>&1 && .tools/bin/python -m pip install --quiet uv \
		|| $(PYTHON) -m pip install --quiet --upgrade --target .tools uv \
		|| { echo "Could not install uv. On Debian or Ubuntu, try: apt-get install python3-venv"; exit 1; }
