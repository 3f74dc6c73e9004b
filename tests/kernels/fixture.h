/* For the test programs that hold the reference back end to another library's stored results. */
#pragma once

#include "base/safetensors.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/compare.h"
#include "tests/support/support.h"

static Device *dev;
static Arena arena;
static TensorFiles fixture;

static inline Tensor zeros(DType dtype, int64_t rows, int64_t cols) {
    Tensor tensor = arena_tensor(&arena, dtype, rows, cols);
    memset(tensor.data, 0, tensor_bytes(tensor));
    return tensor;
}

static inline Tensor zeros_like(Tensor model) {
    return zeros(model.dtype, model.rows, model.cols);
}

static inline Tensor load(const char *name) {
    const StoredTensor *stored = safetensors_find(&fixture, name);
    if (!stored) fail_test("the fixture has no %s", name);
    Tensor tensor = zeros(DTYPE_F32, stored->shape[0], stored->shape[1]);
    Error err;
    assert_ok(safetensors_read(tensor.data, DTYPE_F32, stored, 0, stored->count, &err), &err);
    return tensor;
}

static inline void expect_within(Tensor got, const char *name, Tolerance tolerance) {
    Verdict verdict = compare_tensors(got, load(name), tolerance);
    if (verdict.problem[0]) fail_test("%s: %s", name, verdict.problem);
}

/* The reference computes in fp64; only what it hands from kernel to kernel is rounded. */
static inline void expect(Tensor got, const char *name) {
    expect_within(got, name, (Tolerance){4 * FP32_ROUNDOFF, 0});
}

static inline void open_fixture(const char *path) {
    Error err;
    dev = device_open(&(DeviceOptions){.kind = DEVICE_REFERENCE}, &err);
    if (!device_arena(dev, MEMORY_DEVICE, 8 * MIB, &arena, &err) ||
        !safetensors_open(&fixture, path, &err))
        fatal("%s", err.message);
}

static inline void close_fixture(void) {
    safetensors_close(&fixture);
    device_arena_free(dev, MEMORY_DEVICE, &arena);
    device_close(dev);
}
