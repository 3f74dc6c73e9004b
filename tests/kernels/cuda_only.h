/* For test programs that look inside the CUDA back end. */
#pragma once

#include <stdlib.h>

#include "tests/support/support.h"

static inline bool cuda_is_under_test(void) {
    const char *device = getenv("TEST_DEVICE");
    return device && strncmp(device, "cuda", 4) == 0;
}

static inline void needs_cuda(void **state) {
    (void)state;
    skip_because("it needs a build with CUDA, and TEST_DEVICE=cuda");
}

static inline int skip_program(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(needs_cuda)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
