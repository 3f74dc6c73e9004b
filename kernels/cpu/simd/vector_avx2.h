/* The primitives of vector.h for AVX2 with FMA. */
#pragma once

#include <immintrin.h>

INLINE Vec vec_splat(float x) {
    return _mm256_set1_ps(x);
}

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE Vec vec_max(Vec a, Vec b) {
    return _mm256_max_ps(a, b);
}

INLINE Vec vec_min(Vec a, Vec b) {
    return _mm256_min_ps(a, b);
}

INLINE Vec vec_sqrt(Vec x) {
    return _mm256_sqrt_ps(x);
}

INLINE Bits halves_load(const void *from) {
    return (Bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

INLINE void halves_store(void *to, Bits x) {
    __m128i low = _mm256_castsi256_si128((__m256i)x);
    _mm_storeu_si128(to, _mm_packus_epi32(low, _mm256_extracti128_si256((__m256i)x, 1)));
}

/* Two perfect shuffles transpose each 4 x 4 quarter; then two quarters change places. */
INLINE void vec_transpose(Vec rows[LANES]) {
    Vec quarters[LANES];
    UNROLL for (int i = 0; i < LANES; i += 4) {
        Vec even_low = _mm256_unpacklo_ps(rows[i], rows[i + 2]);
        Vec even_high = _mm256_unpackhi_ps(rows[i], rows[i + 2]);
        Vec odd_low = _mm256_unpacklo_ps(rows[i + 1], rows[i + 3]);
        Vec odd_high = _mm256_unpackhi_ps(rows[i + 1], rows[i + 3]);
        quarters[i] = _mm256_unpacklo_ps(even_low, odd_low);
        quarters[i + 1] = _mm256_unpackhi_ps(even_low, odd_low);
        quarters[i + 2] = _mm256_unpacklo_ps(even_high, odd_high);
        quarters[i + 3] = _mm256_unpackhi_ps(even_high, odd_high);
    }
    UNROLL for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quarters[i], quarters[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quarters[i], quarters[i + 4], 0x31);
    }
}
