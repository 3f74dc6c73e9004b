/* A pool of threads for loops. One thread owns a pool and takes part in its work. */
#pragma once

#include "base/common.h"

typedef struct ThreadPool ThreadPool;

/* `thread` is below pool_size and indexes per-thread scratch. Tasks are claimed in order by
 * whichever thread is free, so a result must not depend on `thread`. */
typedef void PoolTask(void *context, int64_t task, int thread);

int threads_allowed(void); /* the CPUs in this process's affinity mask, capped by its cgroup */

ThreadPool *pool_create(int threads);
int pool_size(const ThreadPool *pool);
void pool_run(ThreadPool *pool, int64_t tasks, PoolTask *task, void *context);
void pool_free(ThreadPool *pool);
