/* Opens the CPU device with the best set of kernels that this processor can run. */
#include "kernels/cpu/cpu.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "kernels/cpu/cross_check.h"
#include "kernels/cpu/features.h"

extern const Kernels cpu_kernels_avx512bf16, cpu_kernels_avx512, cpu_kernels_avx2,
    cpu_kernels_plain;
void cpu_matmul_amx(Device *dev, const Matmul *op);

typedef struct {
    const char *name;
    bool has_bf16;
    bool slower_than_next;
    Kernels kernels; /* empty where the processor or the build lacks the level */
} Level;

enum { AMX, AVX512BF16, AVX512, AVX2, PLAIN, LEVEL_COUNT };

static void find_levels(Level levels[LEVEL_COUNT]) {
    CpuFeatures has = cpu_features();
    levels[AMX] = (Level){"amx", .has_bf16 = true};
    levels[AVX512BF16] = (Level){"avx512bf16", true, .slower_than_next = has.slow_bf16_dots};
    levels[AVX512] = (Level){.name = "avx512"};
    levels[AVX2] = (Level){.name = "avx2"};
    levels[PLAIN] = (Level){"plain", .kernels = cpu_kernels_plain};
#ifdef HAVE_ISA_avx2
    if (has.avx2) levels[AVX2].kernels = cpu_kernels_avx2;
#endif
#ifdef HAVE_ISA_avx512
    if (has.avx512) levels[AVX512].kernels = cpu_kernels_avx512;
#endif
#ifdef HAVE_ISA_avx512bf16
    if (has.avx512bf16) levels[AVX512BF16].kernels = cpu_kernels_avx512bf16;
#endif
#ifdef HAVE_ISA_amx
    if (has.amx) {
        levels[AMX].kernels = cpu_kernels_avx512;
        levels[AMX].kernels.matmul = cpu_matmul_amx;
    }
#endif
}

/* The AMX kernel was tested only in emulation, so it proves itself on each machine. */
static void vet_amx(Level levels[LEVEL_COUNT], Cpu *cpu) {
    Kernels *amx = &levels[AMX].kernels;
    if (!amx->matmul || products_agree(cpu, amx, &levels[AVX512].kernels)) return;
    log_warning("the AMX kernels gave a wrong product here and will not be used; please report it");
    *amx = (Kernels){0};
}

static bool choose_level(Level *chosen, Cpu *cpu, const char *wanted, Error *err) {
    Level levels[LEVEL_COUNT];
    find_levels(levels);
    if (!wanted || strcmp(wanted, levels[AMX].name) == 0) vet_amx(levels, cpu);
    int best = 0;
    while (best < PLAIN && (!levels[best].kernels.matmul || levels[best].slower_than_next)) best++;
    *chosen = levels[best];
    if (!wanted) return true;
    for (int i = 0; i < LEVEL_COUNT; i++) {
        if (strcmp(wanted, levels[i].name) != 0) continue;
        *chosen = levels[i];
        return chosen->kernels.matmul ||
               refuse(err, "this processor, or this build, cannot run the %s kernels: choose %s",
                      wanted, levels[best].name);
    }
    return refuse(err,
                  "unknown instruction set \"%s\": choose amx, avx512bf16, avx512, avx2 or plain",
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
    Cpu *cpu = NEW(Cpu);
    cpu->device = (Device){{.kind = DEVICE_CPU}, &host_runtime, &cpu->kernels, .close = cpu_close};
    cpu->threads = options->threads;
    cpu->pool = pool_create(cpu->threads);
    cpu->l2_bytes = l2_bytes();
    Level level;
    if (!take_scratch(cpu, err) || !choose_level(&level, cpu, options->isa, err)) {
        cpu_close(&cpu->device);
        return NULL;
    }
    cpu->kernels = level.kernels;

    DeviceInfo *info = &cpu->device.info;
    info->has_bf16 = level.has_bf16;
    snprintf(info->name, sizeof info->name, "CPU (%s, %d thread%s)", level.name, cpu->threads,
             cpu->threads == 1 ? "" : "s");
    return &cpu->device;
}
