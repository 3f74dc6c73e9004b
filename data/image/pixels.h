/* For loops over pixels, which are written for the compiler to vectorise. No multiply and add are
 * fused, so every CPU gives the same bytes. */
#pragma once

#include "base/common.h"

#if defined(__x86_64__) && defined(__GLIBC__)
#define PIXEL_LOOP __attribute__((target_clones("avx2", "default")))
#else
#define PIXEL_LOOP
#endif

static inline int32_t clamp_i32(int32_t value, int32_t low, int32_t high) {
    value = value < low ? low : value;
    return value > high ? high : value;
}

static inline uint8_t clip_byte(int32_t value) {
    return (uint8_t)clamp_i32(value, 0, 255);
}

/* Ties to even, for magnitudes below 2^22: the sum has no bits left for a fraction. */
static inline int32_t nearest(float value) {
    float shifted = value + 0x1.8p23F;
    return (int32_t)(shifted - 0x1.8p23F);
}
