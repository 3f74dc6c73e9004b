#include "engine/cluster/launcher.h"

#include <stdlib.h>

#include "base/environment.h"

enum { MOST_RANKS = 1 << 20 };

typedef struct {
    Launcher launcher;
    const char *mark, *rank, *size; /* variables; the mark tells this launcher from the next */
} Signature;

/* A launcher inherits the variables of the one around it, so the innermost come first. */
static const Signature signatures[] = {
    {LAUNCHER_TORCH, "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"},
    {LAUNCHER_MPIRUN, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {LAUNCHER_HYDRA, "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE"},
    {LAUNCHER_SRUN_PMIX, "PMIX_RANK", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    {LAUNCHER_SRUN, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    {LAUNCHER_OTHER_PMI, "PMI_SIZE", "PMI_RANK", "PMI_SIZE"},
    {LAUNCHER_TORCH, "RANK", "RANK", "WORLD_SIZE"},
};

static int number_in(const char *variable) {
    const char *text = ENV_FIRST(variable);
    long number = text ? strtol(text, NULL, 10) : 0;
    return number > 0 && number <= MOST_RANKS ? (int)number : 0;
}

Launch launch_detect(void) {
    Launch found = {LAUNCHER_NONE, .size = 1};
    for (const Signature *s = signatures; s < signatures + COUNT_OF(signatures); s++) {
        int size = number_in(s->size);
        if (!ENV_FIRST(s->mark) || !size || (s->launcher == LAUNCHER_TORCH && size == 1)) continue;
        /* A shell from `srun --pty` is one task, whatever the step was granted. */
        if (s->launcher == LAUNCHER_SRUN && ENV_FIRST("SLURM_PTY_PORT")) continue;
        /* One copy from each of several launchers is still several copies. */
        if (found.size == 1) found = (Launch){s->launcher, number_in(s->rank) % size, size};
        if (found.launcher == LAUNCHER_MPIRUN || found.launcher == LAUNCHER_HYDRA) break;
    }
    return found;
}

bool launch_refuse(Launch launch, Error *err) {
    static const char use_own[] = "use the mpirun of the MPI that finetune was built with";
    static const struct {
        const char *name, *cure;
    } launchers[] = {
        [LAUNCHER_MPIRUN] = {"Open MPI's mpirun", use_own},
        [LAUNCHER_HYDRA] = {"the mpiexec of MPICH or Intel MPI", use_own},
        [LAUNCHER_SRUN_PMIX] = {"srun", "use mpirun in place of srun"},
        [LAUNCHER_SRUN] = {"srun", "pass it --mpi=pmix, or use mpirun if `srun --mpi=list` has no "
                                   "pmix; for a single process, pass it --ntasks 1"},
        [LAUNCHER_OTHER_PMI] = {"a PMI launcher", use_own},
        [LAUNCHER_TORCH] = {"torchrun, or another launcher that set RANK and WORLD_SIZE,",
                            "use `mpirun -np N finetune`, or `finetune --num_gpus N` on one host"},
    };
    return refuse(err,
                  "%s started %d copies that cannot join into one job, and each would overwrite "
                  "the others' work: %s",
                  launchers[launch.launcher].name, launch.size, launchers[launch.launcher].cure);
}
