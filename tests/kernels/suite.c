#include "tests/kernels/suite.h"

#include <fnmatch.h>
#include <stdio.h>

#include "tests/support/support.h"

enum { TWIN_THREADS = 3 };

typedef struct {
    const char *name;
    DeviceOptions options;
} Target;

static const Target targets[] = {
    {"cpu:amx", {.kind = DEVICE_CPU, .threads = 1, .isa = "amx"}},
    {"cpu:avx512bf16", {.kind = DEVICE_CPU, .threads = 1, .isa = "avx512bf16"}},
    {"cpu:avx512", {.kind = DEVICE_CPU, .threads = 1, .isa = "avx512"}},
    {"cpu:avx2", {.kind = DEVICE_CPU, .threads = 1, .isa = "avx2"}},
    {"cpu:plain", {.kind = DEVICE_CPU, .threads = 1, .isa = "plain"}},
    {"cuda:own", {.kind = DEVICE_CUDA, .source = KERNELS_OWN}},
    {"cuda:vendor", {.kind = DEVICE_CUDA, .source = KERNELS_VENDOR}},
    {"reference", {.kind = DEVICE_REFERENCE}},
};

typedef struct {
    const KernelTest *test;
    const Target *target;
    DType dtype;
} Job;

static Session session;
static const Target *open_target;
static Error refusal; /* why open_target has no device */

Session *suite_session(void) {
    return &session;
}

bool suite_wants_large_cases(void) {
    const char *sizes = getenv("TEST_SIZES");
    if (sizes) return strcmp(sizes, "large") == 0;
    return open_target->options.kind == DEVICE_CUDA && !session.simulated;
}

static bool open_with_arena(OpenDevice *open, DeviceOptions options) {
    open->dev = device_open(&options, &refusal);
    size_t bytes = suite_wants_large_cases() ? 512 * MIB : 32 * MIB;
    if (open->dev)
        assert_ok(device_arena(open->dev, MEMORY_DEVICE, bytes, &open->arena, &refusal), &refusal);
    return open->dev;
}

static void close_devices(void) {
    OpenDevice *all[] = {&session.reference, &session.tested, &session.twin};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (all[i]->dev) device_arena_free(all[i]->dev, MEMORY_DEVICE, &all[i]->arena);
        device_close(all[i]->dev);
        all[i]->dev = NULL;
    }
}

static void switch_to(const Target *target) {
    close_devices();
    open_target = target;
    DeviceOptions options = target->options;
    if (!open_with_arena(&session.tested, options)) return;
    print_message("device: %s\n", device_info(session.tested.dev)->name);
    assert_true(open_with_arena(&session.reference, (DeviceOptions){.kind = DEVICE_REFERENCE}));
    options.threads = TWIN_THREADS;
    if (options.kind == DEVICE_CPU) assert_true(open_with_arena(&session.twin, options));
}

static void run_job(void **state) {
    const Job *job = *state;
    if (job->target != open_target) switch_to(job->target);
    if (!session.tested.dev) {
        const char *isa = job->target->options.isa;
        if (isa && strcmp(isa, "plain") != 0) skip_because(refusal.message);
        fail_test("%s", refusal.message);
    }
    session.test_name = job->test->name;
    session.dtype = job->dtype;
    session.cases = session.failures = 0;
    session.tolerance_used = 0;
    job->test->run();

    if (session.failures) fail_test("%d mismatches in %d cases", session.failures, session.cases);
    if (!session.cases) skip_because("no case was chosen (TEST_SIZES=large adds the large ones)");
    print_message("%d cases, at most %.0f%% of the tolerance\n", session.cases,
                  100 * session.tolerance_used);
}

static bool is_chosen(const Target *target, const char *choice, SuiteKernels kernels) {
    if (target->options.source == KERNELS_VENDOR && kernels == OWN_KERNELS) return false;
    size_t length = strlen(choice);
    return strncmp(target->name, choice, length) == 0 &&
           (target->name[length] == '\0' || target->name[length] == ':');
}

int suite_main(int argc, char **argv, const KernelTest *tests, size_t count, SuiteKernels kernels) {
    setvbuf(stdout, NULL, _IOLBF, 0); /* A crash must not take the lines before it along. */
    const char *choice = getenv("TEST_DEVICE");
    if (!choice) choice = "cpu";
    const char *pattern = argc > 1 ? argv[1] : "*";
    session.case_pattern = argc > 2 ? argv[2] : "*";
    session.simulated = getenv("CUDASIM");

    size_t most = COUNT_OF(targets) * count * 2, chosen = 0;
    Job *jobs = NEW_ARRAY(Job, most);
    struct CMUnitTest *units = NEW_ARRAY(struct CMUnitTest, most);
    for (const Target *target = targets; target < targets + COUNT_OF(targets); target++)
        for (size_t i = 0; is_chosen(target, choice, kernels) && i < 2 * count; i++) {
            Job job = {&tests[i / 2], target, i % 2 ? DTYPE_BF16 : DTYPE_F32};
            const char *name = format("%s/%s", job.test->name, dtype_name(job.dtype));
            if (job.test->fp32_only && job.dtype != DTYPE_F32) continue;
            if (fnmatch(pattern, name, 0) != 0 && strcmp(pattern, job.test->name) != 0) continue;
            jobs[chosen] = job;
            units[chosen] = (struct CMUnitTest){.name = format("%s on %s", name, target->name),
                                                .test_func = run_job,
                                                .initial_state = &jobs[chosen]};
            chosen++;
        }
    if (!chosen) print_error("no test matches \"%s\" with TEST_DEVICE=%s\n", pattern, choice);
    bool failed = !chosen || _cmocka_run_group_tests(argv[0], units, chosen, NULL, NULL) != 0;
    close_devices();
    free(units);
    free(jobs);
    return failed;
}
