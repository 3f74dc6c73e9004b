# Read after the Makefile, by checks.py.

$(BUILD)/tokenizer_driver: $(BUILD)/tests/long/tokenizer_driver.c.o \
                           $(filter $(BUILD)/data/tokenizer/% $(BUILD)/base/%,$(OBJECTS))
	@$(CC) $^ $(ALL_LIBS) -o $@

$(BUILD)/formats_driver: $(patsubst %,$(BUILD)/tests/%.c.o,long/formats_driver unit/parquet_json) \
                         $(filter $(addprefix $(BUILD)/,base/% data/parquet/% data/video/% data/image/%),$(OBJECTS))
	@$(CC) $^ $(ALL_LIBS) -o $@
