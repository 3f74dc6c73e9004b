#pragma once

#include <stddef.h>

/* Bytes that this process can still take: the host's available memory, or less where a cgroup
 * (a Slurm job, a container) sets a limit. */
size_t host_memory_available(void);
