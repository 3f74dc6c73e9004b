# Formatters, linters and type checks. clang-tidy reads the code with the build's own flags.

.PHONY: lint lint-installed
lint:
	@$(INSTALL) build feature test lint
	@$(MAKE) lint-installed

lint-installed:
	@BUILD=$(BUILD) JOBS=$(JOBS) HAVE_CUDA=$(HAVE_CUDA) \
	    TIDY_FLAGS='-std=c11 $(WARNINGS) $(INCLUDES) $(TEST_CFLAGS) $(ISAS_BUILT)' \
	    $(foreach isa,$(ISAS),ISA_FLAGS_$(isa)='$(ISA_FLAGS_$(isa))') scripts/lint
