/* A step is thousands of short loops, so a waiting thread spins briefly before it sleeps. The
 * owner waits for tasks, not for workers: one that the kernel has not scheduled delays nobody. */
#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/error.h"

enum { SPINS_BEFORE_SLEEP = 4000 };

typedef struct {
    ThreadPool *pool;
    pthread_t handle;
    int index;
} Worker;

struct ThreadPool {
    int size;
    Worker *workers;
    PoolTask *task;
    void *context;
    int64_t first; /* ticket of this loop's task 0 */
    /* Tickets only grow, so a worker that wakes late cannot claim a task of a finished loop. */
    _Atomic int64_t issued, claimed, finished;
    atomic_bool closing;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
};

static int cgroup_cpu_limit(void) {
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    char line[64] = "";
    if (!file) return 0;
    if (!fgets(line, sizeof line, file)) line[0] = '\0';
    fclose(file);
    char *rest;
    long quota = strtol(line, &rest, 10), period = strtol(rest, NULL, 10);
    return quota > 0 && period > 0 ? (int)ceil_div(quota, period) : 0;
}

int threads_allowed(void) {
    cpu_set_t allowed;
    int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    int limit = cgroup_cpu_limit();
    return limit && limit < count ? limit : count;
}

static bool has_work(ThreadPool *pool) {
    return pool->claimed < pool->issued || pool->closing;
}

static bool is_finished(ThreadPool *pool) {
    return pool->finished == pool->issued;
}

static void wait_until(ThreadPool *pool, bool (*ready)(ThreadPool *)) {
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
        if (ready(pool)) return;
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (!ready(pool)) pthread_cond_wait(&pool->changed, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void wake_sleepers(ThreadPool *pool) {
    if (!pool->sleepers) return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

static void claim_tasks(ThreadPool *pool, int thread) {
    for (int64_t ticket = pool->claimed; ticket < pool->issued;) {
        if (!atomic_compare_exchange_weak(&pool->claimed, &ticket, ticket + 1)) continue;
        pool->task(pool->context, ticket - pool->first, thread);
        if (++pool->finished == pool->issued && thread != 0) wake_sleepers(pool);
        ticket = pool->claimed;
    }
}

static void *worker_main(void *argument) {
    Worker *worker = argument;
    while (!worker->pool->closing) {
        claim_tasks(worker->pool, worker->index);
        wait_until(worker->pool, has_work);
    }
    return NULL;
}

ThreadPool *pool_create(int threads) {
    assert(threads >= 1);
    ThreadPool *pool = NEW(ThreadPool);
    pool->size = threads;
    pool->workers = NEW_ARRAY(Worker, threads);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    for (int i = 1; i < threads; i++) {
        pool->workers[i] = (Worker){.pool = pool, .index = i};
        if (pthread_create(&pool->workers[i].handle, NULL, worker_main, &pool->workers[i]) != 0)
            fatal("cannot start thread %d of %d: set num_threads lower", i + 1, threads);
    }
    return pool;
}

int pool_size(const ThreadPool *pool) {
    return pool->size;
}

void pool_run(ThreadPool *pool, int64_t tasks, PoolTask *task, void *context) {
    if (tasks <= 1 || pool->size == 1) {
        for (int64_t i = 0; i < tasks; i++) task(context, i, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->first = pool->issued;
    pool->issued += tasks;
    wake_sleepers(pool);
    claim_tasks(pool, 0);
    wait_until(pool, is_finished);
}

void pool_free(ThreadPool *pool) {
    if (!pool) return;
    pool->closing = true;
    wake_sleepers(pool);
    for (int i = 1; i < pool->size; i++) pthread_join(pool->workers[i].handle, NULL);
    pthread_mutex_destroy(&pool->lock);
    pthread_cond_destroy(&pool->changed);
    free(pool->workers);
    free(pool);
}
