# make bench    trains on the CPU beside transformers' Trainer: docs/performance.md

$(BUILD)/tests/bench/cpu/peak: $(BUILD)/tests/bench/cpu/peak.c.o $(LIBRARY)
	@echo "LINK  $@"
	@$(CC) $^ $(ALL_LIBS) -o $@

.PHONY: bench
bench: $(BUILD)/finetune $(BUILD)/tests/bench/cpu/peak
	$(or $(PYTHON),"$$(scripts/python-env reference)") tests/bench/cpu_vs_trainer.py $^ $(BENCH_ARGS)
