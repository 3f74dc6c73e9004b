/* What a pass computes on: sequences on the host, and the micro-batch that they become on the
 * device. The dimension letters are those of kernels.h, and
 *
 *   S sequences   M targets */
#pragma once

#include "base/arena.h"

typedef struct {
    const int32_t *ids;
    const int32_t *labels; /* unshifted; negative ones are ignored. NULL: predict what follows. */
    int32_t length;
    int32_t cached; /* earlier tokens that are in the cache; such a sequence is staged alone */
    uint64_t dropout_key;
    const void *inputs; /* for a model that reads more than tokens */
    int32_t room;       /* the tokens that it counts as in a micro-batch, if more than its length */
} Sequence;

/* Activations have a row for each token, or for each of what else a model numbers from 1. */
enum { ROWS_TOKENS, ROW_KINDS = 6 };

typedef struct {
    Tensor keys;    /* (1, rows) U64, for dropout */
    Tensor offsets; /* (1, runs + 1) I32: attention stays within a run */
    int longest;
} Rows;

/* The shape of an activation, whatever the batch. */
typedef struct {
    int rows; /* a kind */
    int64_t cols;
} Extent;

/* A micro-batch: sequences end to end, with no padding. Each tensor is one row of I32. */
typedef struct {
    Rows rows[ROW_KINDS];
    Tensor tokens, positions; /* N */
    Tensor key_offsets;       /* the tokens' offsets, unless earlier tokens are in a cache */
    int longest_keys;
    Tensor dropout_keys;         /* S, of U64 */
    Tensor target_rows, targets; /* M: the rows that predict a token, ascending, and the tokens */
    /* The rows that teach the embedding, and which of its trained rows each adds to, ascending. */
    Tensor lookup_rows, lookup_targets;

    void *inputs;   /* what the model's own `stage` made */
    bool sampling;  /* the last unit is to improve `samples`, and scores nothing */
    Tensor samples; /* F32, with a row for each sequence */
} Batch;

static inline int64_t batch_rows(const Batch *batch, int kind) {
    return batch->rows[kind].keys.cols;
}

/* A model's part of staging. It takes tensors from `device` and fills their twins on the host. */
typedef struct {
    Arena device;
    char *host; /* NULL in a dry run, which has no sequences: lay out the largest batch */
    const Sequence *sequences;
    int64_t count;
} Stage;

static inline void *stage_twin(const Stage *stage, Tensor on_device) {
    return stage->host + ((char *)on_device.data - stage->device.base);
}
