/* Sums across threads and across blocks, in an order that depends only on the sizes. */
#pragma once

#include "kernels/cuda/pack.cuh"

template <typename T, typename Combine>
DEVICE T warp_reduce(T value, Combine combine) {
#pragma unroll
    for (int step = WARP_SIZE / 2; step > 0; step /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

/* All threads of a block of whole warps call it, and all get the result. */
template <typename T, typename Combine>
DEVICE T block_reduce(T value, T neutral, Combine combine) {
    __shared__ T of_warp[WARP_SIZE];
    unsigned lane = threadIdx.x % WARP_SIZE;
    value = warp_reduce(value, combine);
    if (lane == 0) of_warp[threadIdx.x / WARP_SIZE] = value;
    __syncthreads();
    value = lane < blockDim.x / WARP_SIZE ? of_warp[lane] : neutral;
    __syncthreads(); /* before the next call writes */
    return warp_reduce(value, combine);
}

template <typename T>
DEVICE T block_sum(T value) {
    return block_reduce(value, T(0), [](T a, T b) { return a + b; });
}

/* A weight's gradient is summed without atomics. Each block takes a share of the tokens and leaves
 * a row of partial sums in the workspace's first half; cuda_column_sum, which keeps to the second
 * half, adds up the rows. Their number does not depend on the card, so neither does the result. */
constexpr size_t HALF_WORKSPACE = CUDA_WORKSPACE_BYTES / 2;
constexpr int MAX_PARTIAL_ROWS = 512;

inline Tensor partial_sums(void *start, int64_t wanted_rows, int64_t cols) {
    int64_t room = (int64_t)(HALF_WORKSPACE / sizeof(float)) / cols;
    assert(room > 0);
    return tensor_view(start, DTYPE_F32, min_i64(wanted_rows, min_i64(room, MAX_PARTIAL_ROWS)),
                       cols);
}
