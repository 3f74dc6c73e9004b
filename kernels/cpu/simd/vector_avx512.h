/* The primitives of vector.h for AVX-512, with or without its bf16 instructions. */
#pragma once

#include <immintrin.h>

INLINE Vec vec_splat(float x) {
    return _mm512_set1_ps(x);
}

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE Vec vec_max(Vec a, Vec b) {
    return _mm512_max_ps(a, b);
}

INLINE Vec vec_min(Vec a, Vec b) {
    return _mm512_min_ps(a, b);
}

INLINE Vec vec_sqrt(Vec x) {
    return _mm512_sqrt_ps(x);
}

INLINE Bits halves_load(const void *from) {
    return (Bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

INLINE void halves_store(void *to, Bits x) {
    _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)x));
}

INLINE __mmask64 first_bytes(int64_t bytes) {
    return ((__mmask64)1 << bytes) - 1;
}

INLINE Vec vec_load_bytes(const void *from, int64_t bytes) {
    return (Vec)_mm512_maskz_loadu_epi8(first_bytes(bytes), from);
}

INLINE void vec_store_bytes(void *to, Vec x, int64_t bytes) {
    _mm512_mask_storeu_epi8(to, first_bytes(bytes), (__m512i)x);
}

/* Four perfect shuffles rotate an element's eight index bits by four. */
INLINE void vec_transpose(Vec rows[LANES]) {
    const Ints low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23}, high = low + 8;
    UNROLL for (int round = 0; round < 4; round++) {
        Vec zipped[LANES];
        UNROLL for (int64_t i = 0; i < 8; i++) {
            zipped[2 * i] = _mm512_permutex2var_ps(rows[i], (__m512i)low, rows[i + 8]);
            zipped[2 * i + 1] = _mm512_permutex2var_ps(rows[i], (__m512i)high, rows[i + 8]);
        }
        UNROLL for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
}

#if HAS_PAIRS
INLINE Vec pairs_dot(Vec a, Vec b, Vec sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

INLINE Vec pairs_round(Vec first, Vec second) {
    return (Vec)_mm512_cvtne2ps_pbh(second, first);
}

INLINE Vec pairs_zip(Vec halves) {
    const Ints lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Vec)_mm512_permutexvar_epi16((__m512i)(lane | (lane + 16) << 16), (__m512i)halves);
}
#endif
