/* Rotary frequencies and their scalings. transformers 4 writes them as rope_theta and
 * rope_scaling, and version 5 as rope_parameters. */
#pragma once

#include "base/json.h"
#include "kernels/kernels.h"

typedef struct {
    int pairs;
    float frequencies[ATTENTION_MAX_HEAD_DIM / 2];
    float amplitude;
} Rotary;

/* Also adds version 4's keys to a version 5 config, so that a saved model reads alike in both. */
bool rotary_from_config(Rotary *rotary, Json *config, int head_dim, int64_t context_length,
                        Error *err);
/* A row for each position: the cosines, then the sines. */
void rotary_fill(const Rotary *rotary, float *table, int64_t positions);
