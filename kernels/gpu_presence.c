#include "kernels/gpu_presence.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/common.h"

/* Users hide GPUs with "", -1 or a word such as "none", and Slurm with "NoDevFiles". */
static bool names_a_gpu(const char *list) {
    return (*list >= '0' && *list <= '9') || !strncmp(list, "GPU-", 4) || !strncmp(list, "MIG-", 4);
}

static GpuPresence granted_by(const char *variable, const char *value) {
    GpuPresence presence = {.found = true};
    snprintf(presence.sign, sizeof presence.sign, "%s=%s", variable, value);
    return presence;
}

static GpuPresence find_device_file(void) {
    GpuPresence presence = {0};
    glob_t files;
    if (glob("/dev/nvidia[0-9]*", 0, NULL, &files) != 0) return presence;
    for (size_t i = 0; i < files.gl_pathc && !presence.found; i++) {
        /* EPERM is a scheduler's control group keeping another job's GPU from this one. */
        presence.found = access(files.gl_pathv[i], R_OK | W_OK) == 0 || errno == EACCES;
        snprintf(presence.sign, sizeof presence.sign, "%s", files.gl_pathv[i]);
    }
    globfree(&files);
    return presence;
}

GpuPresence gpu_presence(void) {
    static const char *const lists[] = {"CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS",
                                        "SLURM_JOB_GPUS"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *list = getenv(lists[i]);
        if (list) return names_a_gpu(list) ? granted_by(lists[i], list) : (GpuPresence){0};
    }
    const char *count = getenv("SLURM_GPUS_ON_NODE");
    if (count && strtol(count, NULL, 10) > 0) return granted_by("SLURM_GPUS_ON_NODE", count);
    return find_device_file();
}
