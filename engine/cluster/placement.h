/* Which of its host's CPUs and GPUs a rank takes. */
#pragma once

#include "engine/cluster/cluster.h"
#include "engine/config/config.h"
#include "kernels/device.h"

/* This rank's share of the CPUs that it may run on. */
int placement_threads(const Cluster *cluster, const Config *config);

/* Fails on all ranks if it fails on any. With a GPU, the rank then moves to its NUMA node. */
Device *placement_open_device(const Cluster *cluster, const Config *config, int threads,
                              Error *err);
