/* The CPU device as its kernels see it: threads, and scratch memory that is taken once. */
#pragma once

#include "base/threads.h"
#include "kernels/backend.h"

enum { CPU_SCRATCH_BYTES = 4 << 20, CACHE_LINE = 64 };

typedef struct {
    Device device;
    Kernels kernels;
    ThreadPool *pool;
    int threads;
    int64_t l2_bytes; /* of one core */
    Arena memory;
    Tensor scratch; /* a row of CPU_SCRATCH_BYTES for each thread */
    Tensor shared;  /* one more, for partial sums that outlive their tasks */
} Cpu;

static inline Cpu *cpu_of(Device *dev) {
    return (Cpu *)dev;
}

/* `scratch` belongs to the thread until the task returns, and starts on a cache line. */
typedef void CpuTask(const void *job, int64_t task, void *scratch);

/* Runs the tasks on all threads, with denormals taken as zero for as long as a task lasts. */
void cpu_run(Cpu *cpu, int64_t tasks, CpuTask *task, const void *job);

typedef struct {
    int64_t first, end;
} Range;

static inline int64_t range_size(Range range) {
    return range.end - range.first;
}

/* One of `parts` nearly equal pieces of 0..count, cut at multiples of `unit`. */
static inline Range range_part(int64_t count, int64_t unit, int64_t parts, int64_t part) {
    int64_t units = ceil_div(count, unit);
    return (Range){units * part / parts * unit, min_i64(units * (part + 1) / parts * unit, count)};
}

/* Loops over `count` items of `size` elements each, in pieces that are worth a task. */
typedef void CpuLoop(const void *job, Range items);
void cpu_for(Cpu *cpu, int64_t count, int64_t size, CpuLoop *loop, const void *job);

/* Likewise, for a loop that adds to `width` floats. The pieces depend on the sizes alone, and their
 * sums are added to `totals` in order. */
typedef void CpuSumLoop(const void *job, Range items, float *sums);
void cpu_sum(Cpu *cpu, float *totals, int64_t width, int64_t count, int64_t size, CpuSumLoop *loop,
             const void *job);
