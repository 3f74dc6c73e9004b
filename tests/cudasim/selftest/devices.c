/* The machines that the simulator can pretend to be. */
#include <string.h>

#include "tests/cudasim/selftest/case.h"

static struct cudaDeviceProp properties_of(int device) {
    struct cudaDeviceProp card;
    SUCCEEDS(cudaGetDeviceProperties(&card, device));
    return card;
}

/* The limits are those of the CUDA programming guide's table of compute capabilities. */
static void check_card(int index, bool planted) {
    static const struct {
        const char *key;
        int arch;
        size_t shared_kib;
    } cards[] = {{"", 89, 99}, {"l4", 89, 99}, {"a100", 80, 163}, {"h100", 90, 227}};
    set("CUDASIM_GPU", planted ? "v100" : cards[index].key);
    const struct cudaDeviceProp card = properties_of(0);
    REQUIRE(card.major * 10 + card.minor == cards[index].arch);
    REQUIRE(card.sharedMemPerBlockOptin == cards[index].shared_kib * KIB);
}

static void profiles(bool planted) {
    in_processes(4, check_card, planted);
}

static void visible_devices_are_renumbered(bool planted) {
    const struct cudaDeviceProp fifth = properties_of(5);
    set("CUDA_VISIBLE_DEVICES", planted ? "2,9,5" : "2,5");
    REQUIRE(memcmp(properties_of(1).uuid.bytes, fifth.uuid.bytes, sizeof fifth.uuid) == 0);
    REQUIRE(memcmp(properties_of(0).uuid.bytes, fifth.uuid.bytes, sizeof fifth.uuid) != 0);
}

static void no_gpu(bool planted) {
    int count;
    set("CUDASIM_GPUS", planted ? "1" : "0");
    REQUIRE(cudaGetDeviceCount(&count) == cudaErrorNoDevice);
}

static void old_driver(bool planted) {
    int count;
    if (!planted) set("CUDASIM_DRIVER", "11080");
    REQUIRE(cudaGetDeviceCount(&count) == cudaErrorInsufficientDriver);
}

static void device_memory_runs_out(bool planted) {
    set("CUDASIM_MEMORY_MIB", "3");
    on_device(NULL, 2 * MIB);
    on_device(NULL, MIB + planted);
}

static void pinned_memory_runs_out(bool planted) {
    set("CUDASIM_PINNED_MIB", "3");
    pinned(2 * MIB);
    pinned(MIB + planted);
}

const Case device_cases[] = {
    CASE(profiles, "use a100, l4, l40s or h100"),
    CASE(visible_devices_are_renumbered, "cudaGetDeviceProperties"),
    CASE(no_gpu, "cudaErrorNoDevice"),
    CASE(old_driver, "cudaErrorInsufficientDriver"),
    CASE(device_memory_runs_out, "cudaMalloc("),
    CASE(pinned_memory_runs_out, "cudaMallocHost("),
    {0},
};
