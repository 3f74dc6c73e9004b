/* Launches that a card would refuse, or never finish. */
#include "kernels/cuda/ptx.cuh"
#include "tests/cudasim/selftest/case.h"

static __global__ void __launch_bounds__(128) touch_shared(size_t bytes) {
    extern __shared__ volatile char space[];
    if (bytes) space[bytes - 1] = 1;
}

static void launch_with_shared(size_t opted_in, size_t bytes) {
    if (opted_in)
        SUCCEEDS(cudaFuncSetAttribute(touch_shared, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      (int)opted_in));
    touch_shared<<<1, 1, bytes>>>(bytes);
    finish();
}

static void shared_memory_opt_in(bool planted) {
    launch_with_shared(planted ? 0 : 64 * KIB, 64 * KIB);
}

static void shared_memory_of_ada(bool planted) {
    launch_with_shared(99 * KIB + planted, 99 * KIB);
}

static void shared_memory_of_hopper(bool planted) {
    set("CUDASIM_GPU", "h100");
    launch_with_shared(227 * KIB + planted, 227 * KIB);
}

static void launch_bounds(bool planted) {
    touch_shared<<<1, 128 + planted>>>(0);
    finish();
}

static void grid_height(bool planted) {
    touch_shared<<<dim3(1, 65535 + planted), 1>>>(0);
    finish();
}

static void grid_is_not_empty(bool planted) {
    touch_shared<<<!planted, 1>>>(0);
    finish();
}

static __global__ void hold_many_values(volatile int *values) {
    int held[100];
#pragma unroll
    for (int i = 0; i < 100; i++) held[i] = values[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 100; i++) values[99 - i] = held[i];
}

static void registers_fit_the_sm(bool planted) {
    hold_many_values<<<1, planted ? 1024 : 256>>>((int *)on_device(NULL, 100 * sizeof(int)));
    finish();
}

static __global__ void count_to(volatile int *progress, unsigned end) {
    for (unsigned i = 0; i != end; i += 2) *progress = (int)i;
}

static void loops_end(bool planted) {
    set("CUDASIM_BUDGET", "1000000");
    count_to<<<1, 1>>>((int *)on_device(NULL, sizeof(int)), 1000 + planted);
}

static __global__ void meet_at_barrier(bool planted) {
    const int barrier = planted ? 1 + (int)threadIdx.x / WARP_SIZE : 1;
    asm volatile("bar.sync %0, 64;" ::"r"(barrier));
}

static void barriers_fill(bool planted) {
    meet_at_barrier<<<1, 64>>>(planted);
}

static __global__ void shuffle_in_half_a_warp(int *out, unsigned members) {
    int value = (int)threadIdx.x;
    if (threadIdx.x < 16) value = __shfl_xor_sync(members, value, 1);
    __syncthreads();
    out[threadIdx.x] = value;
}

static void shuffles_name_their_lanes(bool planted) {
    int *out = (int *)on_device(NULL, WARP_SIZE * sizeof(int));
    shuffle_in_half_a_warp<<<1, WARP_SIZE>>>(out, planted ? ALL_LANES : 0xffff);
    REQUIRE(download_int(out + 6) == 7);
}

static __global__ void count_an_event() {
    asm volatile("pmevent 1;");
}

static void instructions_are_known(bool planted) {
    if (planted) count_an_event<<<1, 1>>>();
    launch_with_shared(0, 1);
}

static __global__ void insist(bool holds) {
    assert(holds);
}

static void assertions_name_their_line(bool planted) {
    insist<<<1, 1>>>(!planted);
}

const Case launch_cases[] = {
    CASE(shared_memory_opt_in, "has opted in to 49152"),
    CASE(shared_memory_of_ada, "cudaFuncSetAttribute"),
    CASE(shared_memory_of_hopper, "cudaFuncSetAttribute"),
    CASE(launch_bounds, "blocks of (129, 1, 1) threads"),
    CASE(grid_height, "cannot run as (1, 65536, 1) blocks"),
    CASE(grid_is_not_empty, "cannot run as (0, 1, 1) blocks"),
    CASE(registers_fit_the_sm, "too many for 1024 threads"),
    CASE(loops_end, "endless loop"),
    CASE(barriers_fill, "deadlock"),
    CASE(shuffles_name_their_lanes, "divergence"),
    CASE(instructions_are_known, "unknown instruction pmevent"),
    CASE(assertions_name_their_line, "selftest/launches.cu:"),
    {},
};
