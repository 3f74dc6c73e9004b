/* Small products between operands that are already words in the cache, for attention. */
#pragma once

#include "kernels/cpu/simd/pack.h"
#include "kernels/cpu/simd/prefetch.h"

/* Tensors to prefetch, in order. */
typedef struct {
    Prefetch items[3];
    int lines_per_tile;
} Lookahead;

/* out = keep * out + a b. Rows of `out` and of `b` have room for whole vectors. */
typedef struct {
    Tensor out;        /* F32 */
    const float *keep; /* a factor for each row; NULL overwrites, unless `accumulate` */
    bool accumulate;
    const Word *a; /* word k of row r is a[r * a_stride + k * a_step] */
    int64_t a_stride, a_step;
    const Word *b;
    int64_t b_stride;
    int64_t depth; /* in words */
    bool pairs;
    Lookahead *ahead;
} Product;

void multiply(const Product *product) PER_LEVEL(cpu_multiply);
