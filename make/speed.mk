.PHONY: bench

bench: install .tools/peers/.ready ## Measure speed beside DBOS and LangGraph; ARGS="times resume" picks parts
	PYTHONPATH="$(CURDIR)" $(BIN)/python -m tests.benchmarks.speed --peers .tools/peers/bin/python $(ARGS)

.tools/peers/.ready: tests/benchmarks/speed/peers.txt | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .tools/peers
	$(UV) pip install --quiet --python .tools/peers/bin/python -r $<
	@touch $@
