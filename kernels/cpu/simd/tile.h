/* The micro-kernel under matmul and attention: a tile of sums stays in registers while each step of
 * depth loads a row of B and broadcasts one word from each row of A. With six rows, A can be read
 * where it lies, at any stride. */
#pragma once

#include "kernels/cpu/simd/pack.h"

/* Constant wherever it is used, so that the loops unroll and the sums become registers. */
typedef struct {
    int rows, vectors;
    bool pairs;
} TileShape;

typedef struct {
    Vec sums[TILE_ROWS][TILE_VECTORS];
    int64_t a_rows[TILE_ROWS]; /* offsets from `a` */
    const Word *a, *b;
} Tile;

/* Rows from `rows` on repeat the last real one, and their sums are ignored. */
INLINE void tile_start(Tile *t, TileShape shape, const Word *a, int64_t a_stride, int64_t rows,
                       const Word *b) {
    t->a = a;
    t->b = b;
    UNROLL for (int r = 0; r < shape.rows; r++) {
        t->a_rows[r] = (r < shape.rows - 1 ? r : rows - 1) * a_stride;
        UNROLL for (int v = 0; v < shape.vectors; v++) t->sums[r][v] = (Vec){0};
    }
}

INLINE Vec multiply_words(Vec a, Vec b, Vec sum, bool pairs) {
#if HAS_PAIRS
    if (pairs) return pairs_dot(a, b, sum);
#endif
    (void)pairs;
    return vec_fma(a, b, sum);
}

INLINE void tile_step(Tile *t, TileShape shape, int64_t a_step, int64_t b_step) {
    Vec b[TILE_VECTORS];
    UNROLL for (int64_t v = 0; v < shape.vectors; v++) b[v] = vec_load(t->b + v * LANES);
    UNROLL for (int r = 0; r < shape.rows; r++) {
        Vec a = vec_splat(t->a[t->a_rows[r]]);
        UNROLL for (int v = 0; v < shape.vectors; v++) {
            t->sums[r][v] = multiply_words(a, b[v], t->sums[r][v], shape.pairs);
        }
    }
    t->a += a_step;
    t->b += b_step;
}

/* TILE_KERNELS(table, Job, body) compiles body(const Job *, TileShape) for every shape that edges
 * need, and TILE_KERNEL(table, ...) picks the smallest that covers rows x cols. */
// clang-format off
#if LANES == 16
#define TILE_WIDTHS(X, p, r, ...) \
    X(p, r, 1, __VA_ARGS__) X(p, r, 2, __VA_ARGS__) X(p, r, 3, __VA_ARGS__) X(p, r, 4, __VA_ARGS__)
#else
#define TILE_WIDTHS(X, p, r, ...) X(p, r, 1, __VA_ARGS__) X(p, r, 2, __VA_ARGS__)
#endif
#define TILE_HEIGHTS(X, p, ...) \
    TILE_WIDTHS(X, p, 2, __VA_ARGS__) TILE_WIDTHS(X, p, 4, __VA_ARGS__) \
    TILE_WIDTHS(X, p, 6, __VA_ARGS__)
#if HAS_PAIRS
#define TILE_SHAPES(X, ...) TILE_HEIGHTS(X, 0, __VA_ARGS__) TILE_HEIGHTS(X, 1, __VA_ARGS__)
#else
#define TILE_SHAPES(X, ...) TILE_HEIGHTS(X, 0, __VA_ARGS__)
#endif

#define TILE_FUNCTION(p, r, v, Job, body) \
    static void body##_##p##_##r##x##v(const Job *job) { body(job, (TileShape){r, v, p}); }
#define TILE_ENTRY(p, r, v, body) [p][(r) / 2 - 1][(v) - 1] = body##_##p##_##r##x##v,
#define TILE_KERNELS(table, Job, body) \
    TILE_SHAPES(TILE_FUNCTION, Job, body) \
    static void (*const table[1 + HAS_PAIRS][TILE_ROWS / 2][TILE_VECTORS])(const Job *) = { \
        TILE_SHAPES(TILE_ENTRY, body)}
#define TILE_KERNEL(table, pairs, rows, cols) (table)[pairs][((rows) - 1) / 2][((cols) - 1) / LANES]
// clang-format on
