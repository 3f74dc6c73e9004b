/* One copy loop and one transposing loop, specialised for each way of reading a word. */
#include "kernels/cpu/simd/pack.h"

/* A tensor seen as a matrix of words. */
typedef struct {
    Tensor tensor;
    Pairing pairing;
    int64_t rows, cols;             /* in words */
    int64_t whole_rows, whole_cols; /* less a last word that holds half a pair */
} Source;

INLINE Source source_of(Tensor t, DType dtype, Pairing pairing) {
    bool rows = pairing == PAIR_ROWS, cols = pairing == PAIR_COLUMNS;
    t.dtype = dtype;
    return (Source){
        t, pairing, words_in(t.rows, rows), words_in(t.cols, cols), t.rows >> rows, t.cols >> cols};
}

/* `inside` promises that nothing is near an edge, and removes the checks. */
INLINE Vec read_values(Tensor t, int64_t row, int64_t col, bool inside) {
    if (!inside) return row < t.rows && col < t.cols ? row_load(row_of(t, row), col) : (Vec){0};
    const void *at = tensor_at(t, row, col);
    return t.dtype == DTYPE_BF16 ? bf16_load(at) : vec_load(at);
}

INLINE Vec read_words(Source s, int64_t row, int64_t col, bool inside) {
    Tensor t = s.tensor;
#if HAS_PAIRS
    if (s.pairing == PAIR_ROWS) {
        Vec even = read_values(t, 2 * row, col, inside);
        Vec odd = read_values(t, 2 * row + 1, col, inside);
        if (t.dtype == DTYPE_BF16) return (Vec)((Bits)even >> 16 | (Bits)odd);
        return pairs_zip(pairs_round(even, odd));
    }
    if (s.pairing == PAIR_COLUMNS) {
        if (t.dtype == DTYPE_BF16 && inside) return vec_load(tensor_at(t, row, 2 * col));
        return pairs_round(read_values(t, row, 2 * col, inside),
                           read_values(t, row, 2 * col + LANES, inside));
    }
#endif
    return read_values(t, row, col, inside);
}

INLINE void copy_words(Packed to, Source s) {
    for (int64_t row = 0; row < s.rows; row++) {
        int64_t col = 0, inside = row < s.whole_rows ? s.whole_cols : 0;
        for (; col + TILE_COLS <= inside; col += TILE_COLS) {
            Word *panel = packed_at(to, row, col);
            UNROLL for (int i = 0; i < TILE_COLS; i += LANES) {
                vec_store(panel + i, read_words(s, row, col + i, true));
            }
        }
        for (; col < s.cols; col += LANES)
            vec_store(packed_at(to, row, col), read_words(s, row, col, false));
    }
}

INLINE void transpose_words(Packed to, Source s) {
    for (int64_t row = 0; row < s.rows; row += LANES) {
        for (int64_t col = 0; col < s.cols; col += LANES) {
            Vec square[LANES];
            if (row + LANES <= s.whole_rows && col + LANES <= s.whole_cols) {
                UNROLL for (int i = 0; i < LANES; i++) {
                    square[i] = read_words(s, row + i, col, true);
                }
            } else {
                Vec edge[LANES]; /* apart, so that `square` can live in registers */
                for (int i = 0; i < LANES; i++) edge[i] = read_words(s, row + i, col, false);
                UNROLL for (int i = 0; i < LANES; i++) square[i] = edge[i];
            }
            vec_transpose(square);
            Word *corner = packed_at(to, col, row);
            UNROLL for (int i = 0; i < LANES; i++) vec_store(corner + i * to.stride, square[i]);
        }
    }
}

void pack(Packed to, Tensor from, Pairing pairing) {
    bool narrow = from.dtype == DTYPE_BF16;
    if (HAS_PAIRS && pairing == PAIR_ROWS && narrow)
        copy_words(to, source_of(from, DTYPE_BF16, PAIR_ROWS));
    else if (HAS_PAIRS && pairing == PAIR_ROWS)
        copy_words(to, source_of(from, DTYPE_F32, PAIR_ROWS));
    else if (HAS_PAIRS && pairing == PAIR_COLUMNS && narrow)
        copy_words(to, source_of(from, DTYPE_BF16, PAIR_COLUMNS));
    else if (HAS_PAIRS && pairing == PAIR_COLUMNS)
        copy_words(to, source_of(from, DTYPE_F32, PAIR_COLUMNS));
    else if (narrow)
        copy_words(to, source_of(from, DTYPE_BF16, PAIR_NONE));
    else
        copy_words(to, source_of(from, DTYPE_F32, PAIR_NONE));
}

void pack_transposed(Packed to, Tensor from, Pairing pairing) {
    assert(pairing == PAIR_NONE || from.dtype == DTYPE_BF16);
    if (HAS_PAIRS && pairing == PAIR_ROWS)
        transpose_words(to, source_of(from, DTYPE_BF16, PAIR_ROWS));
    else if (HAS_PAIRS && pairing == PAIR_COLUMNS)
        transpose_words(to, source_of(from, DTYPE_BF16, PAIR_COLUMNS));
    else if (from.dtype == DTYPE_BF16)
        transpose_words(to, source_of(from, DTYPE_BF16, PAIR_NONE));
    else
        transpose_words(to, source_of(from, DTYPE_F32, PAIR_NONE));
}
