/* Gathering and scattering rows: embeddings, and the rows that have targets. */
#include "kernels/cuda/pack.cuh"

template <typename T>
static __global__ void __launch_bounds__(PACK_THREADS)
    gather_kernel(Tensor out, Tensor table, const int32_t *index) {
    auto [row, col] = place_in(out);
    if (row < out.rows) store(out, row, col, load<T>(table, index[row], col));
}

/* Equal indices form a run. The threads at its head sum all of it and the others
 * leave, so each element of the table has one writer. */
template <typename Table, typename T>
static __global__ void __launch_bounds__(PACK_THREADS)
    scatter_add_kernel(Tensor table, Tensor x, const int32_t *index) {
    auto [head, col] = place_in(x);
    if (head >= x.rows) return;
    int32_t target = index[head];
    if (head > 0 && index[head - 1] == target) return;

    Pack<Table> before = load<Table>(table, target, col);
    float sum[PACK] = {};
    for (int64_t row = head; row < x.rows && index[row] == target; row++) {
        Pack<T> values = load<T>(x, row, col);
        FOR_EACH (i, PACK) sum[i] += values[i];
    }
    FOR_EACH (i, PACK) sum[i] += before[i];
    store<Table>(table, target, col, sum);
}

void cuda_gather_rows(Device *dev, Tensor out, Tensor table, Tensor index) {
    launch(dev, FOR_DTYPE(out.dtype, gather_kernel), grid_of_packs(out), out, table,
           (const int32_t *)index.data);
}

void cuda_scatter_add_rows(Device *dev, Tensor table, Tensor x, Tensor index) {
    auto kernel = x.dtype == DTYPE_F32       ? scatter_add_kernel<float, float>
                  : table.dtype == DTYPE_F32 ? scatter_add_kernel<float, Bf16>
                                             : scatter_add_kernel<Bf16, Bf16>;
    launch(dev, kernel, grid_of_packs(x), table, x, (const int32_t *)index.data);
}
