#pragma once

#include "engine/cluster/cluster.h"
#include "kernels/device.h"

/* Rank 0 prints a line for each kind of host: "Hosts: n1, n2, each with 8 x NVIDIA H100". All ranks
 * call it. */
void hosts_report(const Cluster *cluster, const DeviceInfo *device);
