/* A tile of a bf16 product on Intel's matrix unit, whose operands are the same words that the
 * vector tiles read. Registers 0 to 3 hold 32 x 32 sums, 4 and 5 hold A, and 6 and 7 hold B. */
#include "kernels/cpu/simd/matmul_tile.h"

#if HAS_AMX
enum { SIDE = 16, LINES_PER_STEP = 8 };

/* Palette 1, with eight registers of 16 rows of 64 bytes. */
static const struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} configuration = {
    .palette = 1,
    .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
    .rows = {SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE, SIDE},
};

void amx_begin(void) {
    _tile_loadconfig(&configuration);
}

void amx_end(void) {
    _tile_release();
}

INLINE void multiply_square(float *sums, const TileJob *job, const Word *b, PrefetchQueue *queue) {
    const Word *upper = job->a, *lower = upper + SIDE * job->a_stride;
    const int64_t a_bytes = job->a_stride * 4, panel_bytes = (int64_t)TILE_COLS * 4;
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    for (int64_t k = 0; k < job->depth; k += AMX_DEPTH) {
        /* B streams past, and leaves the L1 cache to A. */
        _tile_loadd(4, upper + k, a_bytes);
        _tile_stream_loadd(6, b + k * TILE_COLS, panel_bytes);
        _tile_dpbf16ps(0, 4, 6);
        _tile_stream_loadd(7, b + k * TILE_COLS + SIDE, panel_bytes);
        _tile_dpbf16ps(1, 4, 7);
        _tile_loadd(5, lower + k, a_bytes);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
        int item = 0;
        while (item < PREFETCH_QUEUE - 1 && !queue->items[item]->lines) item++;
        prefetch_lines(queue->items[item], LINES_PER_STEP);
    }
    float *below = sums + (int64_t)SIDE * TILE_COLS;
    _tile_stored(0, sums, panel_bytes);
    _tile_stored(1, sums + SIDE, panel_bytes);
    _tile_stored(2, below, panel_bytes);
    _tile_stored(3, below + SIDE, panel_bytes);
}

void amx_multiply_tile(const TileJob *job) {
    float sums[AMX_ROWS * TILE_COLS] __attribute__((aligned(CACHE_LINE)));
    PrefetchQueue queue;
    queue_prefetches(&queue, job);
    for (int col = 0; col < job->cols; col += 2 * SIDE)
        multiply_square(sums + col, job, job->b + col, &queue);
    finish_any_tile(job, sums);
}
#endif
