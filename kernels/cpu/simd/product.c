/* Covers a small product with register tiles. */
#include "kernels/cpu/simd/product.h"

#include "kernels/cpu/simd/tile.h"

typedef struct {
    const Product *product;
    int64_t row, col, rows;
} Place;

INLINE void product_tile(const Place *at, TileShape shape) {
    const Product *p = at->product;
    int64_t a_step = p->a_step, b_stride = p->b_stride, stride = p->out.stride, rows = at->rows;
    Tile tile;
    tile_start(&tile, shape, p->a + at->row * p->a_stride, p->a_stride, rows, p->b + at->col);
    for (int64_t k = p->depth; k > 0; k--) tile_step(&tile, shape, a_step, b_stride);

    float *out = (float *)p->out.data + at->row * stride + at->col;
    const float *keep = p->keep ? p->keep + at->row : NULL;
    bool adds = keep || p->accumulate;
    UNROLL for (int r = 0; r < shape.rows; r++) {
        if (r == shape.rows - 1 && r == rows) break;
        Vec factor = vec_splat(keep ? keep[r] : 1);
        UNROLL for (int64_t v = 0; v < shape.vectors; v++) {
            float *to = out + r * stride + v * LANES;
            vec_store(to, adds ? vec_fma(vec_load(to), factor, tile.sums[r][v]) : tile.sums[r][v]);
        }
    }
}

TILE_KERNELS(tile_kernels, Place, product_tile);

INLINE void look_ahead(Lookahead *ahead) {
    Prefetch *item = ahead->items;
    while (!item->lines)
        if (++item == ahead->items + COUNT_OF(ahead->items)) return;
    prefetch_lines(item, ahead->lines_per_tile);
}

void multiply(const Product *product) {
    Tensor out = product->out;
    Place at = {.product = product};
    for (at.col = 0; at.col < out.cols; at.col += TILE_COLS) {
        int64_t cols = min_i64(TILE_COLS, out.cols - at.col);
        for (at.row = 0; at.row < out.rows; at.row += TILE_ROWS) {
            at.rows = min_i64(TILE_ROWS, out.rows - at.row);
            look_ahead(product->ahead);
            TILE_KERNEL(tile_kernels, product->pairs, at.rows, cols)(&at);
        }
    }
}
