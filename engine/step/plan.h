/* Chooses a layout that fits, before a weight is read. It changes only what keeps the maths: the
 * size of a micro-batch, the head's chunks, and recomputation. */
#pragma once

#include "engine/config/config.h"
#include "engine/step/engine.h"

typedef struct {
    Layout wanted;    /* with memory to spare */
    Switch recompute; /* the user's word */
    size_t device_bytes;
} PlanRequest;

/* A run that cannot fit is refused with what it needs and what would help. */
bool plan_layout(Layout *layout, const Model *model, const PlanRequest *request, Error *err);
bool plan_fits(const Model *model, const Layout *layout, size_t device_bytes);
void plan_report(const Model *model, const Layout *layout);
