/* A unit's gradient on its way from the backward pass to the store.
 *
 * Below stage 2 backward adds straight to the step's running sum, which is reduced once, after the
 * last micro-batch. From stage 2 it fills a window, which is scattered at once, and only this
 * rank's shard joins the running sum. Replicas meet after the last micro-batch in either case. An
 * offloaded running sum visits a window of its own for this. */
#pragma once

#include "engine/step/store.h"

typedef struct {
    Store *store;
    Ring fresh, visiting;
    Tensor wire;       /* with a reduce_dtype of bf16 */
    bool starts, ends; /* whether this micro-batch does so to the step */
} Gradients;

void gradients_init(Gradients *gradients, Store *store);
void gradients_free(Gradients *gradients);

/* Fills the unit's windows on STREAM_UPLOAD. */
void gradients_prepare(Gradients *gradients, size_t unit);
/* What backward adds to. */
Tensor gradients_of(const Gradients *gradients, size_t unit);
/* Follows the unit's backward. At the step's end it also adds to the sum of squares. */
void gradients_reduce(Gradients *gradients, size_t unit);
