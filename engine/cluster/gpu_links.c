#include "engine/cluster/gpu_links.h"

#include "base/watchdog.h"

#ifdef HAVE_NCCL

#include <nccl.h>

const bool nccl_is_built = true;

static bool check(ncclResult_t result, Error *err) {
    return result == ncclSuccess || fail(err, "NCCL: %s (%s); NCCL_DEBUG=INFO shows more",
                                         ncclGetErrorString(result), ncclGetLastError(NULL));
}

Nccl *nccl_open(const Cluster *cluster, const Group *group, Error *err) {
    ncclUniqueId id = {0};
    Nccl *nccl = NULL;
    if (!cluster_agree(cluster, group->index != 0 || check(ncclGetUniqueId(&id), err), err))
        return NULL;
    group_broadcast(cluster, group, &id, sizeof id);
    bool ok;
    WAITING(WAIT_NCCL, ok = check(ncclCommInitRank(&nccl, group->size, id, group->index), err));
    if (cluster_agree(cluster, ok, err)) return nccl;
    if (ok) ncclCommAbort(nccl);
    return NULL;
}

void nccl_close(Nccl *nccl) {
    WAITING(WAIT_NCCL, ncclCommDestroy(nccl));
}

bool nccl_start(Nccl *nccl, Collective what, Tensor whole, Tensor mine, void *stream, Error *err) {
    static const ncclDataType_t types[] = {[DTYPE_F32] = ncclFloat,
                                           [DTYPE_BF16] = ncclBfloat16,
                                           [DTYPE_U8] = ncclUint8,
                                           [DTYPE_F64] = ncclDouble};
    ncclDataType_t type = types[whole.dtype];
    size_t all = (size_t)whole.cols, part = (size_t)mine.cols;
    ncclResult_t result;
    Wait outer = watchdog_enter(WAIT_NCCL);
    if (what == COLLECTIVE_SUM)
        result = ncclAllReduce(whole.data, whole.data, all, type, ncclSum, nccl, stream);
    else if (what == COLLECTIVE_GATHER)
        result = ncclAllGather(mine.data, whole.data, part, type, nccl, stream);
    else
        result = ncclReduceScatter(whole.data, mine.data, part, type, ncclSum, nccl, stream);
    watchdog_leave(outer);
    return check(result, err);
}

#else

const bool nccl_is_built = false;

Nccl *nccl_open(const Cluster *cluster, const Group *group, Error *err) {
    (void)cluster, (void)group;
    error_set(err, EXIT_BAD_INPUT,
              "this build has no NCCL, so it cannot use several GPUs: set NCCL_HOME or run make "
              "deps, and then make");
    return NULL;
}

void nccl_close(Nccl *nccl) {
    (void)nccl;
}

bool nccl_start(Nccl *nccl, Collective what, Tensor whole, Tensor mine, void *stream, Error *err) {
    (void)nccl, (void)what, (void)whole, (void)mine, (void)stream;
    return fail(err, "this build has no NCCL");
}

#endif
