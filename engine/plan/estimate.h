/* A step's time, worked out from a dry run and the machine's nominal speeds. It ranks layouts and
 * gives users an order of magnitude; it is no measurement. */
#pragma once

#include "engine/plan/machine.h"
#include "engine/step/engine.h"

typedef struct {
    int64_t micro_batches;
    Traffic traffic;
    double compute_seconds, network_seconds, offload_seconds;
} Estimate;

Estimate estimate_step(const Model *model, const Layout *layout, const Machine *machine,
                       int64_t step_tokens);

double estimate_with_overlap(Estimate estimate);
double estimate_without_overlap(Estimate estimate);
double estimate_bytes_sent(Estimate estimate);
