/* The primitives of vector.h in portable C, which compilers turn into SSE2 or NEON. */
#pragma once

INLINE Vec vec_splat(float x) {
    return (Vec){x, x, x, x};
}

INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
#if defined(FP_FAST_FMAF) || defined(__aarch64__)
    return (Vec){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                 fmaf(a[3], b[3], c[3])};
#else
    return a * b + c;
#endif
}

INLINE Vec vec_max(Vec a, Vec b) {
    return vec_select(a > b, a, b);
}

INLINE Vec vec_min(Vec a, Vec b) {
    return vec_select(a < b, a, b);
}

INLINE Vec vec_sqrt(Vec x) {
    return (Vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

INLINE Bits halves_load(const void *from) {
    uint16_t halves[LANES];
    memcpy(halves, from, sizeof halves);
    return (Bits){halves[0], halves[1], halves[2], halves[3]};
}

INLINE void halves_store(void *to, Bits x) {
    uint16_t halves[LANES] = {(uint16_t)x[0], (uint16_t)x[1], (uint16_t)x[2], (uint16_t)x[3]};
    memcpy(to, halves, sizeof halves);
}

INLINE void vec_transpose(Vec rows[LANES]) {
    Vec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    UNROLL for (int i = 0; i < LANES; i++) rows[i] = (Vec){a[i], b[i], c[i], d[i]};
}
