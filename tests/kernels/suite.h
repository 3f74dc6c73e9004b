/* Runs a program's kernel tests on each chosen device and in each dtype.
 *
 *   test_NAME [TEST_PATTERN [CASE_PATTERN]]      test_matmul '*ragged/bfloat16' 'TN *'
 *
 *   TEST_DEVICE   cpu (the default: every instruction set), cpu:ISA, cuda, cuda:own, cuda:vendor,
 *                 or reference
 *   TEST_SIZES    large adds cases that take long; the default only on a real GPU
 *   TEST_VERBOSE  names each play before it starts, to place a crash */
#pragma once

#include "tests/kernels/trial.h"

typedef struct {
    const char *name;
    void (*run)(void);
    bool fp32_only;
} KernelTest;

#define KERNEL_TEST(function)                                                                      \
    { #function, function, false }
#define FP32_KERNEL_TEST(function)                                                                 \
    { #function, function, true }

typedef enum { OWN_KERNELS, OWN_AND_VENDOR_KERNELS } SuiteKernels;

/* Returns the exit code. */
int suite_main(int argc, char **argv, const KernelTest *tests, size_t count, SuiteKernels kernels);

bool suite_wants_large_cases(void);

/* ---- Between the suite and its trials ---- */

typedef struct {
    Device *dev;
    Arena arena;
} OpenDevice;

typedef struct {
    OpenDevice reference, tested;
    OpenDevice twin; /* the CPU with more threads; not open for other devices */
    bool simulated;
    const char *case_pattern;

    const char *test_name;
    DType dtype;
    int cases, failures;
    double tolerance_used;
} Session;

Session *suite_session(void);
