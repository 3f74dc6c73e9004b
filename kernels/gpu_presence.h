/* Whether this process was meant to have a GPU, judged without CUDA. It tells a machine with no
 * GPU, where the CPU is the right device, from a paid GPU that would be left idle. */
#pragma once

#include <stdbool.h>

typedef struct {
    bool found;
    char sign[160]; /* "SLURM_JOB_GPUS=0,1", "/dev/nvidia0" */
} GpuPresence;

GpuPresence gpu_presence(void);
