/* NCCL. A collective is an operation on its stream like any other. It runs when it is called, or
 * when its group ends, after the ranks have compared what each of them asked for. */
#include <math.h>
#include <nccl.h>
#include <stdio.h>

#include "base/floats.h"
#include "tests/cudasim/api/exchange.h"
#include "tests/cudasim/api/runtime.h"

enum { COLLECTIVE_NS = 15000, LINK_BYTES_PER_NS = 20, MESSAGE_BYTES = 160 };

typedef struct ncclComm {
    Exchange exchange;
    int device;
    _Atomic ncclResult_t failure;
} Communicator;

typedef enum { ALL_REDUCE, REDUCE, REDUCE_SCATTER, ALL_GATHER, BROADCAST } Pattern;

static const char *const pattern_names[] = {"ncclAllReduce", "ncclReduce", "ncclReduceScatter",
                                            "ncclAllGather", "ncclBroadcast"};

typedef struct {
    Pattern pattern;
    const void *from;
    void *to;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t reduction;
    int root;
    Communicator *comm;
    cudaStream_t stream;
} Collective;

static _Thread_local VECTOR(Collective) grouped;
static _Thread_local int group_depth;
static char last_error[MESSAGE_BYTES];

static size_t size_of(ncclDataType_t type) {
    switch (type) {
    case ncclInt8:
    case ncclUint8: return 1;
    case ncclFloat16:
    case ncclBfloat16: return 2;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32: return 4;
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64: return 8;
    default: sim_fault("NCCL type %d is not simulated", type);
    }
}

#define COMBINED(a, b)                                                                             \
    (reduction == ncclSum ? (a) + (b) : ((a) < (b)) == (reduction == ncclMin) ? (a) : (b))
#define COMBINE_ALL(Element)                                                                       \
    for (size_t i = 0; i < bytes / sizeof(Element); i++)                                           \
    ((Element *)total)[i] = COMBINED(((Element *)total)[i], ((const Element *)part)[i])

static void combine_bf16(Bf16 *total, const Bf16 *part, size_t count, ncclRedOp_t reduction) {
    for (size_t i = 0; i < count; i++)
        total[i] = bf16_from_float(COMBINED(bf16_to_float(total[i]), bf16_to_float(part[i])));
}

static void combine(void *total, const void *part, size_t bytes, ncclDataType_t type,
                    ncclRedOp_t reduction) {
    switch (type) {
    case ncclUint8: COMBINE_ALL(uint8_t); break;
    case ncclInt8: COMBINE_ALL(int8_t); break;
    case ncclInt32: COMBINE_ALL(int32_t); break;
    case ncclUint32: COMBINE_ALL(uint32_t); break;
    case ncclInt64: COMBINE_ALL(int64_t); break;
    case ncclUint64: COMBINE_ALL(uint64_t); break;
    case ncclFloat32: COMBINE_ALL(float); break;
    case ncclFloat64: COMBINE_ALL(double); break;
    case ncclBfloat16: combine_bf16(total, part, bytes / sizeof(Bf16), reduction); break;
    default: sim_fault("reducing NCCL type %d is not simulated", type);
    }
}

static bool check_agreement(const Collective *c) {
    Exchange *exchange = &c->comm->exchange;
    char mine[MESSAGE_BYTES];
    snprintf(mine, sizeof mine, "%s of %zu values (type %d, reduction %d, root %d)",
             pattern_names[c->pattern], c->count, c->type, c->reduction, c->root);
    if (!exchange_round(exchange, mine, strlen(mine) + 1)) return false;
    for (int rank = 0; rank < exchange->size; rank++)
        if (strcmp(mine, exchange_posted(exchange, rank)) != 0)
            sim_fault("mismatched collective: rank %d calls %s, and rank %d calls %s",
                      exchange->rank, mine, rank, (const char *)exchange_posted(exchange, rank));
    return true;
}

/* Takes this rank's result from one round's slots. Sums go in the order of the ranks. */
static void collect(const Collective *c, uint8_t *to, size_t bytes) {
    const Exchange *exchange = &c->comm->exchange;
    memcpy(to, exchange_posted(exchange, c->pattern == BROADCAST ? c->root : 0), bytes);
    for (int rank = 1; c->pattern != BROADCAST && rank < exchange->size; rank++) {
        const void *part = exchange_posted(exchange, rank);
        if (c->pattern == ALL_GATHER)
            memcpy(to + (size_t)rank * c->count * size_of(c->type), part, bytes);
        else
            combine(to, part, bytes, c->type, c->reduction);
    }
}

/* `from` or `to` is NULL on a rank that only receives or only sends. */
static bool pass_around(const Collective *c, const uint8_t *from, uint8_t *to, size_t bytes) {
    for (size_t at = 0; at < bytes; at += SLOT_BYTES) {
        const size_t piece = (size_t)min_i64(SLOT_BYTES, (int64_t)(bytes - at));
        if (!exchange_round(&c->comm->exchange, from ? from + at : NULL, from ? piece : 0))
            return false;
        if (to) collect(c, to + at, piece);
    }
    return true;
}

/* Buffers may overlap only in the way that NCCL calls in place. */
static void check_overlap(const Collective *c, size_t sent, size_t received, size_t share) {
    const uint8_t *from = c->from, *to = c->to;
    const size_t own = (size_t)c->comm->exchange.rank * share;
    const bool in_place = c->pattern == ALL_GATHER       ? from == to + own
                          : c->pattern == REDUCE_SCATTER ? to == from + own
                                                         : from == to;
    if (sent && received && !in_place && from < to + received && to < from + sent)
        sim_fault("the buffers overlap, but not in place");
}

static bool move_data(const Collective *c) {
    const size_t ranks = (size_t)c->comm->exchange.size, rank = (size_t)c->comm->exchange.rank;
    const size_t share = c->count * size_of(c->type);
    const size_t pieces = c->pattern == REDUCE_SCATTER ? ranks : 1;
    const bool is_root = (int)rank == c->root;
    const size_t sent = c->pattern == BROADCAST && !is_root ? 0 : pieces * share;
    const size_t received = c->pattern == ALL_GATHER           ? ranks * share
                            : c->pattern == REDUCE && !is_root ? 0
                                                               : share;
    check_overlap(c, sent, received, share);
    const uint8_t *from = sent ? memory_range(c->from, sent, ACCESS_READ) : NULL;
    uint8_t *to = received ? memory_range(c->to, received, ACCESS_WRITE) : NULL;
    for (size_t piece = 0; piece < pieces; piece++)
        if (!pass_around(c, from ? from + piece * share : NULL,
                         pieces == 1 || piece == rank ? to : NULL, share))
            return false;
    return true;
}

static ncclResult_t lose_peer(Communicator *comm) {
    snprintf(last_error, sizeof last_error, "rank %d has left", comm->exchange.lost_rank);
    return comm->failure = ncclRemoteError;
}

static ncclResult_t run(const Collective *c) {
    LOCKED;
    if (c->comm->failure != ncclSuccess) return c->comm->failure;
    Stream *stream = runtime_stream(c->stream);
    operation_begin(stream, pattern_names[c->pattern]);
    if (stream->device != c->comm->device) sim_fault("the stream is of another device");
    const bool done = check_agreement(c) && move_data(c);
    operation_end(COLLECTIVE_NS + (double)(c->count * size_of(c->type)) / LINK_BYTES_PER_NS);
    return done ? ncclSuccess : lose_peer(c->comm);
}

static ncclResult_t submit(Collective c) {
    if (!c.comm || c.root < 0 || c.root >= c.comm->exchange.size) return ncclInvalidArgument;
    if (c.reduction != ncclSum && c.reduction != ncclMin && c.reduction != ncclMax)
        sim_fault("NCCL reduction %d is not simulated", c.reduction);
    if (c.count == 0) return ncclSuccess;
    if (group_depth == 0) return run(&c);
    vector_push(&grouped, c);
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
    return submit((Collective){ALL_REDUCE, from, to, count, type, reduction, 0, comm, stream});
}

ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                        ncclRedOp_t reduction, int root, ncclComm_t comm, cudaStream_t stream) {
    return submit((Collective){REDUCE, from, to, count, type, reduction, root, comm, stream});
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
    return submit((Collective){REDUCE_SCATTER, from, to, count, type, reduction, 0, comm, stream});
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
    return submit((Collective){ALL_GATHER, from, to, count, type, ncclSum, 0, comm, stream});
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
    return submit((Collective){BROADCAST, from, to, count, type, ncclSum, root, comm, stream});
}

/* nccl.h leaves these two without prototypes. */
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

ncclResult_t ncclGroupStart(void) {
    group_depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    if (group_depth == 0) return ncclInvalidUsage;
    if (--group_depth > 0) return ncclSuccess;
    ncclResult_t result = ncclSuccess;
    for (size_t i = 0; i < grouped.count && result == ncclSuccess; i++)
        result = run(&grouped.items[i]);
    grouped.count = 0;
    return result;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    *id = (ncclUniqueId){0};
    exchange_new_name(id->internal);
    return ncclSuccess;
}

static ncclResult_t check_distinct_gpus(Communicator *comm) {
    uint8_t uuid[16];
    machine_uuid(machine_physical_gpu(comm->device), uuid);
    if (!exchange_round(&comm->exchange, uuid, sizeof uuid)) return lose_peer(comm);
    for (int a = 0; a < comm->exchange.size; a++)
        for (int b = 0; b < a; b++)
            if (memcmp(exchange_posted(&comm->exchange, a), exchange_posted(&comm->exchange, b),
                       sizeof uuid) == 0) {
                snprintf(last_error, sizeof last_error, "ranks %d and %d are on the same GPU", b,
                         a);
                return ncclInvalidUsage;
            }
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *result, int size, ncclUniqueId id, int rank) {
    if (runtime_status() != cudaSuccess) return ncclUnhandledCudaError;
    if (rank < 0 || rank >= size || id.internal[0] != '/' || id.internal[EXCHANGE_NAME_BYTES])
        return ncclInvalidArgument;
    Communicator *comm = NEW(Communicator);
    comm->device = runtime_device();
    const ncclResult_t status = exchange_join(&comm->exchange, id.internal, rank, size)
                                    ? check_distinct_gpus(comm)
                                    : lose_peer(comm);
    if (status != ncclSuccess) ncclCommDestroy(comm);
    *result = status == ncclSuccess ? comm : NULL;
    return status;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    return comm->failure;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    LOCKED;
    if (comm) exchange_leave(&comm->exchange);
    free(comm);
    return ncclSuccess;
}

/* A collective that is waiting holds the lock; the flag makes it give up. */
ncclResult_t ncclCommAbort(ncclComm_t comm) {
    if (comm) comm->exchange.aborted = true;
    return ncclCommDestroy(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error) {
    *error = comm->failure;
    return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count) {
    *count = comm->exchange.size;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) {
    *rank = comm->exchange.rank;
    return ncclSuccess;
}

ncclResult_t ncclGetVersion(int *version) {
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    return last_error;
}

const char *ncclGetErrorString(ncclResult_t result) {
    switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error";
    case ncclInvalidArgument: return "invalid argument";
    case ncclInvalidUsage: return "invalid usage";
    case ncclRemoteError: return "remote process exited or there was a network error";
    default: return "internal error";
    }
}
