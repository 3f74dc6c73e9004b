/* Kernels that move and add whole rows. */
#include "kernels/cpu/simd/level.h"

static void sum_rows(const void *job, Range rows, float *sums) {
    const Tensor *x = job;
    Row total = row_of_floats(sums, x->cols);
    for (int64_t n = rows.first; n < rows.end; n++) {
        Row row = row_of(*x, n);
        for (int64_t i = 0; i < row.count; i += LANES)
            row_store(total, i, row_load(total, i) + row_load(row, i));
    }
}

void cpu_column_sum(Device *dev, Tensor sums, Tensor x) {
    cpu_sum(cpu_of(dev), sums.data, x.cols, x.rows, x.cols, sum_rows, &x);
}

typedef struct {
    Tensor table, rows;
    const int32_t *index;
} Indexed;

static void gather(const void *job, Range rows) {
    const Indexed *op = job;
    size_t bytes = (size_t)op->rows.cols * dtype_size(op->rows.dtype);
    for (int64_t n = rows.first; n < rows.end; n++)
        memcpy(tensor_at(op->rows, n, 0), tensor_at(op->table, op->index[n], 0), bytes);
}

void cpu_gather_rows(Device *dev, Tensor out, Tensor table, Tensor index) {
    cpu_for(cpu_of(dev), out.rows, out.cols, gather, &(Indexed){table, out, index.data});
}

/* A run of equal indices belongs to the task in which it starts. */
static void scatter_runs(const void *job, Range rows) {
    const Indexed *op = job;
    for (int64_t first = rows.first; first < rows.end; first++) {
        int32_t index = op->index[first];
        if (first > 0 && op->index[first - 1] == index) continue;
        int64_t end = first + 1;
        while (end < op->rows.rows && op->index[end] == index) end++;
        Row target = row_of(op->table, index);
        for (int64_t i = 0; i < target.count; i += LANES) {
            Vec sum = {0};
            for (int64_t n = first; n < end; n++) sum += row_load(row_of(op->rows, n), i);
            row_store(target, i, row_load(target, i) + sum);
        }
    }
}

void cpu_scatter_add_rows(Device *dev, Tensor table, Tensor x, Tensor index) {
    Indexed op = {table, x, index.data};
    cpu_for(cpu_of(dev), x.rows, x.cols, scatter_runs, &op);
}
