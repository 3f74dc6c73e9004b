/* Walks a tensor's cache lines a few at a time, so that a product can fetch what comes next into
 * the L2 cache between its own steps. A burst would stall the core just as the misses would. */
#pragma once

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/simd/vector.h"

/* Addresses are integers because they run past the tensor. */
typedef struct {
    uintptr_t row, offset, row_bytes, stride;
    int64_t lines; /* left to visit */
} Prefetch;

INLINE Prefetch prefetch_of(Tensor t) {
    uintptr_t size = dtype_size(t.dtype), skew = (uintptr_t)t.data % CACHE_LINE;
    uintptr_t lines = (skew + (uintptr_t)t.cols * size + CACHE_LINE - 1) / CACHE_LINE;
    return (Prefetch){(uintptr_t)t.data, 0, lines * CACHE_LINE, (uintptr_t)t.stride * size,
                      t.rows * (int64_t)lines};
}

INLINE void prefetch_line(Prefetch *p) {
    __builtin_prefetch((const void *)(p->row + p->offset), 0, 2);
    p->offset += CACHE_LINE;
    uintptr_t wraps = -(uintptr_t)(p->offset == p->row_bytes); /* a branch would mispredict */
    p->row += p->stride & wraps;
    p->offset &= ~wraps;
}

/* Up to `count` lines, counted down. */
INLINE void prefetch_lines(Prefetch *prefetch, int count) {
    Prefetch p = *prefetch;
    for (int i = 0; i < count && p.lines; i++, p.lines--) prefetch_line(&p);
    *prefetch = p;
}
