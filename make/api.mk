.PHONY: bench-remote

bench-remote: install ## Time steps that are recorded over HTTP; ARGS="--steps 200" takes fewer
	$(BIN)/python -m tests.benchmarks.remote_step $(ARGS)
