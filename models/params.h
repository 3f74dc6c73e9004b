/* A unit's table of tensors. It alone drives loading, optimising and saving.
 *
 * The tensors lie in one flat buffer, under the names they have in the model's files. A layer
 * refers to them by slot, and one slot may span several (Q, K and V) to make one product. */
#pragma once

#include "base/alloc.h"

typedef enum {
    PARAM_MATRIX,
    PARAM_TOKEN_ROWS, /* a matrix with a row for each token of the vocabulary */
    PARAM_BIAS,
    PARAM_NORM,
} ParamKind;

typedef struct {
    char *name;
    ParamKind kind;
    int64_t rows, cols; /* a vector is one row */
    int64_t offset;     /* in the unit's buffer */
} Param;

typedef struct {
    VECTOR(Param) params;
    int64_t size; /* of the buffer, with the padding that aligns each slot */
} ParamTable;

typedef struct {
    int64_t offset, rows, cols; /* no rows: the model has no such tensor */
    bool tied;                  /* it lies in another unit's buffer */
} Slot;

/* Adds a tensor to a slot, which starts as {0}: a matrix gains rows and a vector columns. Only the
 * table's latest slot can grow. The table takes `name`. */
void params_add(ParamTable *table, Slot *slot, ParamKind kind, int64_t rows, int64_t cols,
                char *name);
void params_free(ParamTable *table);

static inline int64_t param_count(const Param *param) {
    return param->rows * param->cols;
}

static inline bool param_is_vector(const Param *param) {
    return param->kind == PARAM_BIAS || param->kind == PARAM_NORM;
}

/* As in Trainer: embeddings decay, biases and norms do not. */
static inline bool param_decays(const Param *param) {
    return !param_is_vector(param);
}
