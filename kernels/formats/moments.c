#include "kernels/formats/moments.h"

static float encode_block(Dynamic8 map, uint8_t *codes, const float *values, int64_t count) {
    float lowest = 0, highest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (values[i] < lowest) lowest = values[i];
        if (values[i] > highest) highest = values[i];
    }
    const float *table = dynamic8_values(map);
    float scale = moment_scale(lowest, highest), inverse = scale == 0 ? 0 : 1 / scale;
    for (int64_t i = 0; i < count; i++) {
        float x = values[i] * inverse;
        codes[i] = dynamic8_nearest(table, x);
        if (map == MOMENT_V && codes[i] == 0 && x > 0) codes[i] = 1;
    }
    return scale;
}

void moments_encode(Dynamic8 map, uint8_t *codes, float *scales, const float *values,
                    int64_t count) {
    for (int64_t at = 0; at < count; at += MOMENT_BLOCK)
        scales[at / MOMENT_BLOCK] =
            encode_block(map, codes + at, values + at, min_i64(MOMENT_BLOCK, count - at));
}

void moments_decode(Dynamic8 map, float *values, const uint8_t *codes, const float *scales,
                    int64_t count) {
    const float *table = dynamic8_values(map);
    for (int64_t i = 0; i < count; i++) values[i] = table[codes[i]] * scales[i / MOMENT_BLOCK];
}
