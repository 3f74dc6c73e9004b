/* Sums of columns. A block takes a strip that is one cache line wide, and a share of the rows. */
#include "kernels/cuda/reduce.cuh"

constexpr int THREADS = 256, STRIP_BYTES = 128;

/* Row blockIdx.y of `sums` gets the sum of that share, on top of the optional `base`. */
template <typename T>
static __global__ void __launch_bounds__(THREADS)
    column_sum_kernel(Tensor sums, const float *base, Tensor x) {
    constexpr int STRIP = STRIP_BYTES / sizeof(T), ACROSS = STRIP / PACK, DOWN = THREADS / ACROSS;
    __shared__ float of_thread[DOWN][STRIP + 1];
    int across = threadIdx.x % ACROSS * PACK, down = threadIdx.x / ACROSS;
    int64_t first_col = (int64_t)blockIdx.x * STRIP;

    float sum[PACK] = {};
    for (int64_t row = blockIdx.y * DOWN + down; row < x.rows; row += gridDim.y * DOWN) {
        Pack<T> values = load<T>(x, row, first_col + across);
        FOR_EACH (i, PACK) sum[i] += values[i];
    }
    FOR_EACH (i, PACK) of_thread[down][across + i] = sum[i];
    __syncthreads();

    int64_t col = first_col + threadIdx.x;
    if (threadIdx.x >= STRIP || col >= x.cols) return;
    float total = 0;
    FOR_EACH (i, DOWN) total += of_thread[i][threadIdx.x];
    *address<float>(sums, blockIdx.y, col) = base ? base[col] + total : total;
}

static void sum_shares(Device *dev, Tensor sums, const void *base, Tensor x) {
    dim3 blocks(blocks_for(x.cols, STRIP_BYTES / dtype_size(x.dtype)), (unsigned)sums.rows);
    launch(dev, FOR_DTYPE(x.dtype, column_sum_kernel), {blocks, THREADS}, sums, (const float *)base,
           x);
}

void cuda_column_sum(Device *dev, Tensor sums, Tensor x) {
    if (x.rows > MAX_PARTIAL_ROWS) {
        void *second_half = (char *)cuda_device(dev)->workspace + HALF_WORKSPACE;
        Tensor partials = partial_sums(second_half, ceil_div(x.rows, THREADS), x.cols);
        sum_shares(dev, partials, nullptr, x);
        x = partials;
    }
    sum_shares(dev, sums, sums.data, x);
}
