.PHONY: bench-audit

bench-audit: install ## Verify and export a million audit events; ARGS="--events 100000" takes fewer
	$(BIN)/python -m tests.benchmarks.audit_trail $(ARGS)
