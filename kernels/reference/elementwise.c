/* Reference conversion, dropout and dequantisation. */
#include "kernels/reference/reference.h"

static void write_out(Tensor out, int64_t row, int64_t col, double value, WriteMode mode) {
    put(out, row, col, mode == ACCUMULATE ? get(out, row, col) + value : value);
}

void reference_convert(Device *dev, Tensor out, Tensor x, float scale, WriteMode mode) {
    (void)dev;
    for (int64_t n = 0; n < x.rows; n++)
        for (int64_t c = 0; c < x.cols; c++) write_out(out, n, c, scale * get(x, n, c), mode);
}

void reference_dropout(Device *dev, const Dropout *op, Tensor out, Tensor x, WriteMode mode) {
    (void)dev;
    for (int64_t n = 0; n < x.rows; n++) {
        uint64_t key = dropout_row_key(op, n);
        for (int64_t c = 0; c < x.cols; c++) {
            bool dropped = dropout_draw(key, (uint32_t)c) < dropout_threshold(op->probability);
            write_out(out, n, c, dropped ? 0 : get(x, n, c) / (1 - (double)op->probability), mode);
        }
    }
}

void reference_nf4_dequantize(Device *dev, Tensor out, Nf4 w, int64_t first_row) {
    (void)dev;
    Nf4Parts parts = nf4_parts(w);
    for (int64_t n = 0; n < out.rows; n++)
        for (int64_t c = 0; c < out.cols; c++) {
            int64_t i = (first_row + n) * w.cols + c;
            put(out, n, c, nf4_levels[nf4_code(&parts, i)] * nf4_scale(&parts, i / NF4_BLOCK));
        }
}
