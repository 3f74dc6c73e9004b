/* Adam's 8-bit moments (kernels/formats/moments.h). A warp owns a block, and a lane PACK values. */
#pragma once

#include "kernels/cuda/pack.cuh"

static_assert(MOMENT_BLOCK == WARP_SIZE * PACK, "a warp owns a block");

/* By arithmetic: a search of the table would make eight conflicting reads of shared memory. */
template <Dynamic8 MAP>
DEVICE uint8_t nearest_code(float x) {
    float size = fabsf(x), inverse_top = 1 / dynamic8_top(0), cells = MAP;
    FOR_EACH (decade, DYNAMIC8_DECADES) {
        if (size > dynamic8_threshold(MAP, decade))
            inverse_top = 1 / dynamic8_top(decade), cells = MAP << decade;
    }
    float cell = fminf(fmaxf((size * inverse_top - 0.1f) * (cells * (1 / 0.9f)), 0), cells - 1);
    int steps = (int)(floorf(cell) + cells) - (MAP - 1) + (x > dynamic8_last_threshold(MAP));
    if (!(size > (MAP == MOMENT_V ? 0 : dynamic8_threshold(MAP, 0)))) steps = 0;
    return (uint8_t)(dynamic8_zero(MAP) + (x < 0 ? -steps : steps));
}

/* What lies past the end is zero. `table` has the map's values. */
DEVICE void load_moments(float (&values)[PACK], const Tensor &codes, const Tensor &scales,
                         int64_t at, const float *table) {
    Pack<uint8_t> pack = load<uint8_t>(codes, 0, at);
    int count = elements_at(codes, 0, at);
    float scale = count > 0 ? *address<float>(scales, 0, at / MOMENT_BLOCK) : 0.0f;
    FOR_EACH (i, PACK) values[i] = i < count ? table[pack.element(i)] * scale : 0.0f;
}

/* The whole warp calls it. */
template <Dynamic8 MAP>
DEVICE void store_moments(const Tensor &codes, const Tensor &scales, int64_t at,
                          const float (&values)[PACK]) {
    float lowest = 0, highest = 0;
    FOR_EACH (i, PACK) lowest = fminf(lowest, values[i]), highest = fmaxf(highest, values[i]);
    float scale = moment_scale(MAP == MOMENT_V ? 0.0f : -warp_max(-lowest), warp_max(highest));
    float inverse = scale == 0 ? 0.0f : 1 / scale;

    Pack<uint8_t> pack = {};
    FOR_EACH (i, PACK) pack.put(i, nearest_code<MAP>(values[i] * inverse));
    store(codes, 0, at, pack);
    __syncwarp(); /* Every lane has read the old scale. */
    if (at % MOMENT_BLOCK == 0 && at < codes.cols)
        *address<float>(scales, 0, at / MOMENT_BLOCK) = scale;
}
