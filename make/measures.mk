.PHONY: bench-measures

bench-measures: install ## The four measures over 100,000 sessions; ARGS="--sessions 10000" takes fewer
	$(BIN)/python -m tests.benchmarks.measures $(ARGS)
