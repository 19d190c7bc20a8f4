.PHONY: bench-pages

bench-pages: install ## Time the pages on 100,000 sessions; ARGS="--sessions 2000" takes fewer
	$(BIN)/python -m tests.benchmarks.pages $(ARGS)
