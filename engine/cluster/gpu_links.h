/* The NCCL calls under collectives.c, in the one file that needs NCCL. */
#pragma once

#include "engine/cluster/groups.h"

typedef struct ncclComm Nccl;
typedef enum { COLLECTIVE_SUM, COLLECTIVE_REDUCE_SCATTER, COLLECTIVE_GATHER } Collective;

extern const bool nccl_is_built;

/* All ranks call it together, each for its own group. */
Nccl *nccl_open(const Cluster *cluster, const Group *group, Error *err);
void nccl_close(Nccl *nccl);

/* `mine` is the source of a gather, and the target of a reduce-scatter. */
bool nccl_start(Nccl *nccl, Collective what, Tensor whole, Tensor mine, void *stream, Error *err);
