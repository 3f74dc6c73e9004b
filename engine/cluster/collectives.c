#include "engine/cluster/collectives.h"

#include "base/alloc.h"

#ifdef HAVE_NCCL
#include <nccl.h>
#endif

struct Collectives {
    const Cluster *cluster;
    Device *dev;
    Event *computed, *summed;
    struct ncclComm *nccl; /* NULL on the CPU */
};

#ifdef HAVE_NCCL

static bool nccl_check(ncclResult_t result, Error *err) {
    return result == ncclSuccess || fail(err, "NCCL: %s (%s); NCCL_DEBUG=INFO shows more",
                                         ncclGetErrorString(result), ncclGetLastError(NULL));
}

static bool nccl_open(Collectives *c, Error *err) {
    const Cluster *cluster = c->cluster;
    ncclUniqueId id = {0};
    if (!cluster_agree(cluster, cluster->rank != 0 || nccl_check(ncclGetUniqueId(&id), err), err))
        return false;
    cluster_broadcast(cluster, &id, sizeof id);
    bool ok = nccl_check(ncclCommInitRank(&c->nccl, cluster->size, id, cluster->rank), err);
    return cluster_agree(cluster, ok, err);
}

static void nccl_sum(Collectives *c, Tensor values) {
    Error err;
    if (!nccl_check(ncclAllReduce(values.data, values.data, (size_t)tensor_count(values), ncclFloat,
                                  ncclSum, c->nccl, device_native_stream(c->dev, STREAM_COMM)),
                    &err))
        fatal("rank %d on %s: %s", c->cluster->rank, c->cluster->host, err.message);
}

static void nccl_close(Collectives *c) {
    ncclCommDestroy(c->nccl);
}

#else

static bool nccl_open(Collectives *c, Error *err) {
    (void)c;
    return refuse(err, "this build has no NCCL, so it cannot use several GPUs: set NCCL_HOME or "
                       "run make deps, and then make");
}

static void nccl_sum(Collectives *c, Tensor values) {
    (void)c, (void)values;
}

static void nccl_close(Collectives *c) {
    (void)c;
}

#endif

Collectives *collectives_open(const Cluster *cluster, Device *dev, Error *err) {
    Collectives *c = NEW(Collectives);
    *c = (Collectives){cluster, dev, event_create(dev), event_create(dev), NULL};
    if (device_info(dev)->kind != DEVICE_CUDA || nccl_open(c, err)) return c;
    collectives_close(c);
    return NULL;
}

void collectives_close(Collectives *c) {
    if (!c) return;
    device_sync(c->dev);
    if (c->nccl) nccl_close(c);
    event_free(c->dev, c->computed);
    event_free(c->dev, c->summed);
    free(c);
}

void collectives_start_sum(Collectives *c, Tensor values) {
    assert(values.dtype == DTYPE_F32 && tensor_is_dense(values));
    event_record(c->dev, c->computed, STREAM_COMPUTE);
    event_await(c->dev, c->computed, STREAM_COMM);
    if (c->nccl)
        nccl_sum(c, values);
    else
        cluster_sum_floats(c->cluster, values.data, tensor_count(values));
}

void collectives_finish(Collectives *c) {
    event_record(c->dev, c->summed, STREAM_COMM);
    event_await(c->dev, c->summed, STREAM_COMPUTE);
}
