/* Walks a model's units over micro-batches. Recomputation and the overlap of reductions with the
 * backward pass live here alone, and one process runs the same walk as sixteen. */
#pragma once

#include "engine/cluster/collectives.h"
#include "engine/step/split.h"
#include "engine/step/store.h"

typedef struct Engine Engine;

typedef struct {
    size_t bytes[POOL_COUNT];
} MemoryUse;

/* What engine_create would allocate, found by running the real code with no storage. If `products`
 * is given, it gets the products of micro-batches of all sizes. */
MemoryUse engine_measure(const Model *model, const Layout *layout, Products *products);

/* `collectives` may be NULL for a lone rank. Nothing is allocated on the device after this. */
Engine *engine_create(const Model *model, const Layout *layout, Device *dev,
                      Collectives *collectives, Error *err);
void engine_free(Engine *engine);
Store *engine_store(Engine *engine);

typedef struct {
    double loss, correct; /* summed over the targets */
} Scores;

typedef struct {
    Scores scores; /* over all ranks */
    double grad_norm;
    bool skipped;
} StepResult;

/* Queues the gradient of the mean loss over the step's `targets`, summed over all ranks. */
void engine_accumulate(Engine *engine, const Share *share, int64_t targets);
/* Queues the update, and waits for the step: the host's only wait in it. */
StepResult engine_update(Engine *engine, const AdamSettings *settings);

/* This rank's scores, with no gradient and no dropout. */
Scores engine_score(Engine *engine, const Share *share);

/* Feeds tokens that follow `cached` earlier ones, and gives the V logits of the next. */
void engine_predict(Engine *engine, float *logits, const int32_t *ids, int32_t count,
                    int32_t cached);
