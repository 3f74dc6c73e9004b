#include "engine/cluster/groups.h"

#include "base/alloc.h"
#include "base/floats.h"

enum { VALUES_AT_ONCE = 1 << 18 }; /* small enough to be summed from the cache */

Group group_create(const Cluster *cluster, GroupKind kind, int shard_ranks) {
    assert(cluster->size % shard_ranks == 0);
    int *order = NEW_ARRAY(int, cluster->size), placed = 0, mine = 0;
    for (int node = 0; node < cluster->nodes; node++) {
        for (int rank = 0; rank < cluster->size; rank++) {
            if (cluster->node_of[rank] != node) continue;
            if (rank == cluster->rank) mine = placed;
            order[placed++] = rank;
        }
    }
    int stride = kind == GROUP_REPLICAS ? shard_ranks : 1;
    int size = kind == GROUP_SHARDS ? shard_ranks : cluster->size / stride;
    Group group = {size, mine / stride % size, order};
    for (int i = 0; i < size; i++) order[i] = order[mine + (i - group.index) * stride];
    return group;
}

Tensor group_segment(const Group *group, Tensor whole, int i) {
    int64_t length = ceil_div(whole.cols, group->size), first = min_i64(i * length, whole.cols);
    return tensor_cols(whole, first, min_i64(length, whole.cols - first));
}

static int member_before(const Group *group, int steps) {
    return (group->index + 2 * group->size - steps) % group->size;
}

static Tensor piece_of(Tensor segment, int64_t first) {
    first = min_i64(first, segment.cols);
    return tensor_cols(segment, first, min_i64(segment.cols - first, VALUES_AT_ONCE));
}

static void add_into(Tensor sum, const void *values) {
    for (int64_t i = 0; sum.dtype == DTYPE_F32 && i < sum.cols; i++)
        ((float *)sum.data)[i] += ((const float *)values)[i];
    for (int64_t i = 0; sum.dtype == DTYPE_BF16 && i < sum.cols; i++)
        ((Bf16 *)sum.data)[i] = bf16_from_float(bf16_to_float(((Bf16 *)sum.data)[i]) +
                                                bf16_to_float(((const Bf16 *)values)[i]));
}

/* Each step passes on the segment that the last one received, starting with that of the member
 * `lag` places back. With `terms`, what arrives lands there and is added. */
static void go_round(const Cluster *cluster, const Group *group, Tensor whole, int lag,
                     void *terms) {
    int next = group->ranks[member_before(group, -1)], last = group->ranks[member_before(group, 1)];
    for (int64_t first = 0; first < ceil_div(whole.cols, group->size); first += VALUES_AT_ONCE) {
        for (int step = lag; step < lag + group->size - 1; step++) {
            Tensor out = piece_of(group_segment(group, whole, member_before(group, step)), first);
            Tensor in =
                piece_of(group_segment(group, whole, member_before(group, step + 1)), first);
            cluster_exchange(cluster, next, out.data, tensor_bytes(out), last,
                             terms ? terms : in.data, tensor_bytes(in));
            if (terms) add_into(in, terms);
        }
    }
}

void group_reduce_scatter(const Cluster *cluster, const Group *group, Tensor whole) {
    float *terms = NEW_ARRAY(float, min_i64(whole.cols, VALUES_AT_ONCE));
    go_round(cluster, group, whole, 1, terms);
    free(terms);
}

void group_gather(const Cluster *cluster, const Group *group, Tensor whole) {
    go_round(cluster, group, whole, 0, NULL);
}

void group_broadcast(const Cluster *cluster, const Group *group, void *bytes, size_t length) {
    if (group->index != 0) cluster_exchange(cluster, 0, NULL, 0, group->ranks[0], bytes, length);
    for (int i = 1; group->index == 0 && i < group->size; i++)
        cluster_exchange(cluster, group->ranks[i], bytes, length, 0, NULL, 0);
}
