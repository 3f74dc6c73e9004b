/* The gradient norm, clipping, skipped steps and AdamW. */
#include <math.h>

#include "base/alloc.h"
#include "tests/kernels/suite.h"

typedef struct {
    AdamTensors tensors;
    Tensor state; /* an AdamState */
} Optimizer;

/* Starts from the master weights in `masters`, with moments of zero. */
static Optimizer make_optimizer(Trial *t, DType dtype, Tensor masters, int64_t updates) {
    int64_t count = masters.cols;
    AdamState state = {.updates = updates};
    Optimizer o = {.tensors.weight = masters};
    o.state = trial_row_of(t, DTYPE_U64, sizeof state / sizeof(uint64_t), &state);
    o.tensors.grad = trial_zeros(t, DTYPE_F32, 1, count);
    o.tensors.m = trial_zeros(t, DTYPE_F32, 1, count);
    o.tensors.v = trial_zeros(t, DTYPE_F32, 1, count);
    if (dtype == DTYPE_F32) return o;

    o.tensors.weight = trial_nans(t, DTYPE_BF16, 1, count);
    o.tensors.remainder = trial_nans(t, DTYPE_I16, 1, count);
    const float *values = trial_edit(t, masters).data;
    Bf16 *weights = trial_edit(t, o.tensors.weight).data;
    int16_t *remainders = trial_edit(t, o.tensors.remainder).data;
    for (int64_t i = 0; i < count; i++) {
        weights[i] = master_weight(values[i]);
        remainders[i] = master_remainder(values[i]);
    }
    return o;
}

/* The caller frees the data. */
static Tensor read_masters(Trial *t, const AdamTensors *tensors) {
    Tensor weight = trial_read(t, tensors->weight);
    float *masters = NEW_ARRAY(float, weight.cols + 1);
    if (weight.dtype == DTYPE_F32) {
        memcpy(masters, weight.data, tensor_bytes(weight));
    } else {
        const int16_t *remainders = trial_read(t, tensors->remainder).data;
        for (int64_t i = 0; i < weight.cols; i++)
            masters[i] = master_join(((const Bf16 *)weight.data)[i], remainders[i]);
    }
    return tensor_view(masters, DTYPE_F32, 1, weight.cols);
}

static void fill(Trial *t, Tensor tensor, double value) {
    Tensor host = trial_edit(t, tensor);
    for (int64_t row = 0; row < host.rows; row++)
        for (int64_t col = 0; col < host.cols; col++) put(host, row, col, value);
}

static void sum_squares_scene(Trial *t, DType dtype, const void *spec) {
    int count = *(const int *)spec;
    double start = 2.5, total;
    Tensor on_device = trial_row_of(t, DTYPE_U64, 1, &start);
    Tensor x = trial_random(t, dtype, 1, count, 1), y = trial_random(t, dtype, 1, 3 * 7L, 1);
    sum_squares(trial_device(t), on_device.data, x);
    sum_squares(trial_device(t), on_device.data, tensor_carve(y, 0, 3, 7));
    memcpy(&total, trial_read(t, on_device).data, sizeof total);
    /* Billions of terms must be added in blocks or in fp64, so the count earns no allowance. */
    trial_expect_number(t, "total", total, fp32_tolerance(1024, 0));
}

static void sums_of_squares(void) {
    static const int counts[] = {0, 1, 3, 64, 255, 1027, 70001, 1200003, 40000001};
    for (size_t i = 0; i < COUNT_OF(counts) - !suite_wants_large_cases(); i++)
        trial_run(sum_squares_scene, &counts[i], counts[i] < 100000 ? PLAY_LAYOUTS : PLAY_ONCE,
                  "%d values", counts[i]);
}

typedef struct {
    int count, steps;
    AdamSettings settings;
    double grad_rms;
    int64_t earlier_updates;
    float poison; /* if not 0, one gradient of the second step */
} Spec;

/* A rate this large makes the update, and not just the weight, show in the comparison. */
static const AdamSettings brisk = {0.1, 0.9, 0.999, 1e-8, 0.1, 1};

static void expect_state(Trial *t, const Optimizer *o, int64_t updates, bool skipped) {
    AdamState state;
    memcpy(&state, trial_read(t, o->state).data, sizeof state);
    trial_require(t, state.grad_squares == 0, "the sum of squares is not cleared");
    trial_require(t, !!state.skip == skipped, "skip is %d", state.skip);
    trial_require(t, state.updates == updates, "updates is %ld, not %ld", state.updates, updates);
    trial_require(t, !isfinite(state.grad_norm) == skipped, "the norm is %g", state.grad_norm);
    if (skipped) return;
    trial_expect_number(t, "grad_norm", state.grad_norm, fp32_tolerance(1024, 0));
    trial_expect_number(t, "grad_scale", state.grad_scale, fp32_tolerance(1024, 0));
    trial_expect_number(t, "m_correction", state.m_correction, fp32_tolerance(1, 0));
    trial_expect_number(t, "v_correction", state.v_correction, fp32_tolerance(1, 0));
}

static void expect_tensors(Trial *t, const AdamTensors *tensors, bool skipped) {
    trial_expect(t, "grad", tensors->grad, EXACTLY);
    if (skipped) return; /* The rest is no result then, and must keep its bits. */
    Tensor masters = read_masters(t, tensors);
    trial_expect_host(t, "weight", masters, fp32_tolerance(1, 1));
    free(masters.data);
    /* The moments inherit the error of the clipping factor; v inherits it twice. */
    trial_expect(t, "m", tensors->m, fp32_tolerance(1024, 0));
    trial_expect(t, "v", tensors->v, fp32_tolerance(4096, 0));
}

static void steps_scene(Trial *t, DType dtype, const void *spec) {
    const Spec *s = spec;
    int64_t updates = s->earlier_updates;
    Optimizer o = make_optimizer(t, dtype, trial_random(t, DTYPE_F32, 1, s->count, 1), updates);
    AdamState *state = o.state.data;
    for (int step = 0; step < s->steps; step++) {
        bool skipped = step == 1 && s->poison != 0;
        uint64_t key = trial_draw(t, UINT64_MAX);
        Tensor grad = trial_edit(t, o.tensors.grad);
        for (int i = 0; i < s->count; i++)
            put(grad, 0, i, s->grad_rms * sqrt(12) * (random_unit(key, (uint64_t)i) - 0.5));
        if (skipped) put(grad, 0, s->count - 2, s->poison);

        Device *dev = trial_device(t);
        sum_squares(dev, &state->grad_squares, o.tensors.grad);
        adamw_prepare(dev, state, &s->settings);
        adamw(dev, &o.tensors, state, &s->settings);
        updates += !skipped;
        expect_state(t, &o, updates, skipped);
        expect_tensors(t, &o.tensors, skipped);
    }
}

static void adamw_sizes(void) {
    static const int counts[] = {0, 1, 7, 64, 1027, 70001};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        trial_run(steps_scene, &(Spec){counts[i], 2, brisk, .grad_rms = 1}, PLAY_LAYOUTS,
                  "%d values", counts[i]);
    trial_run(steps_scene, &(Spec){80, 1, brisk, .grad_rms = 1}, PLAY_ALL, "80 values");
    if (suite_wants_large_cases())
        trial_run(steps_scene, &(Spec){6000003, 2, brisk, .grad_rms = 1}, PLAY_ONCE, "large");
}

static void adamw_settings(void) {
    const struct {
        const char *name;
        Spec spec;
    } cases[] = {
        {"under the clipping limit", {301, 4, brisk, .grad_rms = 0.01}},
        {"no clipping or decay", {301, 4, {0.1, 0.9, 0.999, 1e-8, 0, 0}, .grad_rms = 50}},
        {"eps matters", {301, 4, {0.1, 0.8, 0.95, 1e-6, 0.5, 1}, .grad_rms = 1e-6}},
        {"tiny clipping limit", {301, 2, {0.1, 0.9, 0.999, 1e-8, 0, 1e-6}, .grad_rms = 1e-7}},
        {"no momentum", {301, 2, {0.1, 0, 0.99, 1e-8, 0.1, 1}, .grad_rms = 1}},
        {"rate of zero", {301, 2, {0, 0.9, 0.999, 1e-8, 0.1, 1}, .grad_rms = 1}},
        {"gradients of zero", {301, 2, brisk, .grad_rms = 0}},
        {"after 700 updates", {301, 2, brisk, .grad_rms = 1, .earlier_updates = 700}},
        {"after 2^33 updates", {301, 2, brisk, .grad_rms = 1, .earlier_updates = 1L << 33}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        trial_run(steps_scene, &cases[i].spec, PLAY_ONCE, "%s", cases[i].name);
}

/* The step in the middle changes nothing but the gradients, and the next goes on from the first. */
static void non_finite_norm_skips_the_step(void) {
    static const float poisons[] = {INFINITY, -INFINITY, NAN};
    for (size_t i = 0; i < COUNT_OF(poisons); i++)
        for (int clip = 0; clip < 2; clip++) {
            Spec s = {1027, 3, brisk, .grad_rms = 1, .poison = poisons[i]};
            s.settings.max_grad_norm = clip;
            trial_run(steps_scene, &s, PLAY_LAYOUTS, "%g, limit %d", poisons[i], clip);
        }
}

/* Each step is 1/400 of the gap between bf16 values, so without a master weight nothing moves. */
static void small_steps_scene(Trial *t, DType dtype, const void *spec) {
    const AdamSettings *settings = spec;
    Tensor ones = trial_nans(t, DTYPE_F32, 1, 19);
    fill(t, ones, 1);
    Optimizer o = make_optimizer(t, dtype, ones, 0);
    for (int step = 0; step < 1000; step++) {
        fill(t, o.tensors.grad, 0.01);
        adamw_prepare(trial_device(t), o.state.data, settings);
        adamw(trial_device(t), &o.tensors, o.state.data, settings);
    }
    trial_read(t, o.state);
    trial_expect(t, "grad", o.tensors.grad, EXACTLY);
    trial_expect(t, "m", o.tensors.m, fp32_tolerance(1000, 0));
    /* v is the sum of 1000 like terms, whose roundings need not cancel. */
    trial_expect(t, "v", o.tensors.v, (Tolerance){1000 * FP32_ROUNDOFF, 0});
    Tensor masters = read_masters(t, &o.tensors), weight = trial_read(t, o.tensors.weight);
    for (int64_t i = 0; i < masters.cols; i++) {
        trial_require(t, fabs(get(masters, 0, i) - 0.99) < 1000 * FP32_ROUNDOFF,
                      "the master weight is %.7f, not 0.99", get(masters, 0, i));
        trial_require(t, fabs(get(weight, 0, i) - 0.99) < BF16_ROUNDOFF / 2,
                      "the weight is %.7f, not 0.99", get(weight, 0, i));
    }
    free(masters.data);
}

static void small_steps_add_up(void) {
    trial_run(small_steps_scene, &(AdamSettings){1e-5, 0.9, 0.999, 1e-8, 0, 0}, PLAY_ONCE,
              "1000 steps of 1e-5 from 1");
}

static void require_all(Trial *t, const char *name, Tensor sums, double expected) {
    Tensor host = trial_read(t, sums);
    for (int64_t row = 0; row < host.rows; row++)
        for (int64_t col = 0; col < host.cols; col++)
            trial_require(t, get(host, row, col) == expected, "%s is %.9g, not %.9g", name,
                          get(host, row, col), expected);
}

/* Every kernel that adds to a weight's gradient adds terms that a bf16 sum would drop. */
static void small_terms_scene(Trial *t, DType dtype, const void *spec) {
    enum { ROWS = 8, COLS = 16, MICRO_BATCHES = 5 };
    const double term = *(const double *)spec;
    Tensor small = trial_nans(t, dtype, ROWS, COLS), ones = trial_nans(t, dtype, ROWS, COLS);
    Tensor dx = trial_nans(t, dtype, ROWS, COLS), rstd = trial_nans(t, DTYPE_F32, 1, ROWS);
    Tensor index = trial_zeros(t, DTYPE_I32, 1, ROWS);
    Tensor sums = trial_nans(t, DTYPE_F32, COLS + 3, COLS), dweight = tensor_rows(sums, 3, COLS);
    fill(t, small, term);
    fill(t, ones, 1);
    fill(t, rstd, 1);
    fill(t, sums, 1);
    Matmul product = {MATMUL_TN, dweight, small, ones, .addend = dweight};
    RmsNormGrad norm = {dx,           tensor_rows(sums, 2, 1),          small, .x = ones,
                        .rstd = rstd, .weight = tensor_rows(ones, 0, 1)};
    for (int i = 0; i < MICRO_BATCHES; i++) {
        Device *dev = trial_device(t);
        matmul(dev, &product);
        column_sum(dev, tensor_rows(sums, 0, 1), small);
        scatter_add_rows(dev, tensor_rows(sums, 1, 1), small, index);
        rmsnorm_backward(dev, &norm);
    }
    trial_read(t, dx);
    require_all(t, "a gradient", sums, 1 + ROWS * MICRO_BATCHES * term);
}

static void gradient_sums_keep_small_terms(void) {
    trial_run(small_terms_scene, &(double){0x1p-18}, PLAY_LAYOUTS, "1 + 40 * 2^-18");
}

int main(int argc, char **argv) {
    static const KernelTest tests[] = {
        FP32_KERNEL_TEST(sums_of_squares), KERNEL_TEST(adamw_sizes),
        KERNEL_TEST(adamw_settings),       KERNEL_TEST(non_finite_norm_skips_the_step),
        KERNEL_TEST(small_steps_add_up),   KERNEL_TEST(gradient_sums_keep_small_terms),
    };
    return suite_main(argc, argv, tests, COUNT_OF(tests), OWN_KERNELS);
}
