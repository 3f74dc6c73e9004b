/* Sums of device tensors over all ranks: NCCL on GPUs, MPI on CPUs. On a GPU they run on their own
 * stream, beside the backward pass. */
#pragma once

#include "base/tensor.h"
#include "engine/cluster/cluster.h"
#include "kernels/device.h"

typedef struct Collectives Collectives;

/* Works for a single rank too, which is how one GPU tests NCCL. */
Collectives *collectives_open(const Cluster *cluster, Device *dev, Error *err);
void collectives_close(Collectives *collectives);

/* Starts to sum dense F32 values in place, once the kernels queued so far have run. */
void collectives_start_sum(Collectives *collectives, Tensor values);
/* Kernels queued from now on wait for all sums started. */
void collectives_finish(Collectives *collectives);
