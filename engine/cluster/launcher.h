/* What started this process, as its environment tells. */
#pragma once

#include "base/error.h"

typedef enum {
    LAUNCHER_NONE,
    LAUNCHER_MPIRUN, /* Open MPI's */
    LAUNCHER_HYDRA,  /* the mpiexec of MPICH and Intel MPI */
    LAUNCHER_SRUN_PMIX,
    LAUNCHER_SRUN, /* with no PMIx */
    LAUNCHER_OTHER_PMI,
    LAUNCHER_TORCH, /* torchrun, and what imitates it */
} Launcher;

typedef struct {
    Launcher launcher;
    int rank, size;
} Launch;

Launch launch_detect(void);

/* Refuses a launch whose copies would each take itself for the whole job, naming the cure. */
bool launch_refuse(Launch launch, Error *err);
