/* What this processor and its operating system let a process run. */
#pragma once

#include <stdbool.h>

typedef struct {
    bool avx2; /* with FMA */
    bool avx512;
    bool avx512bf16;
    bool slow_bf16_dots; /* slower than widening to fp32 */
    bool amx;
} CpuFeatures;

/* Also asks Linux for the use of AMX, where there is one. */
CpuFeatures cpu_features(void);
