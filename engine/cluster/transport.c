#include "engine/cluster/transport.h"

#ifdef HAVE_MPI

#include <mpi.h>

/* MPI counts in ints, and allocates a temporary as large as a reduction. */
static const int64_t piece_bytes = 16 * MIB;

static MPI_Comm host_ranks;

static void abort_job(void) {
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILED);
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

void transport_reduce(void *values, int64_t count, Reduction reduction) {
    (void)values, (void)count, (void)reduction;
}

#endif
