/* Takes the place of kernels/cpu/features.c on a machine that has AVX-512 and lacks later levels.
 */
#include "kernels/cpu/features.h"

#include <stdio.h>

#ifndef SOFT_ISAS
#define SOFT_ISAS "some levels"
#endif

CpuFeatures cpu_features(void) {
    static bool announced;
    if (!announced) puts("note: software stands in for the instructions of " SOFT_ISAS);
    announced = true;
    return (CpuFeatures){.avx2 = true, .avx512 = true, .avx512bf16 = true, .amx = true};
}
