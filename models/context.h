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
    Tensor dropout_keys, row_keys; /* S and N, of U64 */
    Tensor target_rows, targets;   /* M: the rows that predict a token, ascending, and the tokens */
    /* The rows that teach the embedding, and which of its trained rows each adds to, ascending. */
    Tensor lookup_rows, lookup_targets;
} Batch;

typedef struct {
    Tensor values[BANK_COUNT]; /* (1, size of the bank) */
    Tensor grads;              /* of the trained bank, in F32; absent outside the backward pass */
} Weights;

typedef VECTOR(Matmul) Products;

/* What a dry run would have computed, for tuning and for estimates. */
typedef struct {
    Products products;
    double attention_flops;
} Work;

typedef struct {
    Device *dev;
    Arena *arena;
    DType dtype;
    bool training;
    const Adaptation *adaptation;
    Batch batch;
    Weights own, tied;
    Tensor position_table; /* from the model's fill_positions */

    int64_t head_rows; /* rows of logits that may exist at once */
    float loss_scale;  /* 1 / the targets of the whole step, over all ranks */
    Tensor scores;     /* (1, SCORE_COUNT) F32: the head adds to it */

    /* Generation: the head writes its logits here in place of scoring them. */
    Tensor logits; /* (M, V) F32 */
    Tensor cache;  /* (positions, cache_width): this unit's keys and values so far, then zeros */

    Work *work; /* may be NULL */
} Ctx;

Tensor ctx_tensor(Ctx *c, int64_t rows, int64_t cols); /* an activation */
Tensor ctx_floats(Ctx *c, int64_t rows, int64_t cols);
Tensor ctx_weight(const Ctx *c, Slot slot); /* absent for an empty slot */
Tensor ctx_grad(const Ctx *c, Slot slot);   /* and for a frozen one */
void ctx_matmul(Ctx *c, Matmul op);
/* Runs attention, or with `grad` its backward. */
void ctx_attention(Ctx *c, const Attention *op, const AttentionGrad *grad);

/* Tensors that the next statement takes from the arena are given back after it. */
#define WITH_SCRATCH(c) WITH_SCRATCH_AS(c, JOIN(top_, __COUNTER__))
#define WITH_SCRATCH_AS(c, top)                                                                    \
    for (size_t top = (c)->arena->used; (top) != SIZE_MAX;                                         \
         arena_release((c)->arena, top), (top) = SIZE_MAX)
