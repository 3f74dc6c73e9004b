#include "engine/cluster/cluster.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "engine/cluster/transport.h"

/* How many ranks the launcher says that it started, or 0 without one. */
static long launched_ranks(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                            "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value) return strtol(value, NULL, 10);
    }
    return 0;
}

/* Only the simulator's CUDA library has this function. */
static bool take_played_rank(Cluster *cluster) {
    typedef bool PlayedRank(int *rank, int *size, int *local_size);
    PlayedRank *ask = (PlayedRank *)dlsym(RTLD_DEFAULT, "cudasim_played_rank");
    if (!ask || !ask(&cluster->rank, &cluster->size, &cluster->local_size)) return false;
    cluster->played = cluster->launched = true;
    cluster->local_rank = cluster->rank % cluster->local_size;
    cluster->nodes = (int)ceil_div(cluster->size, cluster->local_size);
    cluster->node_of = xrealloc(cluster->node_of, sizeof(int) * (size_t)cluster->size);
    for (int rank = 0; rank < cluster->size; rank++)
        cluster->node_of[rank] = rank / cluster->local_size;
    return true;
}

static bool has_peers(const Cluster *cluster) {
    return cluster->size > 1 && !cluster->played;
}

bool cluster_join(Cluster *cluster, Error *err) {
    long expected = launched_ranks();
    *cluster = (Cluster){.size = 1, .local_size = 1, .nodes = 1, .launched = expected > 0};
    cluster->node_of = NEW(int);
    gethostname(cluster->host, sizeof cluster->host - 1);
    if (take_played_rank(cluster) || expected <= 1) return true;
    if (!transport_start(cluster, err)) return false;
    return cluster->size == expected ||
           refuse(err,
                  "the launcher started %ld copies, but MPI joined only %d: use the mpirun of the "
                  "MPI that finetune was built with, or srun --mpi=pmix",
                  expected, cluster->size);
}

void cluster_leave(const Cluster *cluster) {
    if (cluster->launched) transport_stop();
    free(cluster->node_of);
}

bool cluster_agree(const Cluster *cluster, bool ok, Error *err) {
    if (!has_peers(cluster)) return ok;
    double failures = !ok;
    cluster_sum_doubles(cluster, &failures, 1);
    if (failures == 0) return true;
    int first = (int)cluster_least(cluster, ok ? cluster->size : cluster->rank);
    if (cluster->rank == first && first != 0)
        error_prepend(err, "rank %d on %s", cluster->rank, cluster->host);
    transport_broadcast(err, sizeof *err, first);
    return false;
}

void cluster_broadcast(const Cluster *cluster, void *bytes, size_t length) {
    if (has_peers(cluster)) transport_broadcast(bytes, length, 0);
}

void cluster_broadcast_text(const Cluster *cluster, Buffer *text) {
    if (!has_peers(cluster)) return;
    size_t length = text->length;
    cluster_broadcast(cluster, &length, sizeof length);
    char *bytes = cluster->rank == 0 ? text->data : xmalloc(length);
    cluster_broadcast(cluster, bytes, length);
    if (cluster->rank == 0) return;
    buffer_truncate(text, 0);
    buffer_append(text, bytes, length);
    free(bytes);
}

void cluster_gather_local(const Cluster *cluster, void *all, const void *mine, size_t length) {
    if (has_peers(cluster))
        transport_gather_local(all, mine, length);
    else
        for (int i = 0; i < cluster->local_size; i++)
            memcpy((char *)all + i * length, mine, length);
}

void cluster_exchange(const Cluster *cluster, int to, const void *sent, size_t sent_length,
                      int from, void *received, size_t received_length) {
    assert(cluster->size > 1);
    if (has_peers(cluster))
        transport_exchange(to, sent, sent_length, from, received, received_length);
}

void cluster_sum_floats(const Cluster *cluster, float *values, int64_t count) {
    if (has_peers(cluster)) transport_reduce(values, count, SUM_FLOATS);
    for (int64_t i = 0; cluster->played && i < count; i++) values[i] *= cluster->size;
}

void cluster_sum_doubles(const Cluster *cluster, double *values, int count) {
    if (has_peers(cluster)) transport_reduce(values, count, SUM_DOUBLES);
    for (int64_t i = 0; cluster->played && i < count; i++) values[i] *= cluster->size;
}

int64_t cluster_least(const Cluster *cluster, int64_t value) {
    if (has_peers(cluster)) transport_reduce(&value, 1, LEAST_INTEGERS);
    return value;
}

bool cluster_check_same(const Cluster *cluster, uint64_t fingerprint, const char *what,
                        Error *err) {
    uint64_t first = fingerprint;
    cluster_broadcast(cluster, &first, sizeof first);
    bool same = first == fingerprint ||
                refuse(err, "%s is not the same as rank 0's: give every host the same copy", what);
    return cluster_agree(cluster, same, err);
}
