# The kernels of kernels/cpu/simd are written once. The ordinary rule compiles them as the plain
# level; here they are compiled again for each x86 level that the compiler knows.

ISA_FLAGS_avx2 := -mavx2 -mfma
ISA_FLAGS_avx512 := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mtune=skylake-avx512
ISA_FLAGS_avx512bf16 := $(ISA_FLAGS_avx512) -mavx512bf16

compiler_knows = $(shell $(CC) -Werror $(1) -E -x c /dev/null >/dev/null 2>&1 && echo yes)
ISAS := $(foreach isa,avx2 avx512 avx512bf16,$(if $(call compiler_knows,$(ISA_FLAGS_$(isa))),$(isa)))
SIMD_SOURCES := $(wildcard kernels/cpu/simd/*.c)
OBJECTS += $(foreach isa,$(ISAS),$(SIMD_SOURCES:%.c=$(BUILD)/%.$(isa).o))

ISAS_BUILT := $(ISAS:%=-DHAVE_ISA_%)
$(BUILD)/kernels/cpu/cpu.c.o: FILE_CFLAGS := $(ISAS_BUILT)

# $(call isa_rule,SUFFIX,FLAGS) compiles NAME.c to NAME.SUFFIX.o.
define isa_rule
$$(BUILD)/%.$(1).o: %.c $$(BUILD)/c.settings
	@mkdir -p $$(@D)
	@echo "CC    $$< ($(1))"
	@$$(CC) $$(ALL_CFLAGS) $(2) -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call isa_rule,$(isa),-DISA_$(isa) $(ISA_FLAGS_$(isa)))))

# On a machine with AVX-512 but not its bf16 instructions, the kernel tests would skip that level.
# They are linked with a copy of it instead, in which software stands in for those instructions.
SOFT_BF16 := -include tests/kernels/soft_bf16.h
$(eval $(call isa_rule,soft-bf16,-DISA_avx512bf16 $(ISA_FLAGS_avx512) $(SOFT_BF16)))
$(eval $(call isa_rule,soft-cpuid,$(ISAS_BUILT) $(SOFT_BF16)))
SOFT_BF16_OBJECTS := $(SIMD_SOURCES:%.c=$(BUILD)/%.soft-bf16.o) $(BUILD)/kernels/cpu/cpu.soft-cpuid.o
ifeq ($(shell grep -m1 ^flags /proc/cpuinfo | grep -ow -e avx512bw -e avx512_bf16),avx512bw)
STAND_INS_tests/kernels/ := $(SOFT_BF16_OBJECTS)
endif
