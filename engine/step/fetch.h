/* Makes a unit's weights ready: updated, and whole on this rank. */
#pragma once

#include "engine/step/update.h"

typedef struct {
    Store *store;
    Update *update;
    Ring rings[BANK_COUNT]; /* at stage 3 */
    Event **ready;          /* for each unit */
} Fetch;

void fetch_init(Fetch *fetch, Store *store, Update *update);
void fetch_free(Fetch *fetch);

/* Call it before the kernels of the unit next to this one are queued, and it runs beside them. */
void fetch_start(Fetch *fetch, size_t unit);
/* Kernels queued from now on may use the weights. */
Weights fetch_await(Fetch *fetch, size_t unit);
