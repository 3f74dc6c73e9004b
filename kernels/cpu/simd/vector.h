/* The vector that every kernel in this folder is written over. The build compiles the folder once
 * for each level, named by -DISA_level. Arithmetic uses the compiler's vector operators, and a
 * level's own header adds what they lack:
 *
 *   vec_splat, vec_fma, vec_sqrt
 *   vec_max, vec_min              give their second argument if either is a NaN
 *   vec_transpose                 of LANES vectors
 *   halves_load, halves_store     16 bits in memory for each lane, whose upper bits are zero
 *   pairs_dot                     where HAS_PAIRS: sum + the dot product of each lane's two bf16s
 *   pairs_round, pairs_zip        two vectors to bf16, end to end; then interleaved */
#pragma once

#include <math.h>

#include "base/floats.h"
#include "base/tensor.h"

#if defined(ISA_amx)
#define LEVEL "amx"
#define LANES 16
#define HAS_PAIRS 1
#define HAS_AMX 1
#elif defined(ISA_avx512bf16)
#define LEVEL "avx512bf16"
#define LANES 16
#define HAS_PAIRS 1
#elif defined(ISA_avx512)
#define LEVEL "avx512"
#define LANES 16
#elif defined(ISA_avx2)
#define LEVEL "avx2"
#define LANES 8
#else
#define LEVEL "plain"
#define LANES 4
#endif
#ifndef HAS_PAIRS
#define HAS_PAIRS 0
#endif
#ifndef HAS_AMX
#define HAS_AMX 0
#endif

/* Follows a declaration, to give each level's copy a symbol of its own. */
#define PER_LEVEL(name) __asm__(#name "_" LEVEL)

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

typedef float Vec __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES))); /* what a comparison gives */
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));

INLINE Vec vec_load(const void *from) {
    Vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void vec_store(void *to, Vec x) {
    memcpy(to, &x, sizeof x);
}

INLINE Vec vec_select(Ints condition, Vec yes, Vec no) {
    return (Vec)((condition & (Ints)yes) | (~condition & (Ints)no));
}

#if LANES == 16
#include "kernels/cpu/simd/vector_avx512.h"
#else
#if LANES == 8
#include "kernels/cpu/simd/vector_avx2.h"
#else
#include "kernels/cpu/simd/vector_plain.h"
#endif

/* Fewer bytes than a vector has; the rest are read as zeros. */
INLINE Vec vec_load_bytes(const void *from, int64_t bytes) {
    Vec x = {0};
    memcpy(&x, from, (size_t)bytes);
    return x;
}

INLINE void vec_store_bytes(void *to, Vec x, int64_t bytes) {
    memcpy(to, &x, (size_t)bytes);
}
#endif

INLINE float vec_sum(Vec x) {
    UNROLL for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLL for (int i = 0; i < half; i++) x[i] += x[i + half];
    }
    return x[0];
}

/* Within 2 ulp from -87 to 88.3, zero from -87.7 down, infinite from 88.4 up; a NaN stays one.
 * e^x = 2^n e^r with |r| <= ln(2) / 2, and e^r is a least-squares polynomial. */
INLINE Vec vec_exp(Vec x) {
    const float log2_e = 1.44269504F, ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;
    const float rounder = 0x1.8p23F + 127; /* leaves n's biased exponent in the low bits */
    x = vec_min(vec_splat(89), vec_max(vec_splat(-88), x));
    Vec rounded = vec_fma(x, vec_splat(log2_e), vec_splat(rounder));
    Vec n = rounded - rounder;
    Vec r = vec_fma(n, vec_splat(-ln2_low), vec_fma(n, vec_splat(-ln2_high), x));
    Vec p = vec_fma(r, vec_splat(0.00137514079F), vec_splat(0.00836891634F));
    p = vec_fma(r, p, vec_splat(0.0416695331F));
    p = vec_fma(r, p, vec_splat(0.166665185F));
    p = vec_fma(r, p, vec_splat(0.499999886F));
    p = vec_fma(r, p, vec_splat(1));
    p = vec_fma(r, p, vec_splat(1));
    return p * (Vec)((Bits)rounded << 23);
}

/* ---- bf16 ---- */

INLINE Vec bf16_load(const void *from) {
    return (Vec)(halves_load(from) << 16);
}

INLINE void bf16_store(void *to, Vec x) {
#if HAS_PAIRS
    Vec pairs = pairs_round(x, x);
    memcpy(to, &pairs, sizeof pairs / 2);
#else
    Bits bits = (Bits)x, nan = (Bits)((Ints)(bits & 0x7fffffff) > 0x7f800000);
    Bits nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    halves_store(to, (nan & 0x7fff) | (~nan & nearest_even));
#endif
}

/* ---- Rows of 32-bit or 16-bit values, which read as zeros past their end ---- */

typedef struct {
    char *data;
    int64_t count;
    bool narrow; /* 16 bits */
} Row;

INLINE Row row_of(Tensor t, int64_t row) {
    return (Row){tensor_at(t, row, 0), t.cols, dtype_size(t.dtype) == 2};
}

INLINE Row row_of_floats(float *data, int64_t count) {
    return (Row){(char *)data, count, false};
}

INLINE Row row_part(Row row, int64_t first, int64_t count) {
    return (Row){row.data + first * (row.narrow ? 2 : 4), count, row.narrow};
}

INLINE bool row_is_whole(Row row, int64_t at) {
    return __builtin_expect(at + LANES <= row.count, 1);
}

INLINE Bits row_load_halves(Row row, int64_t at) {
    if (row_is_whole(row, at)) return halves_load(row.data + 2 * at);
    Vec rest = vec_load_bytes(row.data + 2 * at, 2 * (row.count - at));
    return halves_load(&rest);
}

INLINE void row_store_halves(Row row, int64_t at, Bits x) {
    Vec rest = {0};
    halves_store(row_is_whole(row, at) ? row.data + 2 * at : (char *)&rest, x);
    if (!row_is_whole(row, at)) vec_store_bytes(row.data + 2 * at, rest, 2 * (row.count - at));
}

/* F32 or BF16 values, from at < count. */
INLINE Vec row_load(Row row, int64_t at) {
    if (row.narrow) return (Vec)(row_load_halves(row, at) << 16);
    if (row_is_whole(row, at)) return vec_load(row.data + 4 * at);
    return vec_load_bytes(row.data + 4 * at, 4 * (row.count - at));
}

INLINE void row_store(Row row, int64_t at, Vec x) {
    if (row_is_whole(row, at)) {
        if (row.narrow)
            bf16_store(row.data + 2 * at, x);
        else
            vec_store(row.data + 4 * at, x);
    } else if (row.narrow) {
        Vec rest = {0};
        bf16_store(&rest, x);
        vec_store_bytes(row.data + 2 * at, rest, 2 * (row.count - at));
    } else {
        vec_store_bytes(row.data + 4 * at, x, 4 * (row.count - at));
    }
}

/* row_load that also asks for the next page, where a core's own prefetcher would start afresh. */
INLINE Vec row_stream(Row row, int64_t at) {
    __builtin_prefetch((const void *)((uintptr_t)row_part(row, at, 0).data + 4096), 0, 2);
    return row_load(row, at);
}

INLINE float row_dot(Row a, Row b) {
    Vec sum = {0};
    for (int64_t i = 0; i < a.count; i += LANES) sum = vec_fma(row_load(a, i), row_load(b, i), sum);
    return vec_sum(sum);
}

INLINE void row_scale(Row out, Row x, float factor) {
    for (int64_t i = 0; i < out.count; i += LANES) row_store(out, i, row_load(x, i) * factor);
}
