#include "kernels/cpu/features.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Older compilers have no names for these. */
enum { LEAF_FEATURES = 7, EAX_AVX512_BF16 = 1 << 5, EDX_AMX_BF16_AND_TILE = 1 << 22 | 1 << 24 };
enum { REQUEST_STATE_PERMISSION = 0x1023, STATE_TILE_DATA = 18 };

static bool has_avx512_bf16(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(LEAF_FEATURES, 1, &eax, &ebx, &ecx, &edx) && eax & EAX_AVX512_BF16;
}

/* Linux grants the tile registers from 5.16 on. */
static bool gets_amx(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(LEAF_FEATURES, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & EDX_AMX_BF16_AND_TILE) == EDX_AMX_BF16_AND_TILE &&
           syscall(SYS_arch_prctl, (long)REQUEST_STATE_PERMISSION, (long)STATE_TILE_DATA) == 0;
}

CpuFeatures cpu_features(void) {
    CpuFeatures has = {.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")};
    has.avx512 = has.avx2 && __builtin_cpu_supports("avx512f") &&
                 __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512vl");
    has.avx512bf16 = has.avx512 && has_avx512_bf16();
    /* VDPBF16PS does twice the work of fp32 FMA in a cycle on AMD's cores, and half on Intel's. */
    has.slow_bf16_dots = __builtin_cpu_is("intel");
    has.amx = has.avx512bf16 && gets_amx();
    return has;
}
#else
CpuFeatures cpu_features(void) {
    return (CpuFeatures){0};
}
#endif
