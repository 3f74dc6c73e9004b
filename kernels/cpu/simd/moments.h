/* Encodes a block of Adam's moments as kernels/formats/moments.c does, but finds each code by
 * arithmetic on vectors and not by a search. */
#pragma once

#include "kernels/cpu/simd/vector.h"
#include "kernels/formats/moments.h"

typedef uint8_t Bytes __attribute__((vector_size(LANES)));

INLINE Ints nearest_codes(Dynamic8 map, Vec x) {
    Vec size = (Vec)((Bits)x & 0x7fffffff);
    Vec inverse_top = vec_splat(1 / dynamic8_top(0)), cells = vec_splat((float)map);
    UNROLL for (int decade = 1; decade < DYNAMIC8_DECADES; decade++) {
        Ints reached = size > dynamic8_threshold(map, decade);
        inverse_top = vec_select(reached, vec_splat(1 / dynamic8_top(decade)), inverse_top);
        cells = vec_select(reached, vec_splat((float)((int)map << decade)), cells);
    }
    Vec cell = (size * inverse_top - 0.1F) * (cells * (1 / 0.9F));
    cell = vec_min(vec_max(cell, (Vec){0}), cells - 1);
    Ints steps =
        __builtin_convertvector(cell, Ints) + __builtin_convertvector(cells, Ints) - ((int)map - 1);
    steps -= x > dynamic8_last_threshold(map); /* a true comparison is -1 */
    steps &= size > (map == MOMENT_V ? 0 : dynamic8_threshold(map, 0));
    Ints negative = x < 0;
    return dynamic8_zero(map) + ((steps ^ negative) - negative);
}

/* Gives the scale. */
INLINE float encode_moments(Dynamic8 map, uint8_t *codes, Row values) {
    assert(values.count > 0 && values.count <= MOMENT_BLOCK);
    Vec low = {0}, high = {0};
    for (int64_t i = 0; i < values.count; i += LANES) {
        low = vec_min(row_load(values, i), low);
        high = vec_max(row_load(values, i), high);
    }
    float lowest = 0, highest = 0;
    UNROLL for (int i = 0; i < LANES; i++) {
        lowest = low[i] < lowest ? low[i] : lowest;
        highest = high[i] > highest ? high[i] : highest;
    }
    float scale = moment_scale(lowest, highest), inverse = scale == 0 ? 0 : 1 / scale;

    Bytes all[MOMENT_BLOCK / LANES];
    for (int64_t i = 0; i < values.count; i += LANES)
        all[i / LANES] =
            __builtin_convertvector(nearest_codes(map, row_load(values, i) * inverse), Bytes);
    memcpy(codes, all, (size_t)values.count);
    return scale;
}
