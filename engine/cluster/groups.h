/* Sets of ranks that share a copy of the state or mirror one, and the CPU's collectives among them.
 * These pass segments round a ring, so each rank sends the least possible and sums have one order.
 */
#pragma once

#include "base/tensor.h"
#include "engine/cluster/cluster.h"

typedef enum {
    GROUP_SHARDS,   /* each holds a different part */
    GROUP_REPLICAS, /* each holds the same part */
    GROUP_ALL,
    GROUP_COUNT,
} GroupKind;

typedef struct {
    int size, index; /* this rank's place */
    int *ranks;      /* owned */
} Group;

/* Ranks are ordered by host and cut into runs of `shard_ranks`. Rank 0 leads all its groups. */
Group group_create(const Cluster *cluster, GroupKind kind, int shard_ranks);

/* Member i's segment of a flat tensor. */
Tensor group_segment(const Group *group, Tensor whole, int i);
/* Leaves the sum in each member's own segment. F32 or BF16. */
void group_reduce_scatter(const Cluster *cluster, const Group *group, Tensor whole);
void group_gather(const Cluster *cluster, const Group *group, Tensor whole);
void group_broadcast(const Cluster *cluster, const Group *group, void *bytes, size_t length);
