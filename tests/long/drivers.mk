# Read after the Makefile, by checks.py.

$(BUILD)/tokenizer_driver: $(BUILD)/tests/long/tokenizer_driver.c.o \
                           $(filter $(BUILD)/data/tokenizer/% $(BUILD)/base/%,$(OBJECTS))
	@$(CC) $^ $(ALL_LIBS) -o $@
