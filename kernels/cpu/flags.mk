# The kernels of kernels/cpu/simd are written once. The ordinary rule compiles them as the plain
# level; here they are compiled again for each x86 level that the compiler knows.

ISA_FLAGS_avx2 := -mavx2 -mfma
ISA_FLAGS_avx512 := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mtune=skylake-avx512
ISA_FLAGS_avx512bf16 := $(ISA_FLAGS_avx512) -mavx512bf16
ISA_FLAGS_amx := $(ISA_FLAGS_avx512bf16) -mamx-tile -mamx-bf16

compiler_knows = $(shell $(CC) -Werror $(1) -E -x c /dev/null >/dev/null 2>&1 && echo yes)
ISAS := $(foreach isa,avx2 avx512 avx512bf16 amx, \
          $(if $(call compiler_knows,$(ISA_FLAGS_$(isa))),$(isa)))
$(BUILD)/kernels/cpu/cpu.c.o: FILE_CFLAGS := $(ISAS:%=-DHAVE_ISA_%)

# $(call isa_objects,LEVEL,SUFFIX). The amx level has only products, and takes the rest from avx512.
isa_objects = $(patsubst %.c,$(BUILD)/%.$(2).o, \
                $(wildcard $(patsubst %,kernels/cpu/simd/%.c,$(if $(filter amx,$(1)),matmul* pack,*))))
OBJECTS += $(foreach isa,$(ISAS),$(call isa_objects,$(isa),$(isa)))

# $(call isa_rule,SUFFIX,FLAGS) compiles NAME.c to NAME.SUFFIX.o.
define isa_rule
$$(BUILD)/%.$(1).o: %.c $$(BUILD)/c.settings
	@mkdir -p $$(@D)
	@echo "CC    $$< ($(1))"
	@$$(CC) $$(ALL_CFLAGS) $(2) -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call isa_rule,$(isa),-DISA_$(isa) $(ISA_FLAGS_$(isa)))))

# On a machine that has AVX-512, the kernel tests skip no level. For each that it lacks they are
# linked with a copy in which software stands in for the missing instructions.
HOST_FLAGS := $(shell grep -m1 ^flags /proc/cpuinfo)
SOFT_ISAS := $(filter $(ISAS),$(if $(filter avx512_bf16,$(HOST_FLAGS)),,avx512bf16) \
                              $(if $(filter amx_bf16,$(HOST_FLAGS)),,amx))
SOFT_FLAGS := $(ISA_FLAGS_avx512) -include tests/kernels/soft/instructions.h
$(foreach isa,$(SOFT_ISAS),$(eval $(call isa_rule,soft-$(isa),-DISA_$(isa) $(SOFT_FLAGS))))
ifneq ($(and $(filter avx512bw,$(HOST_FLAGS)),$(SOFT_ISAS)),)
STAND_INS_tests/kernels/ := $(BUILD)/tests/kernels/soft/features.c.o \
                            $(foreach isa,$(SOFT_ISAS),$(call isa_objects,$(isa),soft-$(isa)))
$(BUILD)/tests/kernels/soft/features.c.o $(BUILD)/tests/kernels/test_cpu_limits.c.o: \
    FILE_CFLAGS := -DSOFT_ISAS='"$(SOFT_ISAS)"'
endif
