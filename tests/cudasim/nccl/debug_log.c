#include "tests/cudasim/nccl/debug_log.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/cudasim/gpu/machine.h"

static bool level_is(const char *level) {
    const char *set = sim_text_setting("NCCL_DEBUG");
    return set && strcasecmp(set, level) == 0;
}

void debug_log_start_up(void) {
    static FILE *log;
    const bool informs = level_is("INFO") || level_is("TRACE");
    if (!informs && !level_is("WARN")) return;
    const char *path = sim_text_setting("NCCL_DEBUG_FILE");
    const char *subsystems = sim_text_setting("NCCL_DEBUG_SUBSYS");
    const char *network = sim_text_setting("CUDASIM_NETWORK");
    if (!log && path) log = fopen(path, "we");
    if (!log) log = stdout;

    if (network && strcmp(network, "Socket") == 0)
        fprintf(log, "\nsim:%d [0] ibvwrap.cc:1 NCCL WARN no InfiniBand device opens\n", getpid());
    if (informs && (!subsystems || strcasestr(subsystems, "INIT") || strcasestr(subsystems, "ALL")))
        fprintf(log, "sim:%d [0] NCCL INFO Using network %s\n", getpid(), network ? network : "IB");
    fflush(log);
}
