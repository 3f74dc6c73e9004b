/* Dropout of a thread's pack. */
#pragma once

#include "kernels/cuda/pack.cuh"

/* Made on the host, because the threshold takes double precision. */
struct PackDropout {
    Dropout op;
    uint32_t threshold;
    float kept_scale;

    explicit PackDropout(const Dropout &dropout)
        : op(dropout), threshold(dropout_threshold(dropout.probability)),
          kept_scale(1 / (1 - dropout.probability)) {}

    DEVICE void apply(float (&values)[PACK], Place at) const {
        if (threshold == 0) return;
        uint64_t key = dropout_row_key(&op, at.row);
        FOR_EACH (i, PACK) {
            bool dropped = dropout_draw(key, (uint32_t)at.col + i) < threshold;
            values[i] = dropped ? 0.0f : values[i] * kept_scale;
        }
    }
};
