/* Products for generation: each output is a dot product with a row of B, read straight from memory.
 * Several rows of B go at once, for independent sums and more streams for the prefetcher. */
#include "kernels/cpu/simd/level.h"

enum { GROUP = 4 };

INLINE void dot_group(float *dots, const Matmul *op, int64_t row, int64_t col, DType dtype) {
    Tensor a = op->a, b = op->b;
    a.dtype = b.dtype = dtype;
    Row x = row_of(a, row), weights[GROUP];
    Vec sums[GROUP] = {0};
    UNROLL for (int j = 0; j < GROUP; j++) {
        weights[j] = row_of(b, min_i64(col + j, b.rows - 1));
        weights[j].count = x.count;
    }
    uintptr_t next_group = GROUP * (uintptr_t)b.stride * dtype_size(dtype);
    for (int64_t k = 0; k < x.count; k += LANES) {
        Vec value = row_load(x, k);
        UNROLL for (int j = 0; j < GROUP; j++) {
            uintptr_t here = (uintptr_t)row_part(weights[j], k, 0).data;
            __builtin_prefetch((const void *)(here + next_group), 0, 2);
            sums[j] = vec_fma(value, row_load(weights[j], k), sums[j]);
        }
    }
    UNROLL for (int j = 0; j < GROUP; j++) dots[j] = vec_sum(sums[j]);
}

static void multiply_groups(const void *job, Range groups) {
    const Matmul *op = job;
    for (int64_t col = groups.first * GROUP; col < groups.end * GROUP; col += GROUP) {
        int64_t cols = min_i64(GROUP, op->out.cols - col);
        for (int64_t row = 0; row < op->out.rows; row++) {
            float dots[LANES] = {0};
            if (op->a.dtype == DTYPE_F32)
                dot_group(dots, op, row, col, DTYPE_F32);
            else
                dot_group(dots, op, row, col, DTYPE_BF16);
            Vec sum = vec_load(dots);
            if (op->bias.data) sum += row_load(row_part(row_of(op->bias, 0), col, cols), 0);
            if (op->addend.data) sum += row_load(row_part(row_of(op->addend, row), col, cols), 0);
            row_store(row_part(row_of(op->out, row), col, cols), 0, sum);
        }
    }
}

void cpu_matmul_few_rows(Cpu *cpu, const Matmul *op) {
    cpu_for(cpu, ceil_div(op->out.cols, GROUP), GROUP * op->b.cols, multiply_groups, op);
}
