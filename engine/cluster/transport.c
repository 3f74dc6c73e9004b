#include "engine/cluster/transport.h"

#include "base/alloc.h"

#ifdef HAVE_MPI

#include <mpi.h>

/* MPI counts in ints, and allocates a temporary as large as a reduction. */
static const int64_t piece_bytes = 16 * MIB;

static MPI_Comm host_ranks;

static void abort_job(void) {
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILED);
}

static void number_hosts(Cluster *cluster) {
    int first = cluster->rank,
        *node_of = xrealloc(cluster->node_of, sizeof(int) * (size_t)cluster->size);
    MPI_Bcast(&first, 1, MPI_INT, 0, host_ranks);
    MPI_Allgather(&first, 1, MPI_INT, node_of, 1, MPI_INT, MPI_COMM_WORLD);
    cluster->nodes = 0;
    for (int rank = 0; rank < cluster->size; rank++)
        node_of[rank] = node_of[rank] == rank ? cluster->nodes++ : node_of[node_of[rank]];
    cluster->node_of = node_of;
}

bool transport_start(Cluster *cluster, Error *err) {
    int provided;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS)
        return fail(err, "MPI did not start");
    fatal_set_hook(abort_job);
    MPI_Comm_rank(MPI_COMM_WORLD, &cluster->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &cluster->size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host_ranks);
    MPI_Comm_rank(host_ranks, &cluster->local_rank);
    MPI_Comm_size(host_ranks, &cluster->local_size);
    number_hosts(cluster);
    return true;
}

void transport_stop(void) {
    int started;
    MPI_Initialized(&started);
    if (!started) return;
    /* The launcher kills all ranks when one exits with an error, so rank 0 must speak first. */
    MPI_Barrier(MPI_COMM_WORLD);
    fatal_set_hook(NULL);
    MPI_Comm_free(&host_ranks);
    MPI_Finalize();
}

void transport_broadcast(void *bytes, size_t length, int root) {
    for (int64_t done = 0; done < (int64_t)length; done += piece_bytes)
        MPI_Bcast((char *)bytes + done, (int)min_i64((int64_t)length - done, piece_bytes), MPI_BYTE,
                  root, MPI_COMM_WORLD);
}

void transport_gather_local(void *all, const void *mine, size_t length) {
    MPI_Allgather(mine, (int)length, MPI_BYTE, all, (int)length, MPI_BYTE, host_ranks);
}

void transport_exchange(int to, const void *sent, size_t sent_length, int from, void *received,
                        size_t received_length) {
    assert(sent_length <= INT32_MAX && received_length <= INT32_MAX);
    MPI_Sendrecv(sent, (int)sent_length, MPI_BYTE, sent_length ? to : MPI_PROC_NULL, 0, received,
                 (int)received_length, MPI_BYTE, received_length ? from : MPI_PROC_NULL, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void transport_reduce(void *values, int64_t count, Reduction reduction) {
    MPI_Datatype types[] = {
        [SUM_FLOATS] = MPI_FLOAT, [SUM_DOUBLES] = MPI_DOUBLE, [LEAST_INTEGERS] = MPI_INT64_T};
    int size;
    MPI_Type_size(types[reduction], &size);
    for (int64_t done = 0, piece = piece_bytes / size; done < count; done += piece)
        MPI_Allreduce(MPI_IN_PLACE, (char *)values + done * size, (int)min_i64(count - done, piece),
                      types[reduction], reduction == LEAST_INTEGERS ? MPI_MIN : MPI_SUM,
                      MPI_COMM_WORLD);
}

#else /* Without MPI no job has a second rank, so nothing is ever sent. */

bool transport_start(Cluster *cluster, Error *err) {
    (void)cluster;
    return refuse(err, "this build has no MPI, so it cannot run on several ranks: install OpenMPI "
                       "(make deps) and run make again");
}

void transport_stop(void) {}

void transport_broadcast(void *bytes, size_t length, int root) {
    (void)bytes, (void)length, (void)root;
}

void transport_gather_local(void *all, const void *mine, size_t length) {
    (void)all, (void)mine, (void)length;
}

void transport_exchange(int to, const void *sent, size_t sent_length, int from, void *received,
                        size_t received_length) {
    (void)to, (void)sent, (void)sent_length, (void)from, (void)received, (void)received_length;
}

void transport_reduce(void *values, int64_t count, Reduction reduction) {
    (void)values, (void)count, (void)reduction;
}

#endif
