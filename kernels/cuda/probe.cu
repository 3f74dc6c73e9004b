/* A kernel that does nothing, built for the same cards as the others. */
#include "kernels/cuda/cuda_device.h"

static __global__ void probe_kernel() {}

cudaError_t cuda_probe(Device *dev) {
    probe_kernel<<<1, 1, 0, cuda_stream(dev)>>>();
    return cudaGetLastError();
}
