/* Put before the CPU back end's sources, this lets the avx512bf16 and amx levels run on a processor
 * that has only AVX-512. It replaces their instructions with the definitions in Intel's manual. */
#pragma once

#include <assert.h>
#include <immintrin.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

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

/* ---- AMX, with registers of 16 rows of 64 bytes. What would fault fails an assert. ---- */

typedef struct {
    int configured;
    int faulty; /* loses a term, to test the check at start-up */
    SoftBits registers[8][16];
} SoftTiles;

static inline SoftTiles *soft_tiles(void) {
    static _Thread_local SoftTiles tiles;
    return &tiles;
}

static inline SoftBits *soft_tile(int index) {
    assert(soft_tiles()->configured && index >= 0 && index < 8);
    return soft_tiles()->registers[index];
}

static inline void soft_configure(const void *configuration) {
    uint8_t expected[64] = {1};
    for (int i = 0; i < 8; i++) expected[16 + 2 * i] = 64, expected[48 + i] = 16;
    assert(memcmp(configuration, expected, sizeof expected) == 0);
    *soft_tiles() = (SoftTiles){.configured = 1, .faulty = getenv("SOFT_AMX_FAULT") != NULL};
}

static inline void soft_load(int tile, const void *from, int64_t stride) {
    for (int r = 0; r < 16; r++) memcpy(&soft_tile(tile)[r], (const char *)from + r * stride, 64);
}

static inline void soft_store(int tile, void *to, int64_t stride) {
    for (int r = 0; r < 16; r++) memcpy((char *)to + r * stride, &soft_tile(tile)[r], 64);
}

/* TDPBF16PS: even and odd elements are summed apart, then together, then into the result. */
static inline void soft_multiply(int sums, int a, int b) {
    assert(sums != a && sums != b && a != b);
    SoftBits *out = soft_tile(sums), *left = soft_tile(a), *right = soft_tile(b);
    for (int r = 0; r < 16; r++) {
        __m512 even = {0}, odd = {0};
        for (int k = soft_tiles()->faulty; k < 16; k++) {
            SoftBits x = (SoftBits){0} + left[r][k], y = right[k];
            even = _mm512_fmadd_ps((__m512)(x << 16), (__m512)(y << 16), even);
            odd = _mm512_fmadd_ps((__m512)(x & 0xffff0000U), (__m512)(y & 0xffff0000U), odd);
        }
        out[r] = (SoftBits)((__m512)out[r] + (even + odd));
    }
}

#undef _tile_loadd
#undef _tile_stream_loadd
#undef _tile_stored
#undef _tile_zero
#undef _tile_dpbf16ps
#define _tile_loadconfig soft_configure
#define _tile_release() (soft_tiles()->configured = 0)
#define _tile_loadd soft_load
#define _tile_stream_loadd soft_load
#define _tile_stored soft_store
#define _tile_zero(tile) memset(soft_tile(tile), 0, 16 * sizeof(SoftBits))
#define _tile_dpbf16ps soft_multiply
