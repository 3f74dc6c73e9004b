/* NF4, QLoRA's 4-bit weights (arXiv 2305.14314), with the values that bitsandbytes gives them.
 *
 * A matrix is read as one run of values. Each block of 64 has a scale, its largest size, and each
 * value is the nearest of 16 levels times that scale. Two codes share a byte, the first in the
 * upper half. Double quantisation stores the scales themselves in 8 bits: their mean is taken off,
 * and each group of 256 gets an fp32 scale and signed dynamic codes.
 *
 * All of it lies in one run of nf4_bytes, which can be copied, sharded and gathered as bytes:
 *
 *   codes | F32 scales                          or
 *   codes | U8 scales | F32 groups | F32 mean   each part padded to 16 bytes */
#pragma once

#include "base/tensor.h"
#include "kernels/formats/dynamic8.h"

enum { NF4_BLOCK = 64, NF4_GROUP = 256, NF4_LEVELS = 16, NF4_ALIGNMENT = 16 };

#define NF4_LEVEL_VALUES                                                                           \
    {                                                                                              \
        -1.0F, -0.6961928009986877F, -0.5250730514526367F, -0.39491748809814453F,                  \
            -0.28444138169288635F, -0.18477343022823334F, -0.09105003625154495F, 0.0F,             \
            0.07958029955625534F, 0.16093020141124725F, 0.24611230194568634F,                      \
            0.33791524171829224F, 0.44070982933044434F, 0.5626170039176941F, 0.7229568362236023F,  \
            1.0F                                                                                   \
    }

typedef struct {
    void *data; /* nf4_bytes, at a multiple of NF4_ALIGNMENT */
    int64_t rows, cols;
    bool double_quant;
} Nf4;

/* Where the parts start, in bytes. */
typedef struct {
    int64_t scales, groups, mean, end;
} Nf4Layout;

HOST_DEVICE Nf4Layout nf4_layout(Nf4 w) {
    int64_t count = w.rows * w.cols, blocks = ceil_div(count, NF4_BLOCK);
    int64_t groups = w.double_quant ? ceil_div(blocks, NF4_GROUP) : 0;
    Nf4Layout at;
    at.scales = round_up(ceil_div(count, 2), NF4_ALIGNMENT);
    at.groups = at.scales + round_up(blocks * (w.double_quant ? 1 : 4), NF4_ALIGNMENT);
    at.mean = at.groups + round_up(groups * 4, NF4_ALIGNMENT);
    at.end = at.mean + (w.double_quant ? NF4_ALIGNMENT : 0);
    return at;
}

/* Does not read w.data. */
HOST_DEVICE size_t nf4_bytes(Nf4 w) {
    return (size_t)nf4_layout(w).end;
}

typedef struct {
    uint8_t *codes;
    float *scales;        /* of blocks; with double quantisation, of groups */
    uint8_t *scale_codes; /* NULL without double quantisation, as is the mean */
    float *mean;
} Nf4Parts;

HOST_DEVICE Nf4Parts nf4_parts(Nf4 w) {
    Nf4Layout at = nf4_layout(w);
    uint8_t *start = (uint8_t *)w.data;
    Nf4Parts single = {start, (float *)(start + at.scales), NULL, NULL};
    Nf4Parts twice = {start, (float *)(start + at.groups), start + at.scales,
                      (float *)(start + at.mean)};
    return w.double_quant ? twice : single;
}

HOST_DEVICE int nf4_code(const Nf4Parts *w, int64_t i) {
    return w->codes[i / 2] >> (i % 2 ? 0 : 4) & 15;
}

C_LINKAGE_BEGIN

/* The rest is for host memory. */

extern const float nf4_levels[NF4_LEVELS];

float nf4_scale(const Nf4Parts *w, int64_t block);

/* Fills all of w's bytes from its rows x cols dense values, which are F32, BF16 or F16. The pool
 * may be NULL. */
struct ThreadPool;
void nf4_quantize(Nf4 w, Tensor values, struct ThreadPool *pool);

C_LINKAGE_END
