/* A micro-batch of examples. The host makes all that depends on chance or on an image's size: the
 * noisy chunk, its target, the codes of its time and the weights that resample the positions. */
#pragma once

#include "models/gr00t/parts.h"

typedef struct {
    const Gr00t *model;
    const Sequence *sequences; /* NULL in a dry run, where each example is the largest */
    int64_t examples;

    Tensor pixels;                   /* U8 */
    Tensor resampling;               /* (patches, learned positions) */
    Tensor text_ids;                 /* the tokens that are not images */
    Tensor text_rows, image_rows;    /* where each kind is among all tokens */
    Tensor state;                    /* (B T, S) */
    Tensor chunk;                    /* (B H, A): X */
    Tensor example_of_step;          /* (1, B H) I32 */
    Tensor velocity, mask;           /* (B R, A): A - noise, and where that counts */
    Tensor action_codes, time_codes; /* (B, D) and (B, TIME_CODE_WIDTH) for each round */
} Gr00tInputs;

void gr00t_stage(const Model *model, Batch *batch, Stage *stage);

static inline const Gr00tInputs *inputs_of(const Ctx *c) {
    return c->batch.inputs;
}

/* Neighbouring images of one width, as one tall image. Start from {0}. */
typedef struct {
    Tensor pixels; /* (height, width * 3) */
    int64_t first_patch, patches;
    int across; /* in patches */
    int64_t next_example, next_image;
} ImageRun;

bool next_image_run(const Gr00tInputs *in, ImageRun *run);

/* Example b's place in the setup's list of embodiments. */
int example_embodiment(const Gr00tInputs *in, int64_t b);
bool example_loses_state(const Gr00tInputs *in, int64_t b);
