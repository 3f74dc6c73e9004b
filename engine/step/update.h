/* AdamW, put off for each unit until the next forward pass is about to need it, so that it runs
 * beside the units before. State that lives on the host streams through the device in chunks: one
 * comes up while another is updated and a third goes down. */
#pragma once

#include "engine/step/store.h"

enum { UPDATE_WINDOWS = 4 };

typedef struct {
    Store *store;
    AdamSettings settings;
    bool *pending; /* for each unit */
    int64_t chunk; /* values at once */
    struct {
        Tensor state[STATE_COUNT]; /* absent for what is on the device */
        Event *free;
    } windows[UPDATE_WINDOWS];
    size_t turn;
} Update;

void update_init(Update *update, Store *store);
void update_free(Update *update);

/* Once the gradients are reduced: finds the global norm, and from it the clipping or the skip. */
void update_schedule(Update *update, const AdamSettings *settings);
/* Queues the unit's pending update, if it has one. */
void update_unit(Update *update, size_t unit);
