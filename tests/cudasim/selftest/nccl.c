/* NCCL between processes. Rank r's value i is 1000000 r + i, which a float holds exactly. */
#include <nccl.h>
#include <stdlib.h>

#include "tests/cudasim/selftest/case.h"

/* More than passes between ranks at a time. */
enum { RANKS = 3, SHARE = 70001, ALL = RANKS * SHARE, APART = 1000000 };

static ncclUniqueId id;
static void (*rank_body)(bool planted);
static int rank, gpus = RANKS;
static ncclComm_t comm;
static cudaStream_t stream;
static float *mine, *result, seen[ALL];

static void run_rank(int index, bool planted) {
    rank = index;
    SUCCEEDS(cudaSetDevice(rank % gpus));
    if (ncclCommInitRank(&comm, RANKS, id, rank))
        require(false, ncclGetLastError(NULL), __FILE__, __LINE__);
    stream = new_stream();
    for (int i = 0; i < ALL; i++) seen[i] = (float)(APART * rank + i);
    mine = on_device(seen, sizeof seen);
    result = on_device(NULL, sizeof seen);
    rank_body(planted);
    SUCCEEDS(ncclCommDestroy(comm));
}

static void on_ranks(void (*body)(bool planted), bool planted) {
    rank_body = body;
    SUCCEEDS(ncclGetUniqueId(&id));
    in_processes(RANKS, run_rank, planted);
}

/* SHARE values, from `first` in steps of `step`. */
static void expect(const float *values, int first, int step) {
    download(seen, values, SHARE * sizeof *seen);
    for (int i = 0; i < SHARE; i++) REQUIRE(seen[i] == (float)(first + i * step));
}

static void all_reduce(bool planted) {
    SUCCEEDS(ncclAllReduce(mine, mine, SHARE - (planted && rank == 1), ncclFloat, ncclSum, comm,
                           stream));
    expect(mine, (0 + 1 + 2) * APART, RANKS);
}

static void reduce(bool planted) {
    SUCCEEDS(ncclReduce(mine, rank == 1 || planted ? result : NULL, SHARE, ncclFloat, ncclMax,
                        planted ? rank : 1, comm, stream));
    if (rank == 1) expect(result, 2 * APART, 1);
}

static void reduce_scatter(bool planted) {
    SUCCEEDS(
        ncclReduceScatter(mine, result, planted ? ALL : SHARE, ncclFloat, ncclSum, comm, stream));
    expect(result, (0 + 1 + 2) * APART + RANKS * rank * SHARE, RANKS);
}

static void all_gather(bool planted) {
    const ptrdiff_t own = planted ? 0 : rank;
    SUCCEEDS(ncclAllGather(mine + own * SHARE, mine, SHARE, ncclFloat, comm, stream));
    for (int r = 0; r < RANKS; r++) expect(mine + (ptrdiff_t)r * SHARE, r * (APART + SHARE), 1);
}

static void broadcast(bool planted) {
    SUCCEEDS(ncclBroadcast(mine, result, SHARE, planted && rank ? ncclInt32 : ncclFloat, 2, comm,
                           stream));
    expect(result, 2 * APART, 1);
}

static void same_order(bool planted) {
    const bool swapped = planted && rank == 2;
    if (swapped) broadcast(false);
    SUCCEEDS(ncclAllReduce(mine, result, SHARE, ncclFloat, ncclMin, comm, stream));
    expect(result, 0, 1);
    if (!swapped) broadcast(false);
}

static void nobody_leaves(bool planted) {
    if (planted && rank == 2) exit(0);
    if (ncclAllReduce(mine, mine, 1, ncclFloat, ncclSum, comm, stream))
        require(false, ncclGetLastError(comm), __FILE__, __LINE__);
}

static void waits_for_its_input(bool planted) {
    SUCCEEDS(cudaMemsetAsync(mine, 0, sizeof *mine, planted ? new_stream() : stream));
    SUCCEEDS(ncclAllReduce(mine, mine, 1, ncclFloat, ncclSum, comm, stream));
}

static void starts_with_its_group(bool planted) {
    SUCCEEDS(ncclGroupStart());
    SUCCEEDS(ncclBroadcast(mine, result, SHARE, ncclFloat, 1, comm, stream));
    if (!planted) SUCCEEDS(ncclGroupEnd());
    expect(result, APART, 1);
}

static void ring_in_a_group(bool planted) {
    const int next = (rank + 1) % RANKS, previous = (rank + RANKS - 1) % RANKS;
    if (planted)
        set("CUDASIM_PATIENCE", "1");
    else
        SUCCEEDS(ncclGroupStart());
    for (ptrdiff_t at = 0; at < ALL; at += SHARE)
        SUCCEEDS(ncclSend(mine + at, SHARE, ncclFloat, next, comm, stream));
    for (ptrdiff_t at = 0; at < ALL; at += SHARE)
        SUCCEEDS(ncclRecv(result + at, SHARE, ncclFloat, previous, comm, stream));
    SUCCEEDS(ncclGroupEnd());
    for (int at = 0; at < ALL; at += SHARE) expect(result + at, previous * APART + at, 1);
}

static void message_sizes(bool planted) {
    if (rank == 0) SUCCEEDS(ncclSend(mine, SHARE + planted, ncclFloat, 2, comm, stream));
    if (rank != 2) return;
    SUCCEEDS(ncclRecv(result, SHARE, ncclFloat, 0, comm, stream));
    expect(result, 0, 1);
}

/* Ranks 0 and 2 form a pair, in reverse order. */
static void split(bool planted) {
    ncclComm_t pair = NULL;
    if (planted && rank == 1) all_reduce(false);
    SUCCEEDS(ncclCommSplit(comm, rank == 1 ? NCCL_SPLIT_NOCOLOR : 7, -rank, &pair, NULL));
    REQUIRE((pair == NULL) == (rank == 1));
    if (!pair) return;
    SUCCEEDS(ncclAllGather(mine, result, SHARE, ncclFloat, pair, stream));
    expect(result, 2 * APART, 1);
    expect(result + SHARE, 0, 1);
}

#define ON_RANKS(body)                                                                             \
    static void nccl_##body(bool planted) {                                                        \
        on_ranks(body, planted);                                                                   \
    }
ON_RANKS(all_reduce)
ON_RANKS(reduce)
ON_RANKS(reduce_scatter)
ON_RANKS(all_gather)
ON_RANKS(broadcast)
ON_RANKS(same_order)
ON_RANKS(nobody_leaves)
ON_RANKS(waits_for_its_input)
ON_RANKS(starts_with_its_group)
ON_RANKS(ring_in_a_group)
ON_RANKS(message_sizes)
ON_RANKS(split)

static void nccl_a_gpu_each(bool planted) {
    gpus = RANKS - planted;
    on_ranks(all_reduce, false);
}

static void nccl_without_peers(bool planted) {
    const size_t share = GIB;
    int size, local_size;
    ncclComm_t node;
    set("CUDASIM_FULL_SIZE", "11/16");
    set("CUDASIM_SPLITS", "3/8");
    REQUIRE(HOOK(cudasim_played_rank)(&rank, &size, &local_size));
    REQUIRE(rank == 11 && size == 16 && local_size == 8);
    SUCCEEDS(ncclCommInitRank(&comm, size, id, rank));
    SUCCEEDS(ncclCommSplit(comm, rank / local_size, rank, &node, NULL));
    char *whole = on_device(NULL, 8 * share - planted);
    SUCCEEDS(ncclAllGather(whole + 3 * share, whole, share, ncclUint8, node, NULL));
    SUCCEEDS(ncclSend(whole, share, ncclUint8, 15, comm, NULL));
}

const Case nccl_cases[] = {
    CASE(nccl_all_reduce, "mismatched collective"),
    CASE(nccl_reduce, "mismatched collective"),
    CASE(nccl_reduce_scatter, "out of bounds"),
    CASE(nccl_all_gather, "overlap, but not in place"),
    CASE(nccl_broadcast, "mismatched collective"),
    CASE(nccl_same_order, "mismatched collective"),
    CASE(nccl_nobody_leaves, "rank 2 has left"),
    CASE(nccl_waits_for_its_input, "race between streams"),
    CASE(nccl_starts_with_its_group, "not true: seen[i]"),
    CASE(nccl_ring_in_a_group, "NCCL deadlock"),
    CASE(nccl_message_sizes, "mismatched message"),
    CASE(nccl_split, "mismatched collective"),
    CASE(nccl_a_gpu_each, "ranks 0 and 2 are on the same GPU"),
    CASE(nccl_without_peers, "out of bounds"),
    {0},
};
