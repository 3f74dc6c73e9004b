/* Opens the CPU device with the best set of kernels that this processor can run. */
#include "kernels/cpu/cpu.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

extern const Kernels cpu_kernels_avx512bf16, cpu_kernels_avx512, cpu_kernels_avx2,
    cpu_kernels_plain;

typedef struct {
    const char *name;
    const Kernels *kernels; /* NULL where the processor or the build lacks the level */
} Level;

enum { AVX512BF16, AVX512, AVX2, PLAIN, LEVEL_COUNT };

static void find_levels(Level levels[LEVEL_COUNT]) {
    levels[AVX512BF16] = (Level){"avx512bf16", NULL};
    levels[AVX512] = (Level){"avx512", NULL};
    levels[AVX2] = (Level){"avx2", NULL};
    levels[PLAIN] = (Level){"plain", &cpu_kernels_plain};
#ifdef HAVE_ISA_avx2
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
    levels[AVX2].kernels = &cpu_kernels_avx2;
#endif
#ifdef HAVE_ISA_avx512
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
        return;
    levels[AVX512].kernels = &cpu_kernels_avx512;
#endif
#ifdef HAVE_ISA_avx512bf16
    if (__builtin_cpu_supports("avx512bf16")) levels[AVX512BF16].kernels = &cpu_kernels_avx512bf16;
#endif
}

static bool choose_level(Level *chosen, const char *wanted, Error *err) {
    Level levels[LEVEL_COUNT];
    find_levels(levels);
    int best = 0;
    while (!levels[best].kernels) best++;
    *chosen = levels[best];
    if (!wanted) return true;
    for (int i = 0; i < LEVEL_COUNT; i++) {
        if (strcmp(wanted, levels[i].name) != 0) continue;
        *chosen = levels[i];
        return chosen->kernels ||
               refuse(err, "this processor, or this build, cannot run the %s kernels: choose %s",
                      wanted, levels[best].name);
    }
    return refuse(err, "unknown instruction set \"%s\": choose avx512bf16, avx512, avx2 or plain",
                  wanted);
}

static int64_t l2_bytes(void) {
    long bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return bytes > 0 ? bytes : (int64_t)MIB;
}

static void cpu_close(Device *dev) {
    Cpu *cpu = cpu_of(dev);
    pool_free(cpu->pool);
    device_arena_free(dev, MEMORY_DEVICE, &cpu->memory);
    free(cpu);
}

static bool take_scratch(Cpu *cpu, Error *err) {
    int64_t rows = cpu->threads + 1, floats = CPU_SCRATCH_BYTES / sizeof(float);
    size_t bytes = (size_t)rows * CPU_SCRATCH_BYTES + ARENA_ALIGNMENT;
    if (!device_arena(&cpu->device, MEMORY_DEVICE, bytes, &cpu->memory, err)) return false;
    Tensor all = arena_tensor(&cpu->memory, DTYPE_F32, rows, floats);
    cpu->shared = tensor_rows(all, 0, 1);
    cpu->scratch = tensor_rows(all, 1, cpu->threads);
    return true;
}

Device *cpu_open(const DeviceOptions *options, Error *err) {
    assert(options->threads >= 1);
    Level level;
    if (!choose_level(&level, options->isa, err)) return NULL;
    Cpu *cpu = NEW(Cpu);
    cpu->device = (Device){{.kind = DEVICE_CPU}, &host_runtime, level.kernels, cpu_close};
    cpu->threads = options->threads;
    cpu->l2_bytes = l2_bytes();

    DeviceInfo *info = &cpu->device.info;
    info->has_bf16 = strcmp(level.name, "avx512bf16") == 0;
    snprintf(info->name, sizeof info->name, "CPU (%s, %d thread%s)", level.name, cpu->threads,
             cpu->threads == 1 ? "" : "s");
    if (!take_scratch(cpu, err)) {
        cpu_close(&cpu->device);
        return NULL;
    }
    cpu->pool = pool_create(cpu->threads);
    return &cpu->device;
}
