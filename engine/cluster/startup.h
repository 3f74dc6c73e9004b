/* From N processes to one job: they join, compare their programs, take rank 0's config file and
 * NCCL variables, and start to watch each other. */
#pragma once

#include "engine/cluster/cluster.h"
#include "engine/config/config.h"

/* `args` are config_parse's. Fails on all ranks if it fails on any. Either way, the config is to be
 * freed and startup_undo called. */
bool startup_join(Cluster *cluster, Config *config, const char *version, int count,
                  char *const *args, Error *err);
void startup_undo(const Cluster *cluster);
