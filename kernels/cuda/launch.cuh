/* Launching on the device's current stream. */
#pragma once

#include "base/floats.h"
#include "kernels/cuda/cuda_device.h"

/* Picks between the two instances of a kernel template. */
#define FOR_DTYPE(dtype, kernel) ((dtype) == DTYPE_BF16 ? kernel<Bf16> : kernel<float>)

struct Grid {
    dim3 blocks;
    int threads;
    size_t shared_bytes = 0;
};

template <typename... Parameters, typename... Arguments>
void launch(Device *dev, void (*kernel)(Parameters...), Grid grid, Arguments... arguments) {
    cuda_allow_shared((const void *)kernel, grid.shared_bytes);
    kernel<<<grid.blocks, grid.threads, grid.shared_bytes, cuda_stream(dev)>>>(arguments...);
    CUDA_CHECK_LAUNCH();
}

/* Enough blocks for `items`, at `per_block` each. */
inline unsigned blocks_for(int64_t items, int64_t per_block) {
    int64_t blocks = ceil_div(items, per_block);
    assert(blocks <= INT32_MAX);
    return (unsigned)blocks;
}
