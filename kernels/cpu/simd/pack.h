/* Lays operands out as the words that products consume. A word is 32 bits of one row or column of
 * an operand: one float, or where HAS_PAIRS two bf16 values that are neighbours in depth (K). */
#pragma once

#include "kernels/cpu/simd/vector.h"

typedef float Word __attribute__((may_alias, aligned(2)));

/* The register tile: 24 accumulators of 32 registers, or 12 of 16. */
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, TILE_COLS = TILE_VECTORS * LANES };

typedef enum {
    PAIR_NONE,    /* floats; bf16 is widened */
    PAIR_COLUMNS, /* depth runs along a row; floats are rounded */
    PAIR_ROWS,    /* depth runs down a column */
} Pairing;

INLINE bool uses_pairs(DType dtype) {
    return HAS_PAIRS && dtype == DTYPE_BF16;
}

INLINE int64_t words_in(int64_t depth, bool pairs) {
    return pairs ? (depth + 1) / 2 : depth;
}

/* A matrix of words, cut into panels of TILE_COLS columns. */
typedef struct {
    Word *words;
    int64_t stride;     /* from a row to the next */
    int64_t panel_step; /* from a panel to the next; TILE_COLS makes an ordinary matrix */
} Packed;

INLINE Packed packed_matrix(Word *words, int64_t stride) {
    return (Packed){words, stride, TILE_COLS};
}

INLINE Word *packed_at(Packed p, int64_t row, int64_t col) {
    return p.words + row * p.stride + (int64_t)((uint64_t)col / TILE_COLS) * p.panel_step +
           (uint64_t)col % TILE_COLS;
}

/* Whether a tensor whose depth runs along its rows can be multiplied without packing. */
INLINE bool rows_are_words(Tensor t) {
    return t.dtype == DTYPE_F32 || (HAS_PAIRS && t.cols % 2 == 0 && t.stride % 2 == 0);
}

INLINE Packed packed_in_place(Tensor t) {
    return packed_matrix(t.data, t.dtype == DTYPE_F32 ? t.stride : t.stride / 2);
}

/* Both pad with zeros: rows to a multiple of LANES words, and the transpose to as many rows. */
void pack(Packed to, Tensor from, Pairing pairing) PER_LEVEL(cpu_pack);
void pack_transposed(Packed to, Tensor from, Pairing pairing) PER_LEVEL(cpu_pack_transposed);
