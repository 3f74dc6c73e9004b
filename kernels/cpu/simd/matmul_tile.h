/* One tile of a matrix product, from packed words to the finished output. */
#pragma once

#include "kernels/cpu/simd/pack.h"
#include "kernels/cpu/simd/prefetch.h"

/* to = the product + bias + from, where the last two may be absent */
typedef struct {
    Tensor to, from, bias;
} Output;

typedef struct {
    const Output *output;
    int64_t row, col, rows, cols; /* within the output */
    const Word *a, *b;
    int64_t a_stride, depth;
    bool pairs;
    Prefetch *next_a, *next_b;
} TileJob;

INLINE Tensor window(Tensor t, int64_t row, int64_t col, int64_t rows, int64_t cols) {
    return (Tensor){t.data ? tensor_at(t, row, col) : NULL, t.dtype, rows, cols, t.stride};
}

/* What a tile prefetches while it multiplies, in order. */
enum { PREFETCH_QUEUE = 4 };
typedef struct {
    Prefetch from, to;
    Prefetch *items[PREFETCH_QUEUE];
} PrefetchQueue;

INLINE void queue_prefetches(PrefetchQueue *queue, const TileJob *job) {
    const Output *o = job->output;
    queue->to = prefetch_of(window(o->to, job->row, job->col, job->rows, job->cols));
    queue->from.lines = 0;
    if (o->from.data && o->from.data != o->to.data)
        queue->from = prefetch_of(window(o->from, job->row, job->col, job->rows, job->cols));
    queue->items[0] = &queue->from;
    queue->items[1] = &queue->to;
    queue->items[2] = job->next_a;
    queue->items[3] = job->next_b;
}

/* At most TILE_ROWS by TILE_COLS. */
void multiply_tile(const TileJob *job) PER_LEVEL(cpu_multiply_tile);
/* Writes out sums that lie TILE_COLS to a row. */
void finish_any_tile(const TileJob *job, const float *sums) PER_LEVEL(cpu_finish_any_tile);

/* At most AMX_ROWS by TILE_COLS, of pairs, between amx_begin and amx_end. It reads all AMX_ROWS
 * rows of A, and both operands to a depth that is a multiple of AMX_DEPTH. */
enum { AMX_ROWS = 32, AMX_DEPTH = 16 };
#if HAS_AMX
void amx_begin(void);
void amx_multiply_tile(const TileJob *job);
void amx_end(void);
#else
#define amx_begin() __builtin_unreachable()
#define amx_multiply_tile(job) __builtin_unreachable()
#define amx_end() __builtin_unreachable()
#endif
