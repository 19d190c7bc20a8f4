.PHONY: drill drill-outage soak

drill: install ## Drill 5,000 sessions with 300 faults; ARGS="--broker redis" passes options
	$(BIN)/controlplane drill --sessions 5000 --faults 300 --seed 1 $(ARGS)

drill-outage: install ## Stop everything for ten minutes in the middle of a drill
	$(BIN)/controlplane drill --sessions 600 --faults 0 --outage 600 --seed 1 $(ARGS)

soak: install ## Watch memory and connections under 20 minutes of traffic; ARGS="--minutes 2" is shorter
	$(BIN)/python -m tests.benchmarks.soak $(ARGS)
