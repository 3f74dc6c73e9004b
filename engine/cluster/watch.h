/* The watchdog: a thread that reads this rank's signs of life (base/watchdog.h) and its peers'
 * heartbeats, and ends the job when one has stalled. It never waits for MPI, a GPU or a file.
 *
 * Rank 0 judges all ranks. A deputy on another host does too, a little later, in case rank 0 is the
 * one that fell. The rest watch those two, later still, so that none outlives the job. */
#pragma once

#include "engine/cluster/cluster.h"
#include "engine/cluster/verdict.h"

/* For the main thread, which is the one watched. A timeout of 0 never expires. */
void watch_start(int rank, int size, double timeout_seconds);
void watch_set_timeout(double seconds);
void watch_stop(void); /* if it was started */

/* For heartbeat.c. Until the first is called, a rank judges by itself alone. */
void watch_join(const Cluster *cluster);
bool watch_is_paired_with(int rank);
Beat watch_own_beat(void);
void watch_hear(int rank, const Beat *beat);
