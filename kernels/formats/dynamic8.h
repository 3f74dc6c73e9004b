/* The dynamic 8-bit codes of bitsandbytes (Dettmers, arXiv 1511.04561), for a value divided by its
 * block's scale. Codes ascend with their values.
 *
 * Between 0 and 1 lie seven decades. Each is cut into equal cells, twice as many as the decade
 * below it, and a code stands for a cell's centre. 0 and 1 have codes of their own. The signed map
 * has half as many cells, and mirrors them below zero; it has no -1. */
#pragma once

#include <math.h>

#include "base/common.h"

/* The number of cells in the lowest decade. */
typedef enum { DYNAMIC8_SIGNED = 1, DYNAMIC8_UNSIGNED = 2 } Dynamic8;

enum { DYNAMIC8_CODES = 256, DYNAMIC8_DECADES = 7 };

HOST_DEVICE int dynamic8_zero(Dynamic8 map) {
    return map == DYNAMIC8_SIGNED ? 127 : 0;
}

/* The upper end of a decade, from 1e-6 to 1. */
HOST_DEVICE float dynamic8_top(int decade) {
    return decade < 3   ? (decade == 0   ? 1e-6F
                           : decade == 1 ? 1e-5F
                                         : 1e-4F)
           : decade < 5 ? (decade == 3 ? 1e-3F : 1e-2F)
                        : (decade == 5 ? 1e-1F : 1.0F);
}

/* Rounded as torch.linspace(0.1, 1, cells + 1) is, so that values have bitsandbytes' very bits. */
HOST_DEVICE float dynamic8_edge(int cells, int edge) {
    float width = (1 - 0.1F) / (float)cells;
    return edge < (cells + 1) / 2 ? fmaf(width, (float)edge, 0.1F)
                                  : fmaf(-width, (float)(cells - edge), 1);
}

HOST_DEVICE float dynamic8_value(Dynamic8 map, int code) {
    int steps = code - dynamic8_zero(map), cell = (steps < 0 ? -steps : steps) - 1;
    if (steps == 0) return 0;
    if (code == DYNAMIC8_CODES - 1) return 1;
    int decade = 0, cells = (int)map;
    for (; cell >= cells; decade++, cells *= 2) cell -= cells;
    float centre = (dynamic8_edge(cells, cell) + dynamic8_edge(cells, cell + 1)) / 2;
    return (steps < 0 ? -centre : centre) * dynamic8_top(decade);
}

/* The size from which a decade's first centre is nearer than the code below it. */
HOST_DEVICE float dynamic8_threshold(Dynamic8 map, int decade) {
    float first = 0.1F + 0.45F / (float)((int)map << decade);
    float below = decade == 0 ? 0 : 0.1F - 0.09F / (float)((int)map << decade);
    return dynamic8_top(decade) * (first + below) / 2;
}

/* Likewise for 1 itself. */
HOST_DEVICE float dynamic8_last_threshold(Dynamic8 map) {
    return 1 - 0.225F / (float)((int)map << (DYNAMIC8_DECADES - 1));
}

C_LINKAGE_BEGIN

/* All of a map's values, for host code. */
const float *dynamic8_values(Dynamic8 map);

/* The nearest code, by its definition: a search among the midpoints of the values. */
uint8_t dynamic8_nearest(const float *values, float x);

C_LINKAGE_END
