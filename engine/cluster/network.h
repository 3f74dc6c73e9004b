/* Which network joins the ranks, and how fast it is. */
#pragma once

#include "engine/cluster/collectives.h"

/* Times a sum of up to `model_bytes` over all ranks, and prints the transport and its bandwidth.
 * Returns the bytes a second that each rank sends, alike on all ranks, or 0 with nothing to time.
 */
double network_report(const Cluster *cluster, Device *dev, Collectives *collectives,
                      size_t model_bytes);
