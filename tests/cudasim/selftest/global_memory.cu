/* Bugs in the use of device memory. */
#include "tests/cudasim/selftest/case.h"

constexpr int COUNT = 100, BYTES = COUNT * sizeof(int);

static __global__ void number(int *out, int count) {
    const int i = (int)(blockIdx.x * blockDim.x + threadIdx.x);
    if (i < count) out[i] = i;
}

static int *numbered(int count) {
    int *values = (int *)on_device(NULL, BYTES);
    number<<<4, 32>>>(values, count);
    return values;
}

static void allocation_bounds(bool planted) {
    REQUIRE(download_int(numbered(COUNT + planted) + COUNT - 1) == COUNT - 1);
}

static int *tensor_in_arena() {
    char *arena = (char *)on_device(NULL, MIB);
    HOOK(cudasim_mark)(arena, MIB, false);
    HOOK(cudasim_mark)(arena + 4000, BYTES, true);
    return (int *)(arena + 4000);
}

static void tensor_bounds(bool planted) {
    number<<<4, 32>>>(tensor_in_arena(), COUNT + planted);
}

static void no_use_after_release(bool planted) {
    int *tensor = tensor_in_arena();
    if (planted) HOOK(cudasim_mark)(tensor, BYTES, false);
    number<<<4, 32>>>(tensor, COUNT);
}

static void no_use_after_free(bool planted) {
    int *values = numbered(COUNT);
    if (planted) SUCCEEDS(cudaFree(values));
    numbered(COUNT);
    number<<<4, 32>>>(values, COUNT);
}

static void new_memory_is_poison(bool planted) {
    const int last = download_int(numbered(COUNT - planted) + COUNT - 1);
    REQUIRE(last != -1);
}

static void host_keeps_off_device_memory(bool planted) {
    const int *values = numbered(COUNT);
    finish();
    REQUIRE((planted ? values[7] : download_int(values + 7)) == 7);
}

static void kernels_keep_off_host_memory(bool planted) {
    static int pageable[COUNT];
    int *values = planted ? pageable : (int *)pinned(BYTES);
    number<<<4, 32>>>(values, COUNT);
    finish();
    REQUIRE(values[7] == 7);
}

static void kernels_keep_to_their_gpu(bool planted) {
    int *values = numbered(COUNT);
    SUCCEEDS(cudaSetDevice(1));
    number<<<4, 32>>>(planted ? values : numbered(COUNT), COUNT);
}

static __global__ void sum_of_four(int *out, const int *in) {
    const int4 four = *(const int4 *)in;
    *out = four.x + four.y + four.z + four.w;
}

static void aligned_loads(bool planted) {
    int *values = numbered(COUNT);
    sum_of_four<<<1, 1>>>(values, values + (planted ? 6 : 8));
    REQUIRE(download_int(values) == 8 + 9 + 10 + 11);
}

static __global__ void count_plainly(int *total) {
    ++*total;
}

static __global__ void count_atomically(int *total) {
    atomicAdd(total, 1);
}

static void blocks_do_not_share_a_sum(bool planted) {
    int *total = numbered(COUNT);
    (planted ? count_plainly : count_atomically)<<<5, 1>>>(total);
    REQUIRE(download_int(total) == 5);
}

static __global__ void shift_left(int *out, const int *in) {
    out[blockIdx.x] = in[blockIdx.x + 1];
}

static void blocks_do_not_overwrite_inputs(bool planted) {
    int *in = numbered(COUNT), *out = planted ? in : numbered(COUNT);
    shift_left<<<COUNT - 1, 1>>>(out, in);
    REQUIRE(download_int(out + 7) == 8);
}

/* Right by luck if the first warp always runs first. */
static __global__ void pass_to_second_warp(int *values, bool planted) {
    int *mine = values + 2 * blockIdx.x;
    if (threadIdx.x == 0) mine[0] = 77;
    if (!planted) __syncthreads();
    if (threadIdx.x == 32) mine[1] = mine[0];
}

static void warps_take_both_orders(bool planted) {
    int *values = numbered(COUNT);
    pass_to_second_warp<<<2, 64>>>(values, planted);
    const bool both_arrived = download_int(values + 1) == 77 && download_int(values + 3) == 77;
    REQUIRE(both_arrived);
}

static void kernels_are_ordered_between_streams(bool planted) {
    cudaStream_t first = new_stream(), second = planted ? new_stream() : first;
    int *in = (int *)on_device(NULL, BYTES), *out = (int *)on_device(NULL, BYTES);
    number<<<4, 32, 0, first>>>(in, COUNT);
    shift_left<<<COUNT - 1, 1, 0, second>>>(out, in);
    REQUIRE(download_int(out + 7) == 8);
}

const Case global_memory_cases[] = {
    CASE(allocation_bounds, "a write of 4 bytes at offset 400 of an allocation of 400"),
    CASE(tensor_bounds, "the one before has 400 bytes and ends at 4400"),
    CASE(no_use_after_release, "reaches bytes of no tensor"),
    CASE(no_use_after_free, "neither device nor pinned memory"),
    CASE(new_memory_is_poison, "not true: last != -1"),
    CASE(host_keeps_off_device_memory, "the host touched device memory"),
    CASE(kernels_keep_off_host_memory, "neither device nor pinned memory"),
    CASE(kernels_keep_to_their_gpu, "a kernel on device 1 uses memory of device 0"),
    CASE(aligned_loads, "misaligned access of 16 bytes"),
    CASE(blocks_do_not_share_a_sum, "which another block writes"),
    CASE(blocks_do_not_overwrite_inputs, "which another block reads"),
    CASE(warps_take_both_orders, "not true: both_arrived"),
    CASE(kernels_are_ordered_between_streams, "race between streams"),
    {},
};
