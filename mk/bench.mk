# make bench    trains on the CPU beside transformers' Trainer: docs/performance.md

BENCH_PYTHON ?= python3

$(BUILD)/tests/bench/cpu/peak: $(BUILD)/tests/bench/cpu/peak.c.o $(LIBRARY)
	@echo "LINK  $@"
	@$(CC) $^ $(ALL_LIBS) -o $@

.PHONY: bench
bench: $(BUILD)/finetune $(BUILD)/tests/bench/cpu/peak
	$(BENCH_PYTHON) tests/bench/cpu_vs_trainer.py $^ $(BENCH_ARGS)
