/* Divides a step's sequences among ranks and micro-batches. The loss is one mean over the whole
 * step, so any division gives the same update; this one evens out the tokens. */
#pragma once

#include "engine/step/staging.h"

typedef VECTOR(Sequence) Sequences;

/* One rank's micro-batches, end to end. Start from {0}; it can be used again. */
typedef struct {
    Sequences sequences;
    VECTOR(size_t) ends; /* as many on every rank, and at least one; some may be empty */
} Share;

/* No micro-batch gets more than `capacity` tokens, which must hold the longest sequence. */
void split_step(Share *share, const Sequences *step, int rank, int ranks, int64_t capacity);
void share_free(Share *share);
