/* SwiGLU and cross-entropy. */
#include <math.h>

#include "tests/kernels/suite.h"

typedef struct {
    int rows, width;
    bool in_place;
    double rms;
} GateSpec;

static void swiglu_scene(Trial *t, DType dtype, const void *spec) {
    const GateSpec *s = spec;
    Tensor gate_up = trial_random(t, dtype, s->rows, 2 * (int64_t)s->width, s->rms);
    Tensor out = trial_nans(t, dtype, s->rows, s->width);
    swiglu(trial_device(t), out, gate_up);
    trial_expect(t, "out", out, fp32_tolerance(1, 0));

    Tensor dout = trial_random(t, dtype, s->rows, s->width, 1);
    Tensor dgate_up = s->in_place ? gate_up : trial_nans(t, dtype, s->rows, gate_up.cols);
    swiglu_backward(trial_device(t), dgate_up, dout, gate_up);
    trial_expect(t, "dgate_up", dgate_up, fp32_tolerance(1, 0));
}

static void run_swiglu(GateSpec s, Plays plays) {
    trial_run(swiglu_scene, &s, plays, "%dx%d rms %g%s", s.rows, s.width, s.rms,
              s.in_place ? " in place" : "");
}

static void swiglu_sizes(void) {
    static const int shapes[][2] = {{0, 8},  {1, 1},    {3, 7},    {5, 12},   {33, 64},
                                    {9, 77}, {3, 1536}, {2, 4099}, {1100, 16}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (int in_place = 0; in_place < 2; in_place++)
            run_swiglu((GateSpec){shapes[i][0], shapes[i][1], in_place, 2}, PLAY_LAYOUTS);
    run_swiglu((GateSpec){5, 48, false, 2}, PLAY_ALL);
}

/* exp(-gate) overflows for the large ones. */
static void swiglu_extreme_gates(void) {
    static const double sizes[] = {0, 1e-4, 100, 1e6};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        run_swiglu((GateSpec){7, 72, false, sizes[i]}, PLAY_LAYOUTS);
}

typedef enum { RANDOM_LOGITS, TIED_LOGITS, MASKED_LOGITS } Logits;

typedef struct {
    int rows, vocabulary;
    float grad_scale;
    double rms, bias;
    Logits kind;
} LossSpec;

/* Some rows are made right, or nearly all of a large vocabulary's would be wrong. A tie counts only
 * where the target comes first. */
static int32_t fill_row(Trial *t, const LossSpec *s, Tensor logits, int row) {
    uint64_t vocabulary = (uint64_t)s->vocabulary;
    int32_t target = row == 0   ? s->vocabulary - 1
                     : row == 1 ? 0
                                : (int32_t)trial_draw(t, vocabulary);
    for (int v = 0; v < s->vocabulary; v++) {
        bool masked = s->kind == MASKED_LOGITS && v != target && (v < s->vocabulary / 2 || v % 3);
        put(logits, row, v, masked ? -INFINITY : get(logits, row, v) + s->bias);
    }
    double peak = s->bias + 2 * s->rms;
    if (row % 2 == 0 || s->kind == TIED_LOGITS) put(logits, row, target, peak);
    for (int tie = 0; s->kind == TIED_LOGITS && tie < 2; tie++)
        put(logits, row, (int64_t)trial_draw(t, vocabulary), peak);
    return target;
}

static void loss_scene(Trial *t, DType dtype, const void *spec) {
    const LossSpec *s = spec;
    Tensor logits = trial_random(t, dtype, s->rows, s->vocabulary, s->rms);
    Tensor targets = trial_nans(t, DTYPE_I32, 1, s->rows);
    Tensor flat = trial_nans(t, DTYPE_F32, 1, (int64_t)s->rows * SCORE_COUNT);
    Tensor scores = tensor_carve(flat, 0, s->rows, SCORE_COUNT);
    int32_t *target_of = trial_edit(t, targets).data;
    for (int row = 0; row < s->rows; row++)
        target_of[row] = fill_row(t, s, trial_edit(t, logits), row);

    cross_entropy(trial_device(t), scores, logits, targets, s->grad_scale);
    if (s->rows == 0) return;
    /* The log of the sum is as large as the largest logit, and is rounded at that size. */
    Tolerance tolerance = fp32_tolerance(s->vocabulary, 1);
    tolerance.relative += 4 * FP32_ROUNDOFF * (fabs(s->bias) + 2 * s->rms);
    tolerance.absolute = tolerance.relative;
    trial_expect(t, "loss", tensor_cols(scores, SCORE_LOSS, 1), tolerance);
    trial_expect(t, "correct", tensor_cols(scores, SCORE_CORRECT, 1), EXACTLY);
    tolerance.absolute *= fabsf(s->grad_scale) / sqrt(s->vocabulary);
    if (s->grad_scale != 0) trial_expect(t, "dlogits", logits, tolerance);
}

static void run_loss(LossSpec s, Plays plays) {
    static const char *const kinds[] = {"", " tied", " masked"};
    trial_run(loss_scene, &s, plays, "%dx%d scale %g logits %g%+g%s", s.rows, s.vocabulary,
              s.grad_scale, s.rms, s.bias, kinds[s.kind]);
}

static void loss_sizes(void) {
    static const int shapes[][2] = {{0, 8},    {1, 1},    {3, 2},     {5, 7},   {9, 64},
                                    {33, 257}, {4, 4104}, {3, 50257}, {300, 24}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        run_loss((LossSpec){shapes[i][0], shapes[i][1], 0.37F, .rms = 3}, PLAY_LAYOUTS);
    run_loss((LossSpec){2, 128256, 1e-4F, .rms = 3}, PLAY_ONCE);
    run_loss((LossSpec){5, 48, 1, .rms = 3}, PLAY_ALL);
}

static void loss_alone_keeps_the_logits(void) {
    run_loss((LossSpec){7, 37, 0, .rms = 3}, PLAY_LAYOUTS);
    run_loss((LossSpec){3, 9000, 0, .rms = 3}, PLAY_LAYOUTS);
}

static void loss_of_extreme_logits(void) {
    run_loss((LossSpec){6, 1003, 1, .rms = 200}, PLAY_LAYOUTS);
    run_loss((LossSpec){6, 1003, 1, .rms = 3, .bias = 300}, PLAY_LAYOUTS);
    run_loss((LossSpec){6, 1003, 1, .rms = 3, .bias = -300}, PLAY_LAYOUTS);
    run_loss((LossSpec){4, 9001, 1, .rms = 3, .kind = MASKED_LOGITS}, PLAY_LAYOUTS);
}

static void first_largest_logit_wins(void) {
    run_loss((LossSpec){24, 19, 1, .rms = 3, .kind = TIED_LOGITS}, PLAY_LAYOUTS);
    run_loss((LossSpec){16, 9001, 0, .rms = 3, .kind = TIED_LOGITS}, PLAY_LAYOUTS);
    run_loss((LossSpec){3, 300, 1, .rms = 0}, PLAY_LAYOUTS);
}

static void large_activations(void) {
    if (!suite_wants_large_cases()) return;
    run_swiglu((GateSpec){515, 14336, true, 2}, PLAY_ONCE);
    run_swiglu((GateSpec){70000, 16, false, 2}, PLAY_ONCE);
    run_loss((LossSpec){150, 128256, 1e-3F, .rms = 3}, PLAY_ONCE);
    run_loss((LossSpec){70000, 16, 1e-3F, .rms = 3}, PLAY_ONCE);
}

int main(int argc, char **argv) {
    static const KernelTest tests[] = {
        KERNEL_TEST(swiglu_sizes),
        KERNEL_TEST(swiglu_extreme_gates),
        KERNEL_TEST(loss_sizes),
        KERNEL_TEST(loss_alone_keeps_the_logits),
        KERNEL_TEST(loss_of_extreme_logits),
        KERNEL_TEST(first_largest_logit_wins),
        KERNEL_TEST(large_activations),
    };
    return suite_main(argc, argv, tests, COUNT_OF(tests), OWN_KERNELS);
}
