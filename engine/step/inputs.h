/* Where each unit's input is during a pass. One that backward will read is pushed on the stack of
 * activations. The others, and those that wait on the host, take turns in two buffers. */
#pragma once

#include "engine/step/rig.h"

typedef struct {
    Rig *rig;
    Tensor *of_unit, *on_host;
    Tensor turns[2];
    Event *downloaded[2];
    int64_t rows;
    size_t first_kept;
} Inputs;

void inputs_init(Inputs *inputs, Rig *rig);
void inputs_free(Inputs *inputs);

/* Backward will read the inputs of the units from `first_kept` on. */
void inputs_begin(Inputs *inputs, int64_t rows, size_t first_kept);
/* Room for the unit's input, for the unit before it to write. The first unit has none. */
Tensor inputs_make(Inputs *inputs, size_t unit);
void inputs_written(Inputs *inputs, size_t unit);
/* Brings an offloaded input back on STREAM_UPLOAD, beside the backward of the unit after it. */
void inputs_prepare(Inputs *inputs, size_t unit);
