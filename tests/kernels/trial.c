#include "tests/kernels/trial.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>

#include "tests/kernels/stage.h"
#include "tests/kernels/suite.h"
#include "tests/support/support.h"

enum { MAX_PRINTED_FAILURES = 12, EVERY_TENSOR = -1 };

/* The reference's results for a case. They are kept, since every device needs the same ones. */
typedef struct {
    char *key;
    uint64_t seed;
    int tensor_count;
    VECTOR(Tensor) results;
} Recording;

typedef struct {
    const char *name;
    Placement placement;
    int tensor; /* the one that is placed so, among aligned ones; or EVERY_TENSOR */
} Layout;

static const Layout gapped = {"aligned with gaps", {.gaps = true}, EVERY_TENSOR};
static const Layout dense = {"dense", {0}, EVERY_TENSOR};
static const Layout unaligned = {"unaligned", {true, true, true}, EVERY_TENSOR};

typedef struct {
    Scene *scene;
    const void *spec;
    const char *name;
    Recording *recording;
} Case;

struct Trial {
    const Case *played;
    Layout layout;
    bool records;
    Stage stage;
    uint64_t draws;
    size_t results;
    uint64_t digest; /* of every result's bits */
};

static VECTOR(Recording *) recordings;

static uint64_t digest_bytes(uint64_t digest, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        digest = (digest ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3ULL;
    return digest;
}

static void digest_tensor(Trial *t, Tensor values) {
    for (int64_t row = 0; row < values.rows; row++)
        t->digest = digest_bytes(t->digest, tensor_at(values, row, 0),
                                 (size_t)values.cols * dtype_size(values.dtype));
}

static const char *layout_name(Layout layout) {
    if (layout.tensor == EVERY_TENSOR) return layout.name;
    return format("tensor %d with %s", layout.tensor, layout.name);
}

void trial_require(Trial *t, bool holds, const char *claim, ...) {
    if (holds || ++suite_session()->failures > MAX_PRINTED_FAILURES) return;
    char text[400];
    va_list args;
    va_start(args, claim);
    vsnprintf(text, sizeof text, claim, args);
    va_end(args);
    print_message("MISMATCH %s (%s): %s\n", t->played->name,
                  t->records ? "on the reference" : layout_name(t->layout), text);
}

/* ---- Making tensors ---- */

Tensor trial_nans(Trial *t, DType dtype, int64_t rows, int64_t cols) {
    bool singled_out =
        t->layout.tensor == EVERY_TENSOR || t->layout.tensor == (int)t->stage.slabs.count;
    return stage_tensor(&t->stage, dtype, rows, cols,
                        singled_out ? t->layout.placement : gapped.placement);
}

Tensor trial_zeros(Trial *t, DType dtype, int64_t rows, int64_t cols) {
    Tensor tensor = trial_nans(t, dtype, rows, cols), host = trial_edit(t, tensor);
    for (int64_t row = 0; row < rows; row++)
        memset(tensor_at(host, row, 0), 0, (size_t)cols * dtype_size(dtype));
    return tensor;
}

Tensor trial_random(Trial *t, DType dtype, int64_t rows, int64_t cols, double rms) {
    Tensor tensor = trial_nans(t, dtype, rows, cols), host = trial_edit(t, tensor);
    uint64_t key = trial_draw(t, UINT64_MAX), counter = 0;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++)
            put(host, row, col, rms * sqrt(12) * (random_unit(key, counter++) - 0.5));
    return tensor;
}

Tensor trial_row_of(Trial *t, DType dtype, int64_t count, const void *values) {
    Tensor tensor = trial_nans(t, dtype, 1, count);
    memcpy(trial_edit(t, tensor).data, values, tensor_bytes(tensor));
    return tensor;
}

uint64_t trial_draw(Trial *t, uint64_t limit) {
    return random_at(t->played->recording->seed, t->draws++) % limit;
}

Tensor trial_edit(Trial *t, Tensor tensor) {
    return stage_edit(&t->stage, tensor);
}

Device *trial_device(Trial *t) {
    stage_upload(&t->stage);
    return t->stage.dev;
}

/* ---- Judging results ---- */

Tensor trial_read(Trial *t, Tensor result) {
    stage_fetch(&t->stage, result);
    Tensor values = stage_shadow(&t->stage, result);
    digest_tensor(t, values);
    return values;
}

static Tensor record_or_compare(Trial *t, const char *name, Tensor values, Tolerance tolerance) {
    Recording *recording = t->played->recording;
    if (t->records) {
        Tensor copy =
            tensor_view(xmalloc(tensor_bytes(values) + 1), values.dtype, values.rows, values.cols);
        copy_rows(copy, values);
        vector_push(&recording->results, copy);
        return copy;
    }
    assert_true(t->results < recording->results.count);
    Tensor expected = recording->results.items[t->results++];
    Verdict verdict = compare_tensors(values, expected, tolerance);
    trial_require(t, !verdict.problem[0], "%s: %s", name, verdict.problem);
    suite_session()->tolerance_used = fmax(suite_session()->tolerance_used, verdict.used);
    return expected;
}

void trial_expect(Trial *t, const char *name, Tensor result, Tolerance tolerance) {
    Tensor expected = record_or_compare(t, name, trial_read(t, result), tolerance);
    stage_overwrite(&t->stage, result, expected);
}

void trial_expect_host(Trial *t, const char *name, Tensor values, Tolerance tolerance) {
    record_or_compare(t, name, values, tolerance);
}

void trial_expect_number(Trial *t, const char *name, double value, Tolerance tolerance) {
    float single = (float)value;
    record_or_compare(t, name, tensor_view(&single, DTYPE_F32, 1, 1), tolerance);
}

/* ---- Playing ---- */

/* Gives the digest of the results. `repeats` is that of an earlier play, if it must be matched. */
static uint64_t play(const Case *played, OpenDevice *on, Layout layout, const uint64_t *repeats) {
    Session *session = suite_session();
    Trial t = {.played = played, .layout = layout, .records = on == &session->reference};
    t.stage = (Stage){.dev = on->dev, .arena = &on->arena};
    if (getenv("TEST_VERBOSE"))
        print_message("%s (%s) on %s\n", played->name, layout_name(layout),
                      device_info(on->dev)->name);

    played->scene(&t, session->dtype, played->spec);
    char *stray = stage_find_stray_write(&t.stage);
    trial_require(&t, !stray, "%s is no result, but was written", stray ? stray : "");
    trial_require(&t, !repeats || *repeats == t.digest, "a repeat on %s gave other bits",
                  device_info(on->dev)->name);
    if (t.records) played->recording->tensor_count = (int)t.stage.slabs.count;
    free(stray);
    stage_clear(&t.stage);
    return t.digest;
}

static void find_or_make_recording(Case *played) {
    Session *session = suite_session();
    char *key = xformat("%s/%s %s", session->test_name, dtype_name(session->dtype), played->name);
    for (size_t i = 0; i < recordings.count; i++)
        if (strcmp(recordings.items[i]->key, key) == 0) {
            played->recording = recordings.items[i];
            free(key);
            return;
        }
    played->recording = NEW(Recording);
    *played->recording = (Recording){.key = key, .seed = digest_bytes(1, key, strlen(key))};
    vector_push(&recordings, played->recording);
    play(played, &session->reference, dense, NULL);
}

static void play_each_tensor_unaligned(const Case *played, OpenDevice *on) {
    for (int i = 0; i < played->recording->tensor_count; i++) {
        play(played, on, (Layout){"an odd start", {.gaps = true, .odd_start = true}, i}, NULL);
        play(played, on, (Layout){"an odd stride", {.gaps = true, .odd_stride = true}, i}, NULL);
    }
}

static char current_case[200];

static void name_the_case(void) {
    print_error("in the case %s\n", current_case);
}

void trial_run(Scene *scene, const void *spec, Plays plays, const char *name, ...) {
    va_list args;
    va_start(args, name);
    vsnprintf(current_case, sizeof current_case, name, args);
    va_end(args);
    Session *session = suite_session();
    if (fnmatch(session->case_pattern, current_case, 0) != 0) return;
    session->cases++;
    fatal_set_hook(name_the_case); /* A fault on the GPU ends the program. */

    Case played = {scene, spec, current_case, NULL};
    find_or_make_recording(&played);
    uint64_t digest = play(&played, &session->tested, gapped, NULL);
    /* The simulator is slow and has one schedule, so a few repeats show all that it can. */
    if (!session->simulated || plays == PLAY_ALL)
        play(&played, session->twin.dev ? &session->twin : &session->tested, gapped, &digest);
    if (plays == PLAY_ONCE) return;
    play(&played, &session->tested, dense, NULL);
    play(&played, &session->tested, unaligned, NULL);
    if (plays == PLAY_ALL) play_each_tensor_unaligned(&played, &session->tested);
}
