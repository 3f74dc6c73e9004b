/* A GPU that cannot be used is refused with the cure, and a machine without one is not. The few
 * CUDA calls involved are replaced here, so this needs neither a GPU nor the simulator. */
#include <stdlib.h>

#include "kernels/device.h"
#include "kernels/gpu_presence.h"
#include "tests/support/support.h"

static Error err;

static int forget_grants(void **state) {
    (void)state;
    return unsetenv("CUDA_VISIBLE_DEVICES") | unsetenv("SLURM_STEP_GPUS") |
           unsetenv("SLURM_JOB_GPUS") | unsetenv("SLURM_GPUS_ON_NODE");
}

static bool counts(int expected) {
    int count = -1;
    bool ok = device_count_gpus(&count, &err);
    assert_int_equal(count, expected);
    return ok;
}

static Device *open_gpu(int index) {
    return device_open(&(DeviceOptions){.kind = DEVICE_CUDA, .index = index}, &err);
}

#ifdef HAVE_CUDA
#include <cuda_runtime_api.h>

#define UNUSABLE "driver (libcuda.so.1) was not found"

static struct Machine {
    cudaError_t status;
    int gpus, driver, major, minor;
} machine;

static const struct Machine no_driver = {.status = cudaErrorInsufficientDriver};

cudaError_t cudaGetDeviceCount(int *count) {
    if (machine.status == cudaSuccess) *count = machine.gpus;
    return machine.status;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = machine.driver;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    (void)device;
    *prop = (struct cudaDeviceProp){
        .name = "Card", .major = machine.major, .minor = machine.minor, .multiProcessorCount = 40};
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    (void)device;
    return cudaErrorDevicesUnavailable;
}

static void an_old_driver_is_refused(void **state) {
    (void)state;
    machine = (struct Machine){.status = cudaErrorInsufficientDriver, .driver = 11040};
    setenv("SLURM_JOB_GPUS", "0", 1);
    assert_refused(counts(0), &err, "the driver supports CUDA 11.4");
    assert_contains(err.message, "CUDA_HOME");
}

static void a_granted_gpu_that_cuda_cannot_see_is_refused(void **state) {
    (void)state;
    machine = (struct Machine){.status = cudaErrorNoDevice, .driver = CUDART_VERSION};
    setenv("CUDA_VISIBLE_DEVICES", "7", 1);
    assert_refused(counts(0), &err, "CUDA_VISIBLE_DEVICES=7");
    assert_contains(err.message, "nvidia-smi");
}

static void an_old_card_is_refused(void **state) {
    (void)state;
    machine = (struct Machine){.gpus = 2, .driver = CUDART_VERSION, .major = 7, .minor = 5};
    assert_ok(counts(2), &err);
    assert_refused(open_gpu(1), &err, "the Card (sm_75, 40 SMs) is too old");
}

static void a_rank_too_many_is_refused(void **state) {
    (void)state;
    machine = (struct Machine){.gpus = 2, .driver = CUDART_VERSION, .major = 8};
    assert_refused(open_gpu(2), &err, "GPU 2 was asked for, with 2 visible");
}

static void a_busy_card_is_a_failure(void **state) {
    (void)state;
    machine = (struct Machine){.gpus = 1, .driver = CUDART_VERSION, .major = 8};
    assert_null(open_gpu(0));
    assert_contains(err.message, "another process");
    assert_int_equal(err.code, EXIT_FAILED);
}

static int without_cuda(void **state) {
    machine = no_driver;
    return forget_grants(state);
}
#else
#define UNUSABLE "built without CUDA"
#define without_cuda forget_grants
#endif

static void a_machine_without_a_gpu_counts_none(void **state) {
    (void)state;
    if (gpu_presence().found) skip_because("this machine has a GPU");
    assert_ok(counts(0), &err);
    setenv("SLURM_GPUS_ON_NODE", "0", 1);
    assert_ok(counts(0), &err);
    assert_refused(open_gpu(0), &err, "--device cpu");
}

static void hidden_gpus_count_as_none(void **state) {
    (void)state;
    static const char *const hidden[] = {"", "-1", "NoDevFiles"};
    setenv("SLURM_JOB_GPUS", "0", 1);
    for (size_t i = 0; i < COUNT_OF(hidden); i++) {
        setenv("CUDA_VISIBLE_DEVICES", hidden[i], 1);
        assert_ok(counts(0), &err);
    }
}

static void a_granted_gpu_is_never_left_idle(void **state) {
    static const char *const grants[][2] = {
        {"CUDA_VISIBLE_DEVICES", "0"},     {"CUDA_VISIBLE_DEVICES", "GPU-1f2e"},
        {"CUDA_VISIBLE_DEVICES", "MIG-9"}, {"SLURM_JOB_GPUS", "0,1"},
        {"SLURM_STEP_GPUS", "0"},          {"SLURM_GPUS_ON_NODE", "4"}};
    for (size_t i = 0; i < COUNT_OF(grants); i++) {
        forget_grants(state);
        setenv(grants[i][0], grants[i][1], 1);
        assert_refused(counts(0), &err, format("%s=%s", grants[i][0], grants[i][1]));
        assert_contains(err.message, UNUSABLE);
        assert_refused(open_gpu(0), &err, UNUSABLE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_machine_without_a_gpu_counts_none, without_cuda),
        cmocka_unit_test_setup(hidden_gpus_count_as_none, without_cuda),
        cmocka_unit_test_setup(a_granted_gpu_is_never_left_idle, without_cuda),
#ifdef HAVE_CUDA
        cmocka_unit_test_setup(an_old_driver_is_refused, forget_grants),
        cmocka_unit_test_setup(a_granted_gpu_that_cuda_cannot_see_is_refused, forget_grants),
        cmocka_unit_test_setup(an_old_card_is_refused, forget_grants),
        cmocka_unit_test_setup(a_rank_too_many_is_refused, forget_grants),
        cmocka_unit_test_setup(a_busy_card_is_a_failure, forget_grants),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
