/* All that a unit sees while it computes. The engine fills it in; layers only read it, and take
 * their tensors from its arena. The dimension letters are those of kernels.h, and
 *
 *   S sequences   M targets */
#pragma once

#include "kernels/kernels.h"
#include "models/params.h"

/* A micro-batch: sequences end to end, with no padding. Each tensor is one row of I32. */
typedef struct {
    Tensor tokens, positions; /* N */
    Tensor offsets;           /* S + 1 */
    Tensor key_offsets;       /* the same, unless earlier tokens are in a cache */
    int longest, longest_keys;
    Tensor dropout_keys;         /* S, of U64 */
    Tensor target_rows, targets; /* M: the rows that predict a token, ascending, and the tokens */
    /* The rows that teach the embedding, ordered by token and then by row, and their tokens. */
    Tensor embedding_rows, embedding_tokens;
} Batch;

typedef struct {
    Tensor values; /* (1, size of the unit's table) */
    Tensor grads;  /* the same in F32; absent outside training */
} Weights;

typedef VECTOR(Matmul) Products;

typedef struct {
    Device *dev;
    Arena *arena;
    DType dtype;
    bool training;
    Batch batch;
    Weights own, tied;
    Tensor position_table; /* from the model's fill_positions */

    int64_t head_rows; /* rows of logits that may exist at once */
    float loss_scale;  /* 1 / the targets of the whole step, over all ranks */
    Tensor scores;     /* (1, SCORE_COUNT) F32: the head adds to it */

    /* Generation: the head writes its logits here in place of scoring them. */
    Tensor logits; /* (M, V) F32 */
    Tensor cache;  /* (positions, cache_width): this unit's keys and values so far, then zeros */

    Products *products; /* if set, collects every product, for tuning */
} Ctx;

Tensor ctx_tensor(Ctx *c, int64_t rows, int64_t cols); /* an activation */
Tensor ctx_floats(Ctx *c, int64_t rows, int64_t cols);
Tensor ctx_weight(const Ctx *c, Slot slot); /* absent for an empty slot */
Tensor ctx_grad(const Ctx *c, Slot slot);
void ctx_matmul(Ctx *c, Matmul op);
