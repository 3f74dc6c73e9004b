/* The kernel tests can fail: each of their checks catches a planted error. */
#include <math.h>

#include "tests/kernels/suite.h"
#include "tests/support/support.h"

static Tensor wave(DType dtype, double factor) {
    Tensor tensor = arena_tensor(&suite_session()->reference.arena, dtype, 1, 40000);
    for (int64_t i = 0; i < tensor.cols; i++) put(tensor, 0, i, factor * sin((double)i));
    return tensor;
}

static void expect_verdict(Tensor got, Tolerance tolerance, const char *problem) {
    Verdict verdict = compare_tensors(got, wave(got.dtype, 1), tolerance);
    if (problem) assert_contains(verdict.problem, problem);
    if (!problem) assert_string_equal(verdict.problem, "");
}

static void comparison_catches_planted_errors(void **state) {
    (void)state;
    const Tolerance fp32 = fp32_tolerance(1, 0), bf16 = {2 * BF16_ROUNDOFF, 0};
    expect_verdict(wave(DTYPE_F32, 1 + 2e-7), fp32, NULL);
    expect_verdict(wave(DTYPE_F32, 1 + 2e-7), EXACTLY, "are wrong");
    expect_verdict(wave(DTYPE_F32, 1 + 3e-6), fp32, "L2 error");
    expect_verdict(wave(DTYPE_BF16, 1 + 1e-6), fp32, NULL);
    expect_verdict(wave(DTYPE_BF16, 1 + 1e-3), fp32, "rounded twice");
    expect_verdict(wave(DTYPE_BF16, 1 + 1e-3), bf16, NULL);
    expect_verdict(wave(DTYPE_BF16, 1.02), bf16, "L2 error");

    static const double one_bad_value[] = {0, NAN, INFINITY}; /* The first passes the L2 test. */
    for (size_t i = 0; i < COUNT_OF(one_bad_value); i++) {
        Tensor got = wave(DTYPE_BF16, 1);
        put(got, 0, 100, one_bad_value[i]);
        expect_verdict(got, bf16, "1 of 40000 values are wrong; [0, 100]");
    }
}

typedef enum {
    NO_FAULT,
    LEAVES_A_RESULT_UNWRITTEN,
    WRITES_BETWEEN_ROWS,
    CHANGES_AN_INPUT,
    NEEDS_AN_ALIGNED_INPUT,
    DEPENDS_ON_THE_THREADS,
    FAULT_COUNT,
} Fault;

/* Plays a kernel that copies. All the devices are on the host, so it can touch their memory. */
static void faulty_scene(Trial *t, DType dtype, const void *spec) {
    Tensor x = trial_random(t, dtype, 3, 8, 1), out = trial_nans(t, dtype, 3, 8);
    Device *dev = trial_device(t);
    Fault fault = dev == suite_session()->reference.dev ? NO_FAULT : *(const Fault *)spec;
    for (int i = fault == LEAVES_A_RESULT_UNWRITTEN; i < tensor_count(x); i++)
        put(out, i / 8, i % 8, get(x, i / 8, i % 8));

    bool only_x_is_odd = (uintptr_t)x.data % 16 && (uintptr_t)out.data % 16 == 0;
    if (fault == WRITES_BETWEEN_ROWS && out.stride > out.cols) put(out, 1, 8, 0);
    if (fault == CHANGES_AN_INPUT) put(x, 2, 7, 0);
    if (fault == NEEDS_AN_ALIGNED_INPUT && only_x_is_odd) put(out, 0, 0, 0);
    if (fault == DEPENDS_ON_THE_THREADS && dev == suite_session()->twin.dev)
        put(out, 0, 0, nextafterf((float)get(out, 0, 0), 0));
    trial_expect(t, "out", out, fp32_tolerance(1, 0));
}

static void trials_catch_planted_faults(void **state) {
    (void)state;
    enum { TOO_MANY_TO_PRINT = 1000 };
    Session *session = suite_session();
    arena_release(&session->reference.arena, 0);
    for (Fault fault = NO_FAULT; fault < FAULT_COUNT; fault++) {
        session->failures = TOO_MANY_TO_PRINT;
        trial_run(faulty_scene, &fault, PLAY_ALL, "fault %d", fault);
        if ((session->failures > TOO_MANY_TO_PRINT) != (fault != NO_FAULT))
            fail_test("fault %d was misjudged", fault);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(comparison_catches_planted_errors),
        cmocka_unit_test(trials_catch_planted_faults),
    };
    Session *session = suite_session();
    *session = (Session){.case_pattern = "*", .test_name = "harness", .dtype = DTYPE_F32};
    OpenDevice *all[] = {&session->reference, &session->tested, &session->twin};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        Error err;
        all[i]->dev = device_open(&(DeviceOptions){.kind = DEVICE_REFERENCE}, &err);
        if (!device_arena(all[i]->dev, MEMORY_DEVICE, 8 * MIB, &all[i]->arena, &err))
            fatal("%s", err.message);
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
