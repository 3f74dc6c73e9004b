/* Adam's moments in 8 bits, as in bitsandbytes' AdamW8bit (arXiv 2110.02861): a block of 256 values
 * has an fp32 scale, and each value a dynamic code, signed for m and unsigned for v. Bytes and
 * scales of zero are moments of zero.
 *
 * Two things differ from bitsandbytes. The scale is the block's largest value with its sign, so
 * that this value is exact and decoded moments encode to the same bytes: a checkpoint can hold them
 * as fp32. And a positive v never rounds to zero, which would leave a later step m / eps. */
#pragma once

#include "base/tensor.h"
#include "kernels/formats/dynamic8.h"

enum { MOMENT_BLOCK = 256 };

#define MOMENT_M DYNAMIC8_SIGNED
#define MOMENT_V DYNAMIC8_UNSIGNED

/* A block below this counts as zeros. Above it, no code stands for a denormal. */
#define MOMENT_MIN_SCALE 0x1p-100F

HOST_DEVICE int64_t moment_blocks(int64_t count) {
    return ceil_div(count, MOMENT_BLOCK);
}

HOST_DEVICE float moment_scale(float lowest, float highest) {
    float scale = -lowest > highest ? lowest : highest;
    return fabsf(scale) >= MOMENT_MIN_SCALE ? scale : 0;
}

C_LINKAGE_BEGIN

/* On the host, for `count` values from the start of a block. `map` is MOMENT_M or MOMENT_V. */
void moments_encode(Dynamic8 map, uint8_t *codes, float *scales, const float *values,
                    int64_t count);
void moments_decode(Dynamic8 map, float *values, const uint8_t *codes, const float *scales,
                    int64_t count);

C_LINKAGE_END
