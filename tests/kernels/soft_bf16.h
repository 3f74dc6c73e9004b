/* Put before the CPU back end's sources, this lets the avx512bf16 level run on a processor that has
 * only AVX-512. It replaces the two bf16 instructions with their definitions in Intel's manual. */
#pragma once

#ifdef ISA_avx512bf16
#include <immintrin.h>

typedef unsigned SoftBits __attribute__((vector_size(64)));

/* VDPBF16PS: two fused multiply-adds, the upper halves first. It takes denormals as zero, and so
 * does every task of the back end. */
static inline __m512 soft_dot(__m512 sum, SoftBits a, SoftBits b) {
    sum = _mm512_fmadd_ps((__m512)(a & 0xffff0000U), (__m512)(b & 0xffff0000U), sum);
    return _mm512_fmadd_ps((__m512)(a << 16), (__m512)(b << 16), sum);
}

/* To nearest even; a denormal becomes a zero and a NaN a quiet one. */
static inline __m256i soft_round(SoftBits x) {
    SoftBits nan = (SoftBits)((x & 0x7fffffff) > 0x7f800000);
    SoftBits tiny = (SoftBits)((x & 0x7f800000) == 0);
    SoftBits nearest = x + 0x7fff + (x >> 16 & 1);
    SoftBits result = (nan & (x | 0x400000)) | (tiny & x & 0x80000000U) | (~(nan | tiny) & nearest);
    return _mm512_cvtepi32_epi16((__m512i)(result >> 16));
}

/* VCVTNE2PS2BF16: the second operand fills the lower half. */
static inline __m512i soft_round_two(SoftBits upper, SoftBits lower) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(soft_round(lower)), soft_round(upper), 1);
}

#define __m512bh SoftBits
#define _mm512_dpbf16_ps(sum, a, b) soft_dot(sum, a, b)
#define _mm512_cvtne2ps_pbh(upper, lower) soft_round_two((SoftBits)(upper), (SoftBits)(lower))

#else /* cpu.c */
#include <stdio.h>

#define __builtin_cpu_supports(feature)                                                            \
    (__builtin_strcmp(feature, "avx512bf16") == 0 || __builtin_cpu_supports(feature))

__attribute__((constructor)) static void announce_soft_bf16(void) {
    puts("note: in this program, avx512bf16 runs on software copies of the bf16 instructions");
}
#endif
