/* A model as the engine sees it: a chain of units that pass one activation along. A unit only
 * computes. Where its weights live, when they are reduced and whether its activations are kept or
 * made again is the engine's business. */
#pragma once

#include "base/json.h"
#include "models/context.h"

typedef struct {
    size_t acts_size; /* of the struct of tensors that forward leaves for backward */
    /* `out` is absent when forward runs again only to restore `acts`, and for the last unit. */
    void (*forward)(Ctx *c, const void *layers, void *acts, Tensor out, Tensor in);
    /* Turns `d` from the gradient of out into that of in, which starts at the same address. It may
     * overwrite the activations. */
    void (*backward)(Ctx *c, const void *layers, void *acts, Tensor d, Tensor in);
    bool backward_reads_no_weights;
} UnitKind;

enum { NOT_TIED = -1 };

typedef struct {
    const UnitKind *kind;
    void *layers; /* the kind's own description, owned */
    ParamTable table;
    Extent output;       /* (N, C), unless the model says otherwise; it may have no columns */
    int tied_to;         /* an earlier unit whose tensors this one also uses */
    int64_t cache_width; /* values that generation keeps for each token */
} Unit;

/* A value that one unit makes and any later one may read. It outlives recomputation. */
typedef struct {
    Extent extent;
    size_t maker;
} Shared;

typedef struct Model Model;

struct Model {
    const char *family;
    VECTOR(Unit) units;
    Shared shared[MAX_SHARED];
    ParamTable spare; /* tensors of its files that no unit holds, and that an export still needs */
    int64_t width;    /* C */
    int32_t vocab_size; /* V */
    int32_t padding_id; /* its embedding gets no gradient from look-ups; -1 for none */
    int64_t context_length;
    float init_std;
    const Adaptation *adaptation;
    bool looks_up_token_rows; /* of the embedding, only the adaptation's token_rows train */
    Json *config;             /* config.json as it is to be saved */

    /* Fills (positions, position_width) floats that the units find in Ctx. */
    int64_t position_width;
    void (*fill_positions)(const Model *model, float *table, int64_t positions);

    /* For a model that reads more than tokens: fills batch->inputs, and its other kinds of rows. */
    size_t inputs_size;
    void (*stage)(const Model *model, Batch *batch, Stage *stage);
    /* Sampling runs the units from `first_repeated`, which takes no input, so many times. */
    size_t first_repeated;
    int sampling_rounds;

    /* The same model under another adaptation, which must outlive it. */
    Model *(*adapt)(const Model *model, const Adaptation *adaptation, Error *err);
};

/* The gradient of a unit's input, where that is not shaped like its output. */
static inline Tensor unit_din(Tensor d, Tensor in) {
    return tensor_view(d.data, d.dtype, in.rows, in.cols);
}

/* The result is valid until the next unit is added. */
Unit *model_add_unit(Model *model, const UnitKind *kind, size_t layers_size);
int64_t model_parameters(const Model *model); /* of the base model */
int64_t model_trained_parameters(const Model *model);
/* The backward pass ends there. */
size_t model_first_trained_unit(const Model *model);
bool model_unit_is_lent(const Model *model, size_t unit); /* a later one is tied to it */
void model_free(Model *model);

/* Visits every tensor: `for (ParamRef at = {0}; model_next_param(model, &at);)` */
typedef struct {
    size_t unit;
    const Param *param;
} ParamRef;

bool model_next_param(const Model *model, ParamRef *at);
/* The same, and then the spare tensors, as if they were one more unit's. */
bool model_next_stored(const Model *model, ParamRef *at);
