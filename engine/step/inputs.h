/* Where each unit's input is during a pass. One that backward will read is pushed on the stack of
 * activations. The others, and those that wait on the host, take turns in two buffers. */
#pragma once

#include "engine/step/rig.h"

typedef struct {
    Rig *rig;
    Tensor *of_unit, *on_host;
    Tensor turns[2];
    Event *downloaded[2];
    const Batch *batch;
    size_t first_kept;
} Inputs;

void inputs_init(Inputs *inputs, Rig *rig, const Batch *largest);
void inputs_free(Inputs *inputs);

/* Backward will read the inputs of the units from `first_kept` on. */
void inputs_begin(Inputs *inputs, const Batch *batch, size_t first_kept);
/* Pushes room for any unit's input, or for its gradient. */
Tensor inputs_push_any(const Inputs *inputs);
/* That room in the shape of one unit's. */
Tensor inputs_shape(const Inputs *inputs, Tensor room, size_t unit);
/* Room for the unit's input, for the unit before it to write. The first unit has none. */
Tensor inputs_make(Inputs *inputs, size_t unit);
void inputs_written(Inputs *inputs, size_t unit);
/* Brings an offloaded input back on STREAM_UPLOAD, beside the backward of the unit after it. */
void inputs_prepare(Inputs *inputs, size_t unit);
