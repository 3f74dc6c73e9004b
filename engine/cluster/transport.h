/* The few MPI calls under cluster.c, in the one file that needs MPI. */
#pragma once

#include "engine/cluster/cluster.h"

typedef enum { SUM_FLOATS, SUM_DOUBLES, LEAST_INTEGERS } Reduction;

bool transport_start(Cluster *cluster, Error *err); /* fills in the ranks and sizes */
void transport_stop(void);                          /* if it was started */
void transport_broadcast(void *bytes, size_t length, int root);
void transport_gather_local(void *all, const void *mine, size_t length);
void transport_exchange(int to, const void *sent, size_t sent_length, int from, void *received,
                        size_t received_length);
void transport_reduce(void *values, int64_t count, Reduction reduction);
