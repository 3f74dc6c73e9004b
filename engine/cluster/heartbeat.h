/* Carries heartbeats between the watchdogs of all ranks, on a thread and a communicator of its own.
 * All ranks make both calls, while MPI and the watchdog are running. */
#pragma once

#include "engine/cluster/cluster.h"

/* False if this MPI takes calls from only one thread. */
bool heartbeat_start(const Cluster *cluster);
void heartbeat_stop(void); /* if it was started; waits for the other ranks */
