.PHONY: bench-compaction test-local-model

bench-compaction: install ## Count input tokens with and without compaction
	$(BIN)/python -m tests.benchmarks.compaction

test-local-model: install ## Kill an agent that runs on llama-server; set LOCAL_MODEL to a GGUF file
	$(PYTEST) -m slow tests/agents/test_local_model.py
