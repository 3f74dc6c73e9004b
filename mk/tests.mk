# Each tests/GROUP/test_NAME.c is one cmocka program, built as $(BUILD)/tests/GROUP/test_NAME. It is
# linked with the other .c files of its folder, with tests/support, and with any objects that
# STAND_INS_folder puts in place of the library's own.

TEST_GROUPS := unit kernels engine
TEST_SOURCES := $(wildcard $(TEST_GROUPS:%=tests/%/test_*.c))
TEST_PROGRAMS := $(TEST_SOURCES:%.c=$(BUILD)/%)
TEST_LIBS = $(shell pkg-config --libs cmocka)

helpers_of = $(patsubst %,$(BUILD)/%.o,$(filter-out $(1)test_%,$(wildcard $(1)*.c)))

.SECONDEXPANSION:
$(TEST_PROGRAMS): $(BUILD)/%: $(BUILD)/%.c.o $$(call helpers_of,$$(dir $$*)) \
                  $(call helpers_of,tests/support/) $$(STAND_INS_$$(dir $$*)) $(LIBRARY)
	@echo "LINK  $@"
	@$(CC) $^ $(TEST_LIBS) $(ALL_LIBS) -o $@

.PHONY: test-programs
test-programs: $(TEST_PROGRAMS)

.PHONY: test run-tests
test: deps
	@$(MAKE) --no-print-directory run-tests

run-tests: finetune test-programs
	@BUILD=$(BUILD) scripts/run-tests host
