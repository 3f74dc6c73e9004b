/* Spreads a kernel's work over the device's threads. */
#include <string.h>

#include "kernels/cpu/cpu.h"

enum {
    MIN_TASK_ELEMENTS = 8192, /* a few microseconds, well above the cost of claiming a task */
    TASKS_PER_THREAD = 8,
    MAX_PARTIAL_SUMS = 128,
    SUM_COLUMNS_PER_TASK = 256,
};

/* An operation on a denormal can take a hundred cycles, and small probabilities and their gradients
 * are full of them. */
#if defined(__x86_64__)
#include <xmmintrin.h>

enum { FLUSH_DENORMALS = 0x8040 }; /* MXCSR: flush to zero, denormals are zero */

static uint64_t float_mode(void) {
    return _mm_getcsr();
}

static void set_float_mode(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}
#else /* Arm's cores take denormals at full speed. */
enum { FLUSH_DENORMALS = 0 };

static uint64_t float_mode(void) {
    return 0;
}

static void set_float_mode(uint64_t mode) {
    (void)mode;
}
#endif

typedef struct {
    Cpu *cpu;
    CpuTask *task;
    const void *job;
} Run;

static void run_task(void *context, int64_t task, int thread) {
    const Run *run = context;
    uint64_t mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    run->task(run->job, task, tensor_at(run->cpu->scratch, thread, 0));
    set_float_mode(mode);
}

void cpu_run(Cpu *cpu, int64_t tasks, CpuTask *task, const void *job) {
    pool_run(cpu->pool, tasks, run_task, &(Run){cpu, task, job});
}

static int64_t count_parts(int64_t count, int64_t size, int64_t limit) {
    return max_i64(1, min_i64(min_i64(count, limit), count * size / MIN_TASK_ELEMENTS));
}

typedef struct {
    CpuLoop *loop;
    const void *job;
    int64_t count, parts;
} For;

static void for_task(const void *job, int64_t task, void *scratch) {
    const For *f = job;
    (void)scratch;
    f->loop(f->job, range_part(f->count, 1, f->parts, task));
}

void cpu_for(Cpu *cpu, int64_t count, int64_t size, CpuLoop *loop, const void *job) {
    int64_t parts = count_parts(count, size, (int64_t)cpu->threads * TASKS_PER_THREAD);
    cpu_run(cpu, parts, for_task, &(For){loop, job, count, parts});
}

typedef struct {
    CpuSumLoop *loop;
    const void *job;
    int64_t count;
    Tensor partials; /* a row for each piece */
    float *totals;
} Sum;

static void partial_sum_task(const void *job, int64_t task, void *scratch) {
    const Sum *s = job;
    (void)scratch;
    float *sums = tensor_at(s->partials, task, 0);
    if (sums != s->totals) memset(sums, 0, (size_t)s->partials.cols * sizeof *sums);
    s->loop(s->job, range_part(s->count, 1, s->partials.rows, task), sums);
}

static void total_task(const void *job, int64_t task, void *scratch) {
    const Sum *s = job;
    (void)scratch;
    int64_t first = task * SUM_COLUMNS_PER_TASK;
    int64_t count = min_i64(SUM_COLUMNS_PER_TASK, s->partials.cols - first);
    float sums[SUM_COLUMNS_PER_TASK] = {0};
    for (int64_t part = 0; part < s->partials.rows; part++) {
        const float *partial = tensor_at(s->partials, part, first);
        for (int64_t i = 0; i < count; i++) sums[i] += partial[i];
    }
    for (int64_t i = 0; i < count; i++) s->totals[first + i] += sums[i];
}

void cpu_sum(Cpu *cpu, float *totals, int64_t width, int64_t count, int64_t size, CpuSumLoop *loop,
             const void *job) {
    int64_t stride = round_up(max_i64(width, 1), CACHE_LINE / sizeof(float));
    int64_t room = min_i64(MAX_PARTIAL_SUMS, cpu->shared.cols / stride);
    int64_t parts = count_parts(count, size, room);
    void *partials = room ? cpu->shared.data : totals; /* too wide to split: add in place */
    Sum sum = {loop, job, count, {partials, DTYPE_F32, parts, width, stride}, totals};
    cpu_run(cpu, parts, partial_sum_task, &sum);
    if (room) cpu_run(cpu, ceil_div(width, SUM_COLUMNS_PER_TASK), total_task, &sum);
}
