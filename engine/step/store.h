/* What this rank keeps of each unit from step to step. A bank is padded to equal shards, and a rank
 * owns one: it alone updates it, saves it and tells the others of it. */
#pragma once

#include "engine/step/rig.h"

typedef struct {
    int shards;   /* 1 if the bank is not sharded */
    int64_t own;  /* where this rank's shard starts in the bank */
    Tensor mine;  /* that shard; absent for an empty bank */
    Tensor whole; /* the bank, with `mine` in it; absent at stage 3 */
    bool changed; /* since it was last gathered */
} Holding;

/* What AdamW needs beside the weights. */
typedef enum {
    STATE_GRAD,
    STATE_REMAINDER,
    STATE_M,
    STATE_V,
    STATE_M_SCALES,
    STATE_V_SCALES,
    STATE_COUNT,
} StateKind;

typedef struct {
    Holding banks[BANK_COUNT];
    Tensor grads;              /* the step's sum so far: below stage 2, of the whole bank */
    Tensor state[STATE_COUNT]; /* of the trained bank's own shard; some may be absent */
} StoredUnit;

typedef struct {
    Rig *rig;
    StoredUnit *units;
    AdamState *adam; /* on the device */
} Store;

/* Everything starts as zeros. */
void store_init(Store *store, Rig *rig);
void store_release(Store *store);

static inline int64_t holding_size(const Holding *holding) {
    return holding->mine.cols * holding->shards;
}

bool state_is_on_host(const Layout *layout, StateKind kind);
/* The part for `count` values from the `first`, which starts a block if the state is scales. */
Tensor state_range(Tensor state, StateKind kind, int64_t first, int64_t count);
