/* The memory and CPUs next to a GPU. Copies from the other socket's memory run at about half speed.
 */
#pragma once

#include <sched.h>

#include "base/common.h"

typedef struct {
    int node;       /* -1 where the host has no such thing, or does not tell */
    cpu_set_t cpus; /* the node's, of those allowed; perhaps none */
} NumaPlace;

/* `sysfs` is "/sys" outside tests. */
NumaPlace numa_near(const char *sysfs, const char *bus_id, const cpu_set_t *allowed);

/* Moves all of the process's threads, and so those that they start. */
void numa_bind_threads(const cpu_set_t *cpus);
/* What this thread allocates or pins from now on comes from `node`, while that has room. */
void numa_prefer_memory(int node);
