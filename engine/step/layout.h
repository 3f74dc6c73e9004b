#pragma once

#include "base/tensor.h"

/* How a step is laid out in memory. Only the dtype changes results by more than rounding. */
typedef struct {
    DType dtype;
    bool trains;
    bool recompute;
    int64_t tokens;    /* the most in one micro-batch */
    int64_t positions; /* the longest sequence */
    int64_t head_rows; /* rows of logits at once */
    bool keeps_cache;  /* for generation: every position's keys and values */
} Layout;

typedef enum {
    POOL_WEIGHTS,
    POOL_GRADIENTS,
    POOL_OPTIMIZER,
    POOL_ACTIVATIONS,
    POOL_PINNED, /* on the host; the others are on the device */
    POOL_COUNT,
} Pool;
